"""Sorts each path that a run touches: code of a source, part of a package, data, or nothing."""

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from ...model.events import (
    CodeFile,
    Event,
    Imported,
    InstalledPackages,
    LibraryCache,
    TemporaryPath,
    TrackerStore,
)
from ...model.hf_cache import is_in_hub_cache, revision_of
from ...model.library_files import is_trackers_own
from ...model.listing import Listing
from ...model.paths import (
    PYTHON_SUFFIXES,
    absolute,
    is_code,
    is_lock_file,
    path_candidates,
)
from ...model.setup import Input, Output, Python, Source
from ...probes.python.stdlib_imports import standard_library_first
from ...probes.system_files import file_behind
from ...store.files import read_whole
from ...store.journal import JournalFollower
from ..core.event_writer import EventWriter
from ..core.launch_context import RECORDER_FOLDER
from .callers import CallerFinder
from .data import DataTracker
from .listings import ListingTracker
from .packages import PackageTracker
from .path_kinds import PathClassifier, PathKind
from .real_paths import real_folder, real_path
from .settings import is_plain_settings
from .shell_scripts import ShellRead, find_reads, inline_script, with_arguments
from .sources import SourceTracker

if TYPE_CHECKING:
    from .path_queries import PathQueryLog

_MAX_TEMPORARY_FOLDERS = 1_000
_MAX_SHELL_SCRIPTS = 200
#: They list the folders of `sys.path`, and read only code and what describes packages.
_MODULE_FINDERS = ("importlib.metadata", "importlib_metadata", "pkg_resources", "pkgutil")
#: What one process of an attempt can learn from the journals of the others.
_SHARED = (
    *(Python, Source, CodeFile, Imported, Input, Output, Listing),
    *(TemporaryPath, LibraryCache, TrackerStore),
)


