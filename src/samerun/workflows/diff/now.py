"""`now`: the Setup that a recorded command would have if it were run at this moment.

It is gathered as the events that such a run would begin with, and folded like any other.
Nothing is written to the store.
"""

import contextlib
import os
from collections.abc import Iterator

from ...model.errors import SamerunError
from ...model.events import (
    Began,
    CodeFile,
    Config,
    Event,
    InstalledPackages,
    LargeFiles,
    VariableSet,
)
from ...model.gap import Gap
from ...model.journal import Journal, JournalEntry
from ...model.manifest import File, Manifest, hash_bytes
from ...model.paths import absolute, is_python, is_within, relative
from ...model.progress import Progress
from ...model.run import PRESENT, Attempt
from ...model.setup import Package, Python, Source, SourceRole
from ...probes.host.machine import machine
from ...probes.process.variables import inherited_variables
from ...probes.project import default_places, project_root
from ...probes.python.interpreter import find_program, other_python
from ...probes.python.packages import Inventory
from ...record.core.launch_context import without_recorder
from ...redaction.redactor import Redactor
from ...runs.assemble.attempt import assemble
from ...runs.current_inputs import CurrentInputs
from ...runs.open import StoredRun
from ...snapshot.file_hash import fingerprint_file
from ...snapshot.hasher import current_version
from ...snapshot.listing import MAX_ORDERED_NAMES, read_listing
from ...snapshot.source import TRACKED_LIMITS, Snapshot
from ...store.files import read_whole
from ...store.objects import NullObjectStore
from ...store.store import Store


def current_attempt(stored: StoredRun, redactor: Redactor, progress: Progress) -> Attempt:
    present = _Present(stored, redactor, progress)
    journal = Journal("process-now", [JournalEntry(0.0, event) for event in present.events()])
    attempt = assemble(
        PRESENT,
        [journal],
        logging=(),
        is_alive=lambda _: False,
        load_manifest=lambda source, _: present.manifests.get(source.path),
    )
    # What the command would set for itself cannot be known without running it.
    own = stored.run.last.setup
    variables = {
        **attempt.setup.variables,
        **{k: own.variables.get(k) for k in own.launch_variables},
    }
    is_unseeded = attempt.setup.seeds["hash"].drawn
    setup = attempt.setup._replace(
        variables={name: value for name, value in variables.items() if value is not None},
        launch_variables={name: attempt.setup.variables.get(name) for name in own.launch_variables},
        seeds={} if is_unseeded else attempt.setup.seeds,
        used=frozenset(),
        stdin=own.stdin and present.moved(own.stdin),
        cells=own.cells,
    )
    if own.cells:
        unknown = Gap("source", "the cells", "which ones you would run now is not known")
        attempt = attempt._replace(gaps=(*attempt.gaps, unknown))
    return attempt._replace(setup=setup)


