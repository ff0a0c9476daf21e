"""Builds a Trial's folder: all that it takes to run its command."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ...analysis.changes.rebuilt import environment_changes
from ...analysis.requirement_lines import conda_list
from ...analysis.variable_names import is_of_a_terminal
from ...environments.at_hand import PackagesAtHand
from ...environments.build import BuiltEnvironment, EnvironmentSpec, build_environment
from ...environments.indexes import ProjectIndexes
from ...environments.interpreter import find_interpreter
from ...environments.pinning import recorded_pins, replacing_pins, requirement_name
from ...environments.venv import Venv
from ...model.cells import CELLS_MODULE
from ...model.change import Change
from ...model.errors import BuildError, SamerunError
from ...model.gap import Gap
from ...model.gpus import gpu_variables
from ...model.named_tuple import NamedTuple
from ...model.paths import is_within
from ...model.progress import Progress
from ...model.sandbox import FileSystemView, SandboxSpec
from ...model.setup import Package, Setup, canonical_name
from ...probes.host.machine import machine
from ...probes.process.variables import inherited_variables
from ...probes.python.interpreter import other_python
from ...probes.python.packages import Inventory
from ...record.core.launch_context import BOOT_FOLDER, without_recorder
from ...redaction.redactor import Redactor
from ...store.cache import workspace
from ...store.cache.index import index_folder
from ...store.files import write_atomically
from ...store.store import Store
from ..trial import Trial
from . import bytecode
from .cells import script_of
from .command import Variables, command_of, variables_of, with_free_port, with_secrets
from .isolation.access import access_rules
from .isolation.caches import CacheFolders, needed_paths
from .isolation.compile_cache import compile_variables, shared_compile_cache
from .isolation.network import offline_view
from .isolation.output_folders import left_by_runs, written_folders
from .isolation.outside_inputs import unplaced_inputs, with_outside_inputs
from .isolation.prepared_files import link_prepared_files
from .isolation.view import build_view
from .path_map import PathMap
from .restore import FileRestorer
from .saved_files import SavedFiles
from .venv import TrialVenv

KIND: workspace.WorkspaceKind = "trials"


class Sandbox(NamedTuple):
    trial: Trial
    spec: SandboxSpec
    command: tuple[str, ...]
    cwd: str
    variables: dict[str, str]
    own_variables: tuple[str, ...]
    #: How it differs from the Setup, because that was asked for or because it could not be helped.
    asked: list[Change]
    unrestored: list[Change]
    gaps: list[Gap]
    view: FileSystemView
    #: The folders whose files count as downloads.
    downloads: tuple[str, ...]
    #: The index of the node that runs it.
    node: int = 0

    def own_path(self, name: str) -> str:
        """A place in the Trial's folder that is this node's alone."""
        return os.path.join(self.spec.folder, f"{self.node}-{name}" if self.node else name)


@contextlib.contextmanager
def with_environment(trial: Trial, progress: Progress) -> Iterator[Trial]:
    """The Trial with its environment built and held. Nothing after this needs a package index.

    Raises `BuildError` if there can be no such environment here.
    """
    setup = trial.setup
    with_secrets(setup.command, trial.secrets)  # A mistake should not wait for the build.
    if not setup.command:
        raise BuildError("the run has no command: it was made at Python's prompt")
    if setup.python is None or setup.project is None:
        raise BuildError("the run's Python or its code is not on record")
    Store(trial.store).create()
    if trial.runs and not trial.compile_cache:  # Now, since no node sees this host's /tmp.
        trial = trial._replace(compile_cache=shared_compile_cache(setup, trial.variables))
    if trial.built or trial.python:
        yield trial._replace(built=trial.built or BuiltEnvironment(trial.python or setup.python))
        return
    contents = SavedFiles(trial)
    pins, replacing = recorded_pins(setup.packages, _saved_files(trial, contents)), {}
    indexes = ProjectIndexes(setup, contents.get)
    if trial.requirements:
        progress.update("Resolving the requirements")
        replacing = replacing_pins(
            trial.requirements, setup.packages, setup.python.version, indexes
        )
    if any(package.origin == "conda" and package.name == "python" for package in setup.packages):
        wanted = EnvironmentSpec({**pins, **replacing}, conda=tuple(conda_list(setup, [])))
    else:
        wanted = EnvironmentSpec({**pins, **replacing}, find_interpreter(setup.python, progress))
    with build_environment(wanted, indexes, PackagesAtHand(setup.python), progress) as base:
        yield trial._replace(built=base, moved=tuple(replacing))


def _kept_packages(trial: Trial) -> list[Package]:
    replaced = set(map(requirement_name, trial.requirements))
    return [p for p in trial.setup.packages if canonical_name(p.name) not in replaced]


def _saved_files(trial: Trial, contents: SavedFiles) -> dict[str, dict[str, tuple[int, bytes]]]:
    """Those of each package that is restored from the store, and so needs no installer."""
    recorded, here = trial.setup.machine, os.uname()
    is_alike = recorded.architecture == here.machine and here.sysname in (recorded.kernel or "")
    return {
        package.name: files
        for package in _kept_packages(trial)
        if (package.origin == "editable" or trial.python is None)
        and (files := contents.files(trial.setup.installations.get(package.name)))
        and (is_alike or package.origin == "editable" or not any(".so" in name for name in files))
    }


@contextlib.contextmanager
def build_sandbox(trial: Trial, progress: Progress) -> Iterator[Sandbox]:
    """The Trial comes from `with_environment`. Its folder is removed after, unless it is `into`.

    Raises `BuildError` if the Setup cannot be put together here.
    """
    into = trial.into
    with contextlib.ExitStack() as holding:
        folder = into or holding.enter_context(workspace.new_workspace(KIND))
        os.makedirs(folder, exist_ok=True)
        try:
            builder = _Builder(with_free_port(trial), folder, progress)
            sandbox = builder.build()
        except BaseException:
            if into:
                workspace.empty_folder(folder)
            raise
        if into:
            _add_activate_script(sandbox, builder.redactor)
        yield sandbox


def join_sandbox(
    trial: Trial, spec: SandboxSpec, view: FileSystemView, downloads: tuple[str, ...]
) -> Sandbox:
    """A sandbox that another node has built. Its variables hold secrets, so they are made anew."""
    return _Builder(trial, spec.folder, Progress()).join(spec, view, downloads)


class _Builder:
    def __init__(self, trial: Trial, folder: str, progress: Progress) -> None:
        assert trial.built is not None
        assert trial.setup.python is not None
        self._trial, self._setup, self._base = trial, trial.setup, trial.built
        self._python, self._folder, self._progress = trial.setup.python, folder, progress
        self._present = without_recorder(inherited_variables())
        self.redactor = Redactor()
        self.redactor.variables({**self._present, **trial.variables})
        self._contents = SavedFiles(trial)
        self._path_map = PathMap(trial.setup, f"{folder}/root", self._contents, trial.inputs)
        self._restorer = FileRestorer(trial, self._path_map, self._contents, self.redactor)
        self._cwd = self._path_map.copy_of(self._setup.cwd or "/")
        self._gaps: list[Gap] = []

    def join(self, spec: SandboxSpec, view: FileSystemView, downloads: tuple[str, ...]) -> Sandbox:
        variables = self._variables(Venv(spec.prefix))
        return Sandbox(
            trial=self._trial,
            spec=spec._replace(parent_pid=os.getpid()),
            command=command_of(self._trial, self._path_map, Venv(spec.prefix)),
            cwd=self._cwd,
            variables=variables.values,
            own_variables=variables.own_names,
            asked=[],
            unrestored=[],
            gaps=[],
            view=view,
            downloads=downloads,
        )

    def _variables(self, venv: Venv) -> Variables:
        found = variables_of(self._trial, self._path_map, venv, self._folder, self._present)
        own = {"PWD": self._cwd, **bytecode.link_folders(self._base, self._folder)}
        own.update(compile_variables(self._trial.compile_cache))
        secrets = self._restorer.dotenv_secrets()
        own.update({name: value for name, value in secrets.items() if name not in found.values})
        return found._replace(values={**found.values, **own}, own_names=(*found.own_names, *own))

    def build(self) -> Sandbox:
        trial, path_map, folder, base = self._trial, self._path_map, self._folder, self._base
        venv = self._venv(base)
        command = command_of(trial, path_map, Venv(venv.prefix))
        variables, restorer = self._variables(Venv(venv.prefix)), self._restorer
        sources = restorer.build(self._progress)

        self._progress.update("Checking the environment")
        values, compiling = variables.values, compile_variables(trial.compile_cache)
        viewed = {name: value for name, value in values.items() if name not in compiling}
        store, caches = Store(trial.store), CacheFolders(viewed, folder)
        writable = [folder, store.runs, store.objects.path, store.jobs, *trial.writable]
        writable += (*bytecode.persistent_folders(base), *filter(None, [index_folder()]))
        prefixes = list(filter(None, (self._python.prefix, base.python.prefix)))
        programs = [*prefixes, base.python.executable or "/"]
        with ThreadPoolExecutor(1) as beside:  # Each of the two waits for a process.
            viewing = beside.submit(self._view, caches, values, programs, [*writable, store.path])
            found, view = self._describe_environment(venv, values), viewing.result()
        differences = list(environment_changes(trial.setup, found))
        asked = [
            c for c in differences if c.kind == "package" and canonical_name(c.name) in trial.moved
        ]
        unrestored = [*restorer.unrestored, *variables.unrestored]
        unrestored += (change for change in differences if change not in asked)
        unrestored.sort(key=lambda change: not change.suspect)

        protected = [*path_map.sources, *path_map.moved, *prefixes]
        by_start = sorted(self._setup.programs, key=lambda program: program.started)
        spec = SandboxSpec(
            folder=folder,
            root=path_map.root,
            prefix=venv.prefix,
            sources=sources,
            access=access_rules(view.overlays, protected, writable),
            programs=tuple(by_start),
            listings=tuple(self._setup.listings.values()),
            start_number=trial.setup.start_number,
            cells=trial.setup.cells,
            is_offline=not trial.allow_network,
            parent_pid=os.getpid(),
            linked=(*view.linked, *restorer.linked),
            unlinked=view.unlinked,
            pinned_seeds=trial.setup.pinned_seeds,
            unread_files_before=trial.unread_files_before,
            seed=trial.seed,
            job=trial.setup.job,
            has_jobs=trial.setup.has_jobs,
            watched_generators=trial.watched_generators,
            last_step=trial.last_step,
            trace=trial.trace,
        )
        link_prepared_files(view, spec, trial.prepared_files)
        os.mkdir(os.path.join(folder, "claimed"))
        return Sandbox(
            trial=trial,
            spec=spec,
            command=command,
            cwd=self._cwd,
            variables=values,
            own_variables=variables.own_names,
            asked=asked,
            unrestored=unrestored,
            gaps=[*self._gaps, *restorer.gaps, *unplaced_inputs(view, path_map, trial)],
            view=view,
            downloads=tuple(sorted({*filter(os.path.isdir, caches.downloads), *trial.downloads})),
        )

    def _view(
        self,
        caches: CacheFolders,
        variables: dict[str, str],
        programs: list[str],
        writable: list[str],
    ) -> FileSystemView:
        trial, path_map = self._trial, self._path_map
        given = (*trial.inputs, *trial.inputs.values())
        places = (*path_map.sources, *path_map.inputs, *given, *trial.downloads)
        own = (*programs, sys.executable, BOOT_FOLDER, *writable, *trial.objects)
        words = (value for name, value in variables.items() if name not in caches.named)
        needed = needed_paths((*places, *own), (*self._setup.command, *words))
        derived, unknown = (
            caches.derived_entries(needed),
            caches.unknown_entries(trial.setup, needed),
        )
        unknown.update(filter(os.path.isfile, set(trial.absent) - needed))
        shared = (*path_map.sources, *own, *caches.named.values(), caches.home or "/")
        outputs = {
            one: left_by_runs(one, trial, path_map, needed)
            for one in written_folders(path_map, caches, needed_paths(shared, ()))
        }
        folder = f"{self._folder}/view"
        view = build_view(
            caches,
            outputs,
            derived,
            unknown,
            writable,
            path_map,
            folder,
            is_for_several_nodes=trial.nodes > 1,
        )
        view = with_outside_inputs(view, path_map, trial)
        if trial.allow_network:
            return view
        return offline_view(view, variables, self._folder, trial.nodes)

    def _venv(self, base: BuiltEnvironment) -> TrialVenv:
        """It takes the recorded environment's place, where a script may look for it."""
        path_map = self._path_map
        prefix = (
            path_map.copy_of(path_map.prefix) if path_map.prefix else f"{self._folder}/environment"
        )
        python = base.python
        if base.folder:  # uv knows the interpreter behind it, and need not start that to ask.
            python = python._replace(executable=os.path.realpath(str(python.executable)))
        venv = TrialVenv(prefix, python, Inventory(base.python, self.redactor))
        saved = _saved_files(self._trial, self._contents)
        for package in _kept_packages(self._trial):
            files = saved.get(package.name)
            if files and package.origin == "editable":
                venv.add_files(
                    {n: (m, path_map.rewrite_editable_file(c)) for n, (m, c) in files.items()}
                )
            elif files:
                venv.add_files(files)
            elif package.origin == "editable" and package.url:
                why = "its installed files are not on record, so only its folder is on the path"
                self._gaps.append(Gap("package", f"package {package.name}", why))
                entries = [e for e in self._python.path if is_within(e, package.url)]
                venv.add_path_entries(
                    package,
                    path_map.copy_of(package.url),
                    map(path_map.copy_of, entries or [package.url]),
                )
            edits = {name: self._contents.get(saved) for name, saved in package.edited.items()}
            if edits and base.folder:
                venv.apply_edits(
                    package, {n: text for n, text in edits.items() if text is not None}
                )
        if self._setup.cells:
            venv.add_module(CELLS_MODULE, script_of(self._setup))
        editable = {canonical_name(p.name) for p in self._setup.packages if p.origin == "editable"}
        venv.link_base_environment(
            lambda package: (
                canonical_name(package.name) in editable
                or path_map.is_in_a_source(package.url or "")
            )
        )
        return venv

    def _describe_environment(self, venv: TrialVenv, variables: dict[str, str]) -> Setup:
        """What the Trial really has, as the recorder would describe it."""
        try:
            python = other_python(venv.python, variables, self._folder)
        except SamerunError as error:
            raise BuildError(f"the rebuilt Python does not start: {error}") from None
        inventory = Inventory(python, self.redactor, cache=False)
        altered = self._base.installed.altered
        edited = {
            package.name: [*package.edited, *altered.get(canonical_name(package.name), ())]
            for package in self._setup.packages
        }
        packages = tuple(
            package._replace(edited=inventory.edits(package, edited.get(package.name, ())))
            for package in inventory.packages
        )
        here = machine(self._gaps)
        cores = [n for n in (here.cpu_affinity, self._setup.machine.cpu_affinity) if n]
        here = here._replace(cpu_affinity=min(cores, default=None))
        return Setup(
            python=python, machine=here, packages=packages, variables=gpu_variables(variables)
        )


def _add_activate_script(sandbox: Sandbox, redactor: Redactor) -> None:
    """For a user who goes on to work in the folder. No secret is written there."""
    folder, stored = sandbox.spec.folder, redactor.variables(sandbox.variables)
    lines = [
        f"export {name}={shlex.quote(value)}\n"
        for name, value in sorted(sandbox.variables.items())
        if stored[name] == value and name.isidentifier() and not is_of_a_terminal(name)
    ]
    lines.append(f"cd {shlex.quote(sandbox.cwd)}\n")
    write_atomically(f"{folder}/activate", os.fsencode("".join(lines)))
    write_atomically(f"{folder}/.gitignore", b"*\n")
    project = sandbox.spec.copy_of(sandbox.spec.sources[0].path)
    os.symlink(os.path.relpath(project, folder), f"{folder}/project")