class FileRouter:
    """Hands each path to the tracker for its kind. Paths are absolute, and may hold links."""

    def __init__(self, writer: EventWriter) -> None:
        self._writer = writer
        self.classifier = PathClassifier(writer.store.path, writer.sandbox)
        self.sources = SourceTracker(writer, self.classifier)
        self.data = DataTracker(writer, self.classifier)
        self.callers = CallerFinder(self.classifier)
        self._listings = ListingTracker(writer)
        self._journals = JournalFollower(writer.context.attempt, _SHARED)
        self.queries: PathQueryLog | None = None
        if writer.sandbox:
            with standard_library_first():  # No other process should pay for importing `glob`.
                from . import path_queries
            self.queries = path_queries.PathQueryLog(
                writer, self.classifier, self.callers, writer.sandbox
            )
        #: Untracked files that were empty at the start. `| tee log` leaves one to fill.
        self.empty_files: list[str] = []
        self._packages: PackageTracker | None = None
        self._modules: set[str] = set()
        self._shell_scripts: set[tuple[str | None, ...]] = set()
        self._temporary_folders = 0
        self._tracker_stores: set[str] = set()
        self._job: tuple[DataTracker, Callable[[str], bool]] | None = None

    def for_job(self, data: DataTracker, is_left_out: Callable[[str], bool]) -> "FileRouter":
        """A view of this router that also tells `data` of writes, and of reads of what was written.

        A file that an earlier job of this process wrote is an input of the job that reads it.
        """
        view = object.__new__(FileRouter)
        vars(view).update(vars(self), _job=(data, is_left_out))
        return view

    def _data_of_job(self, path: str) -> DataTracker | None:
        return self._job[0] if self._job and not self._job[1](path) else None

    def add_interpreter(self, python: Python, *, record: bool) -> None:
        """Learn an interpreter's folders and packages. A helper's are on `record` already."""
        self.classifier.add_interpreter(python)
        self._packages = PackageTracker(self._writer, python)
        if record:
            packages = self._packages.inventory.packages
            self._writer.add(python)
            self._writer.add(InstalledPackages(packages))
            self._writer.add_gaps(self._packages.inventory.gaps, loud=True)
            self.sources.save_editables(packages)
            self._packages.keep_editables()

    @property
    def integrations(self) -> list[tuple[str, str]]:
        """Those that the installed packages offer as entry points."""
        installed = self._packages.inventory.installations.values() if self._packages else ()
        return [one for installation in installed for one in installation.integrations]

    def catch_up(self) -> list[Event]:
        """Learn what the attempt has seen, so that the workers of each epoch do not repeat it.

        Returns the events that are new since the last call.
        """
        events = self._journals.new_events()
        for event in events:
            if isinstance(event, Python) and not self._packages:
                self.classifier.add_interpreter(event)
            elif isinstance(event, TrackerStore):
                self._tracker_stores.add(event.path)
            self.sources.learn(event)
            self.data.learn(event)
            self._listings.learn(event)
            if self._packages:
                self._packages.learn(event)
        return events

    def note_arguments(
        self, command: tuple[str, ...], cwd: str, variables: Mapping[str, str]
    ) -> None:
        """Note the files that a command line names. Its folders wait until the run has ended."""
        for argument in dict.fromkeys(path_candidates(command[1:])):
            rest = command[command.index(argument) + 1 :] if argument in command else ()
            self.note_named_file(absolute(argument, cwd), cwd, with_arguments(variables, rest))
        if text := inline_script(command):
            self._note_shell_reads(text, "the command", cwd, variables)

    def declare_inputs(self, paths: Iterable[str]) -> None:
        for path in map(os.path.abspath, paths):
            if os.path.isfile(path) or os.path.isdir(path):
                self.data.declare(path)
            else:
                why = "there is no such file or folder"
                self._writer.add_gap("input", f"input {path}", why, loud=True)

    def note_named_file(self, path: str, cwd: str, variables: Mapping[str, str]) -> None:
        """Note a file that the run may have read where no hook saw it."""
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return
        if is_code(path):
            self.note_script(path, cwd, variables)
        elif (kind := self.kind_of(path)) not in ("site", "ignored") or path.startswith("/etc/"):
            keep = kind == "source" and not self._writer.store.was_written(path)
            keep = keep or is_plain_settings(path, kind, self._writer.redactor)
            self.data.describe(path, "argument", keep=keep)

    def note_script(self, path: str, cwd: str, variables: Mapping[str, str]) -> None:
        """Note a script that a command names, and the files that a shell script reads."""
        self.note_code(path, imported=False)
        if not path.endswith(PYTHON_SUFFIXES):
            self._follow_shell_script(path, cwd, {**variables, "0": path})

    def _follow_shell_script(self, path: str, cwd: str, variables: Mapping[str, str]) -> None:
        call = (path, *map(variables.get, "123456789"))
        if call not in self._shell_scripts and len(self._shell_scripts) < _MAX_SHELL_SCRIPTS:
            self._shell_scripts.add(call)
            text = os.fsdecode(read_whole(path))
            self._note_shell_reads(
                text, os.path.basename(path), cwd, {**variables, "BASH_SOURCE": path}
            )

    def _note_shell_reads(
        self, text: str, name: str, cwd: str, variables: Mapping[str, str]
    ) -> None:
        for read in find_reads(text, cwd, variables):
            if (
                read.path is None
                or read.use in ("named", "tested")
                or not os.path.isfile(read.path)
            ):
                self.note_shell_query(read, name)
            elif (kind := self.kind_of(read.path)) == "ignored":
                continue
            elif read.use == "sourced":
                self.data.describe(read.path, "read", keep=kind == "source")
                self._follow_shell_script(read.path, cwd, read.variables)
            else:
                self.note_named_file(read.path, cwd, read.variables)

    def note_shell_query(self, read: ShellRead, name: str) -> None:
        """Note a path in the shell script `name` that does not become an input."""
        is_pattern = read.path is not None and not {"*", "?"}.isdisjoint(read.path)
        # The preloaded library sees what a shell opens, but not what it only tests for.
        is_unseen = not self._writer.sees_native_files
        is_read, is_tested = read.use not in ("named", "tested"), read.use == "tested"
        matters = (is_unseen and is_read) or (self.queries and (is_unseen or is_tested))
        if read.path is None and matters:
            why = f"which file {read.spelled} means is not known; name it with --input"
            self._writer.add_gap("unseen-input", f"files read by {name}", why)
        elif read.path is not None and self.queries:
            self.queries.note_shell_path(read.path)
        elif is_pattern and is_unseen and is_read:
            why = f"the files that fit {read.spelled} are not on record; name them with --input"
            self._writer.add_gap("unseen-input", f"files read by {name}", why)

    def note_code(self, path: str, *, imported: bool = True) -> None:
        if path in self._modules:
            return
        if imported:
            self._modules.add(path)
        folder, _, name = path.rpartition("/")
        if self._packages and self._packages.is_nothing_new(real_folder(folder), name):
            return
        if self.classifier.kind_of(path) == "ignored":
            return
        real = real_path(path)
        kind, folder = self.classifier.locate(real)
        if kind == "ignored" or not os.path.isfile(real):
            return
        if self._packages and self._packages.note_import(real, folder if kind == "site" else None):
            return
        status = os.stat(real)
        if kind == "site" or self.data.was_created_by_run(real, kind, status):
            return
        if not self.sources.has_run(real, imported=imported):
            module = self.sources.note_code(real, status, imported=imported)
            if module and self._packages:
                self._packages.notice_shadowing(module, real)

    def note_earlier_import(self, path: str, process_started: float) -> None:
        """Note a module that was imported before recording began."""
        kind = self.kind_of(path)
        is_own = kind not in ("site", "ignored") and os.path.isfile(path)
        if is_own and os.stat(path).st_mtime > process_started:
            if kind == "scratch":
                return  # A library generated it.
            why = "it was edited after the process started, so an older version may have run"
            self._writer.add_gap("source", path, why)
        self.note_code(path)

    def note_replaced_packages(self, process_started: float) -> None:
        if self._packages:
            self._packages.notice_replaced(process_started)

    def note_read(self, path: str) -> None:
        if self._job is None and self.data.has_read(path):  # As in each epoch but the first.
            return
        if revision_of(path):  # Whether this run or an earlier one downloaded it is no matter.
            self.data.note_read(path, "elsewhere", is_download=True)
        # Tracebacks and warnings read the modules that are running; that makes them no data.
        elif path.startswith(RECORDER_FOLDER) and is_code(path):
            return
        elif path not in self._modules and (kind := self.kind_of(path)) != "ignored":
            if self._packages and self._packages.note_read(
                real_path(path) if kind == "site" else path
            ):
                return
            if kind != "site":
                self.data.note_read(path, kind)
                if (of_job := self._data_of_job(path)) and self.data.has_written(path):
                    of_job.note_read(path, kind)

    def note_tracker_store(self, path: str, *, is_folder: bool) -> None:
        """Keep a tracker's own store, except its artifacts, out of the inputs."""
        if path not in self._tracker_stores and (kind := self.kind_of(path)) != "ignored":
            self._tracker_stores.add(path)
            self._writer.add(TrackerStore(path))
            if is_folder:
                self.data.note_new_folder(path)
            else:
                self.data.note_write(path, kind)

    def note_listing(self, folder: str, callers: Iterable[str]) -> None:
        """Note that a folder was listed. `callers` are the stack's files, the innermost first."""
        if self.kind_of(folder) in ("site", "ignored"):
            return
        if (line := self.callers.find()).module.startswith(_MODULE_FINDERS):
            return
        kinds = (self.kind_of(file) for file in callers if not file.startswith("<"))
        caller = next((kind for kind in kinds if kind != "ignored"), "site")
        self.data.note_listing(folder, by_own_code=caller != "site")
        self._listings.note(folder, line)

    def note_redirections(self) -> None:
        """Note the files that a shell has tied this process's standard streams to."""
        for descriptor in (0, 1, 2):
            if (path := file_behind(descriptor)) and descriptor == 0:
                self.note_read(path)
            elif path and self.kind_of(path) == "source":
                self.note_write(path)

    def note_write(self, path: str) -> None:
        if (kind := self.kind_of(path)) not in ("site", "ignored") and not is_lock_file(path):
            self.data.note_write(path, kind)
            if of_job := self._data_of_job(path):
                of_job.note_write(path, kind)

    def note_new_folder(self, path: str) -> None:
        if self.kind_of(path) not in ("site", "ignored") and not os.path.lexists(path):
            self.data.note_new_folder(path)
            if of_job := self._data_of_job(path):
                of_job.note_new_folder(path)

    def note_temporary_folder(self, path: str) -> None:
        """Ignore a temporary folder, if in scratch space. Elsewhere it may become a checkpoint."""
        if self.kind_of(path) == "scratch" and self._temporary_folders < _MAX_TEMPORARY_FOLDERS:
            self._temporary_folders += 1
            self.classifier.add(path, "ignored")
            self._writer.add(TemporaryPath(path))

    def note_move(self, old: str, new: str) -> None:
        try:
            is_folder = stat.S_ISDIR(os.lstat(old).st_mode)
        except OSError:
            return
        (self.note_new_folder if is_folder else self.note_write)(new)

    def kind_of(self, path: str) -> PathKind:
        if is_in_hub_cache(path) or is_trackers_own(path, self._tracker_stores):
            return "ignored"
        return self.classifier.kind_of(path)
