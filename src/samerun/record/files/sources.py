"""Turns the code that a process runs into Sources, and notes each file as it was when it ran."""

import os
import sys

from ...model.events import CodeFile, Event, LargeFiles
from ...model.manifest import File, hash_bytes
from ...model.paths import is_within, relative
from ...model.progress import SILENT, Progress
from ...model.setup import Package, Source, SourceRole
from ...probes import git
from ...probes.command import ProbeError
from ...snapshot.file_hash import fingerprint_file
from ...snapshot.source import TRACKED_LIMITS, Snapshot
from ...store.files import read_whole
from ..core.event_writer import EventWriter
from .path_kinds import PathClassifier
from .real_paths import real_folder

_HOLDS_SECRET = "it seems to hold a secret, so it is not saved, and a replay takes today's file"


class SourceTracker:
    """Saves sources, and each file of code that runs. Paths are absolute and free of links."""

    def __init__(self, writer: EventWriter, classifier: PathClassifier) -> None:
        self._writer, self._classifier = writer, classifier
        self._roots = {writer.context.project}
        self._ran: set[tuple[str, bool]] = set()
        classifier.add(writer.context.project, "source")
        if sandbox := writer.sandbox:
            for source in sandbox.sources:
                self._add_root(sandbox.copy_of(source.path))

    def save(
        self,
        root: str,
        role: SourceRole,
        name: str | None = None,
        written_since: float | None = None,
        progress: Progress = SILENT,
    ) -> Snapshot | None:
        source = Source(name or os.path.basename(root) or "root", role, root)
        self._add_root(root)
        writer = self._writer
        if (role != "project" or writer.context.job) and not writer.claim_task(f"save {root}"):
            return None
        with writer.gap_on_error("source", f"source {source.name}"):
            snapshot = Snapshot(
                source,
                writer.store,
                writer.store.objects,
                writer.redactor,
                written_since=written_since,
                progress=progress,
            )
            writer.add(snapshot.source)
            if snapshot.large_files:
                writer.add(LargeFiles(snapshot.large_files))
            writer.add_gaps(snapshot.gaps)
            return snapshot
        return None

    def save_editables(self, packages: tuple[Package, ...]) -> None:
        for package in packages:
            if package.origin != "editable" or not package.url or package.url in self._roots:
                continue
            if os.path.isdir(package.url):
                self.save(package.url, "editable", package.name)
            else:
                self._writer.add_gap(
                    "source", f"source {package.name}", f"its folder {package.url} is gone"
                )

    def has_run(self, path: str, *, imported: bool) -> bool:
        return (path, imported) in self._ran

    def note_code(self, path: str, status: os.stat_result, *, imported: bool) -> str | None:
        """Note a file of code, and its folder if that is new. Returns the module's name."""
        self._ran.add((path, imported))
        base = _import_base(path) if imported else os.path.dirname(path)
        if self._classifier.kind_of(path) != "source":
            self.save(base, "path")
        module = module_name(relative(path, base)) if imported else None
        if status.st_size <= TRACKED_LIMITS[0]:
            file = self._save_file(path, status.st_mode, imported=imported)
        else:
            digest = fingerprint_file(path, status.st_size)
            file = File(status.st_mode, status.st_size, digest, kept=False)
            self._writer.add_gap("source", path, "too large to save, so only fingerprinted")
        if imported and _has_stale_bytecode(path, status):
            why = "edited within a second of its last import, so Python may run its old bytecode"
            self._writer.add_gap("source", path, why, loud=True)
        self._writer.add(CodeFile(path, *file, module))
        return module

    def _save_file(self, path: str, mode: int, *, imported: bool) -> File:
        """Save a file of code. For a private one with a secret, only hash its redacted text."""
        content, writer = read_whole(path), self._writer
        if not writer.store.objects.has(hash_bytes(content)):
            redacted = writer.redactor.content(content, path)
            if redacted != content and _is_private(path, imported=imported):
                writer.redactor.learn_from_code(content)
                writer.add_gap("secret", path, _HOLDS_SECRET)
                return File(mode, len(redacted), hash_bytes(redacted), kept=False)
        return File(mode, len(content), writer.store.objects.put(content))

    def learn(self, event: Event) -> None:
        """Take in what another process of the attempt has noted already."""
        if isinstance(event, Source):
            self._add_root(event.path)
        elif isinstance(event, CodeFile):
            self._ran.add((event.path, event.module is not None))

    def _add_root(self, root: str) -> None:
        self._roots.add(root)
        self._classifier.add(root, "source")


def module_name(path: str) -> str:
    """The name that a file or folder is imported by, from its path below an entry of `sys.path`."""
    *packages, name = path.split("/")
    name = name.partition(".")[0]
    return ".".join(packages if name == "__init__" else [*packages, name])


def _is_private(path: str, *, imported: bool) -> bool:
    """Whether it is a module that git does not track, or a script that git ignores."""
    folder, name = os.path.split(path)
    try:
        if git.query(folder, "--literal-pathspecs", "ls-files", "--", name):
            return False
        return imported or bool(git.ignored_paths(folder, [name]))
    except ProbeError:  # There is no repository.
        return imported


def _has_stale_bytecode(path: str, source: os.stat_result) -> bool:
    """Python trusts a `.pyc` whose header has the source's size and its time in whole seconds."""
    folder, name = os.path.split(path.removesuffix(".py"))
    stamp = b"".join(
        (int(n) % 2**32).to_bytes(4, "little") for n in (source.st_mtime, source.st_size)
    )
    try:
        with open(f"{folder}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc", "rb") as file:
            is_older = os.fstat(file.fileno()).st_mtime_ns < source.st_mtime_ns
            return is_older and file.read(16)[8:] == stamp
    except OSError:
        return False


def _import_base(path: str) -> str:
    """The entry of `sys.path` that a file was found through, else the folder above its package."""
    folder = os.path.dirname(path)
    entries = [
        real_folder(entry) if entry.startswith("/") else os.path.realpath(entry)
        for entry in sys.path
        if isinstance(entry, str)
    ]
    if around := [entry for entry in entries if is_within(folder, entry)]:
        return max(around, key=len)
    while folder != "/" and os.path.exists(os.path.join(folder, "__init__.py")):
        folder = os.path.dirname(folder)
    return folder