class _Present:
    def __init__(self, stored: StoredRun, redactor: Redactor, progress: Progress) -> None:
        self._then, self._redactor, self._progress = stored.run.last, redactor, progress
        self._store = Store.of_run(stored.folder)
        self._variables = without_recorder(inherited_variables())
        self._gaps: list[Gap] = []
        self.manifests: dict[str, Manifest] = {}

        here = project_root(os.getcwd())
        self._old_root = self._then.setup.project.path if self._then.setup.project else here
        has_the_store = self._store.path in default_places(here)
        self._root = here if has_the_store or not os.path.isdir(self._old_root) else self._old_root

    def moved(self, path: str) -> str:
        """Where a path of the run lies now, should the project have been moved or cloned."""
        return absolute(relative(path, self._old_root), self._root)

    def events(self) -> Iterator[Event]:
        setup = self._then.setup
        cwd = self.moved(setup.cwd or self._old_root)
        variables = self._redactor.variables(self._variables)
        command = tuple(self.moved(w) if is_within(w, self._old_root) else w for w in setup.command)
        yield Began(
            "process", 0.0, 0, "", owner=True, command=command, cwd=cwd, variables=variables
        )
        yield Config(setup.config)
        yield from (VariableSet(*item) for item in setup.later_variables.items())
        yield machine(self._gaps)
        packages: tuple[Package, ...] = ()
        if python := self._python(command, cwd):
            inventory = Inventory(python, self._redactor, cache=False)
            packages = tuple(self._with_edits(package, inventory) for package in inventory.packages)
            self._gaps += inventory.gaps
            yield from (python, InstalledPackages(packages))
        yield from self._sources(packages)
        yield from self._data()
        yield from self._listings()
        yield from self._gaps

    def _python(self, command: tuple[str, ...], cwd: str) -> Python | None:
        """The one that the command names, as a shell would find it today; else the recorded one."""
        then = self._then.setup
        names = [*command[:1]] if command and is_python(command[0]) else []
        if then.python and then.python.executable:
            names.append(then.python.executable)
        search_path = self._variables.get("PATH", os.defpath)
        executable = next(filter(None, (find_program(n, search_path, cwd) for n in names)), None)
        variables = dict(self._variables)
        if "PYTHONPATH" in then.launch_variables:
            variables["PYTHONPATH"] = then.variables.get("PYTHONPATH", "")
        try:
            if executable is None:
                raise SamerunError(
                    f"{names[-1]} is gone" if names else "the run has none on record"
                )
            return other_python(executable, variables, cwd if os.path.isdir(cwd) else None)
        except SamerunError as error:
            self._gaps.append(Gap("package", "Python and its packages", str(error)))
            return None

    def _with_edits(self, package: Package, inventory: Inventory) -> Package:
        """Of a package that the run imported, the files that were or have been edited in place."""
        then = next((p for p in self._then.setup.packages if p.name == package.name), None)
        if then is None or not then.imported:
            return package
        return package._replace(edited=inventory.edits_now(then, self._then.started or 0))

    def _sources(self, packages: tuple[Package, ...]) -> Iterator[Event]:
        wanted: list[tuple[str, SourceRole, str]] = [
            (os.path.basename(self._root), "project", self._root)
        ]
        wanted += [
            (p.name, "editable", p.url) for p in packages if p.origin == "editable" and p.url
        ]
        wanted += [
            (s.name, s.role, self.moved(s.path))
            for s in self._then.setup.sources
            if s.role == "path"
        ]
        for name, role, root in wanted:
            if root not in self.manifests and os.path.isdir(root):
                snapshot = Snapshot(
                    Source(name, role, root),
                    self._store,
                    NullObjectStore(),
                    self._redactor,
                    progress=self._progress,
                )
                self.manifests[root] = snapshot.manifest
                self._gaps += snapshot.gaps
                yield from (snapshot.source, self._large_files(snapshot))
        # Code that git ignores is part of a source only because the run used it.
        for root, manifest in self._then.setup.manifests.items():
            for path in self._then.setup.used:
                if relative(path, root) in manifest and os.path.isfile(moved := self.moved(path)):
                    known = self.manifests.get(self.moved(root), {}).get(relative(path, root))
                    if known is None or (not known.kept and manifest[relative(path, root)].kept):
                        yield self._code(moved, manifest[relative(path, root)])

    def _large_files(self, snapshot: Snapshot) -> LargeFiles:
        versions = dict(snapshot.large_files)
        for path, recorded in self._then.setup.large_files.items():
            if (moved := self.moved(path)) in versions:
                with contextlib.suppress(OSError):
                    versions[moved] = current_version(moved, recorded)
        return LargeFiles(versions)

    def _code(self, path: str, then: File) -> CodeFile:
        """A module that was withheld for a secret is compared by its redacted text."""
        status = os.stat(path)
        if not then.kept and status.st_size <= TRACKED_LIMITS[0]:
            redacted = self._redactor.content(read_whole(path), path)
            return CodeFile(path, status.st_mode, len(redacted), hash_bytes(redacted), kept=False)
        return CodeFile(
            path, status.st_mode, status.st_size, fingerprint_file(path, status.st_size)
        )

    def _listings(self) -> Iterator[Event]:
        for then in self._then.setup.listings.values():
            if listing := read_listing(self.moved(then.path), MAX_ORDERED_NAMES):
                yield listing._replace(callers=then.callers)

    def _data(self) -> Iterator[Event]:
        now = CurrentInputs(
            self._then, self._store, self._redactor, self.moved, progress=self._progress
        )
        yield from filter(None, map(now.describe, self._then.setup.inputs))
        self._gaps += now.gaps
        yield from (o._replace(path=self.moved(o.path)) for o in self._then.setup.outputs)
