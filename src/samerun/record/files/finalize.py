"""Records, once a run is over, which outputs remain and what its folders of data held.

It is done once for an attempt, from the journals of all its processes, and at the end so that
neither training nor each of its loader workers waits for a data set to be listed.
"""

import contextlib
import functools
import itertools
import os
import stat
import time
from collections import Counter

from ...model.events import Began, CodeFile, LargeFiles, LibraryCache, TemporaryPath
from ...model.gap import Gap
from ...model.hf_cache import is_in_hub_cache
from ...model.journal import merge_by_time
from ...model.library_files import MAX_SETTINGS_BYTES
from ...model.manifest import load_manifest
from ...model.paths import (
    SETTINGS_SUFFIXES,
    absolute,
    is_code,
    is_lock_file,
    is_within,
    module_of,
    path_and_parents,
    path_candidates,
)
from ...model.progress import Progress
from ...model.setup import Input, Output, Python, Source
from ...probes.command import ProbeError, time_limit_s
from ...snapshot.data import (
    MAX_LISTED_FILES,
    InputReader,
    ReadingLimits,
    describe_listing,
    make_output_filter,
)
from ...snapshot.file_hash import fingerprint_file, walk_files
from ...snapshot.hasher import Deadline, FileStatus, Hasher, hash_limit_s
from ...store.journal import read_journals
from ..core.event_writer import EventWriter
from .collapse import COLLAPSE_ABOVE, collapse_paths, outermost
from .output_hashes import OutputHasher
from .path_kinds import PathClassifier
from .router import FileRouter
from .whole_hashes import unhashed_files

#: Past this, later snapshots leave out the whole folder of outputs, and not file by file.
_MAX_MARKED_FILES = 5_000
#: How long the end of a run waits for the hashes of inputs, and again for those of outputs.
_HASHING_S = 10.0


def finalize_files(
    writer: EventWriter, router: FileRouter, progress: Progress, *, is_in_a_hurry: bool = False
) -> None:
    """In a hurry, as when the command goes on meanwhile, nothing large is hashed."""
    kinds = (
        Began,
        Python,
        Source,
        CodeFile,
        Input,
        Output,
        TemporaryPath,
        LibraryCache,
        LargeFiles,
    )
    hasher, limit_s = router.data.hasher, 0 if is_in_a_hurry else hash_limit_s(_HASHING_S)
    finalizer = _Finalizer(writer, router.classifier, hasher)
    events = merge_by_time(read_journals(writer.context.attempt, kinds))
    for event in events:
        finalizer.learn(event)
    finalizer.finalize_outputs(router.empty_files)
    hashing = Deadline(limit_s, progress, "the inputs")
    finalizer.finalize_inputs(ReadingLimits(Deadline(limit_s + time_limit_s()), hashing))
    for versions in hasher.hash_versions(unhashed_files(events), hashing):
        writer.add(LargeFiles(versions))
    finalizer.hash_outputs(Deadline(limit_s, progress, "the outputs"))


class _Finalizer:
    """Is given an attempt's events, and then writes its final outputs and inputs."""

    def __init__(self, writer: EventWriter, classifier: PathClassifier, hasher: Hasher) -> None:
        self._writer, self._classifier, self._hasher = writer, classifier, hasher
        self._declared: set[str] = set()
        #: The folders that were described while the run went on.
        self._on_record: set[str] = set()
        #: The final outputs. A folder has the files that it stands for.
        self._outputs: dict[Output, dict[str, FileStatus]] = {}
        self._named: set[str] = set()
        #: The packages that `python -m` ran. They are code, though a command names them.
        self._packages: set[str] = set()
        self._read: set[str] = set()
        self._collapsed: set[str] = set()
        self._listed: set[str] = set()
        self._listed_by_own_code: set[str] = set()
        self._sources: list[Source] = []
        self._data_files: set[str] = set()
        self._caches: set[str] = set()
        self._written: dict[str, Output] = {}
        #: Each file that the run wrote and left, with its size.
        self._remaining: dict[str, int] = {}

    def learn(self, event: object) -> None:
        if isinstance(event, Began) and event.cwd:
            self._named.update(
                absolute(part, event.cwd) for part in path_candidates(event.command[1:])
            )
            if module := module_of(event.command):
                self._packages.add(absolute(module, event.cwd))
        elif isinstance(event, Python):
            self._classifier.add_interpreter(event)
        elif isinstance(event, Source):
            self._classifier.add(event.path, "source")
            self._sources.append(event)
        elif isinstance(event, TemporaryPath):
            self._classifier.add(event.path, "ignored")
        elif isinstance(event, LibraryCache):
            self._classifier.add(event.path, "ignored")
            self._caches.add(event.path)
        elif isinstance(event, Output):
            self._written[event.path] = event
        elif isinstance(event, Input) and event.names_only:
            self._listed_by_own_code.add(event.path)
        elif isinstance(event, Input) and event.files == 0 and event.fingerprint is None:
            folders = {"listed": self._listed, "declared": self._declared}
            folders.get(event.via, self._collapsed).add(event.path)
        elif isinstance(event, Input) and event.file_list:
            self._on_record.add(event.path)
        elif isinstance(event, CodeFile) or (isinstance(event, Input) and event.via != "argument"):
            self._read.add(event.path)
            if isinstance(event, Input) and event.via == "read" and event.path not in self._written:
                self._data_files.add(event.path)

    def finalize_outputs(self, empty_files: list[str]) -> None:
        folders = set()
        for path in sorted(
            {*self._written, *empty_files, *filter(self._is_of_interest, self._named)}
        ):
            try:
                status = os.stat(path)
            except (OSError, ValueError):
                if path in self._written:
                    self._writer.add(TemporaryPath(path))
                continue
            if stat.S_ISDIR(status.st_mode):
                folders.add(path)
            elif not stat.S_ISREG(status.st_mode):
                if path in self._written:
                    self._writer.add(TemporaryPath(path))
            elif path in self._written or self._is_new(path, status):
                self._remaining[path] = status.st_size
        whole = set(
            filter(self._finalize_folder, outermost(set(filter(self._is_of_interest, folders))))
        )
        for path, size in self._remaining.items():
            if whole.isdisjoint(path_and_parents(path)):
                self._add_output(
                    Output(path, size, fingerprint=self._settings_hash(path, size)), {}
                )
                self._mark_as_output(path)

    def _add_output(self, output: Output, files: dict[str, FileStatus]) -> None:
        self._writer.add(output)
        self._outputs[output] = files

    def hash_outputs(self, deadline: Deadline) -> None:
        """Each is written again with its hash, the smallest first."""
        hasher = OutputHasher(self._writer, self._hasher, deadline)
        for output in sorted(self._outputs, key=lambda output: output.size or 0):
            with contextlib.suppress(OSError):  # It is unreadable, or has gone since.
                if output.folder:
                    self._writer.add(hasher.hashed_folder(output, self._outputs[output].items()))
                else:
                    self._writer.add(hasher.hashed_file(output))

    def _settings_hash(self, path: str, size: int) -> str | None:
        """A library may write its default settings on first use, for later runs to read."""
        is_outside = self._classifier.kind_of(path) != "source"
        if is_outside and size <= MAX_SETTINGS_BYTES and path.endswith(SETTINGS_SUFFIXES):
            with contextlib.suppress(OSError):
                if not self._writer.redactor.is_credential_file(path):
                    return fingerprint_file(path, size)
        return None

    def _finalize_folder(self, folder: str) -> bool:
        """Find what is new in a folder. True if that is so much that the folder stands for it."""
        if folder in self._collapsed and not any(is_within(path, folder) for path in self._written):
            return False
        found = itertools.islice(walk_files(folder), MAX_LISTED_FILES)
        files = ((os.path.join(folder, name), status) for name, status in found)
        new = {path: FileStatus.of(status) for path, status in files if self._is_new(path, status)}
        self._remaining.update((path, status.size) for path, status in new.items())
        if len(new) <= COLLAPSE_ABOVE:
            return False
        whole = os.path.commonpath(list(new))
        self._add_output(Output(whole, sum(one.size for one in new.values()), folder=True), new)
        for path in new if len(new) <= _MAX_MARKED_FILES else [whole]:
            self._mark_as_output(path)
        return True

    def _is_of_interest(self, path: str) -> bool:
        kind = self._classifier.kind_of(path)
        return kind not in ("site", "ignored") and not self._classifier.is_too_wide(path)

    def _is_new(self, path: str, status: os.stat_result) -> bool:
        """Code that changed during a run was more likely edited than written by it."""
        is_fresh = status.st_mtime >= self._writer.context.started
        if not is_fresh or path in self._read or is_code(path) or is_in_hub_cache(path):
            return False
        return (
            not is_lock_file(path, status.st_size) and self._classifier.kind_of(path) != "ignored"
        )

    def _mark_as_output(self, path: str) -> None:
        if self._classifier.kind_of(path) == "source" and path not in self._read:
            self._writer.note_written(path)

    def finalize_inputs(self, limits: ReadingLimits) -> None:
        """Fingerprint each collapsed or declared folder, and others that have no outputs."""
        writer = self._writer
        collapsed = collapse_paths(self._data_files, self._collapsed, self._classifier.is_too_wide)
        holding_outputs = {
            folder
            for path in (*self._remaining, *self._caches)
            for folder in path_and_parents(path)
        }
        others = (self._named - self._packages) | self._listed
        others -= self._read | holding_outputs | self._written.keys()
        others = {path for path in others if os.path.isdir(path) and self._is_of_interest(path)}
        reader = InputReader(
            writer.store.objects,
            writer.redactor,
            make_output_filter(self._remaining, writer.store),
            limits=limits,
            hasher=self._hasher,
        )
        for folder in sorted({*outermost(collapsed | others), *self._declared}):
            gaps: list[Gap] = []
            keep = self._classifier.kind_of(folder) == "source"
            with writer.gap_on_error("input", f"input {folder}"):
                try:
                    found = reader.describe(folder, gaps, keep=keep, as_of=writer.context.started)
                except ProbeError:  # There was no time to list it again.
                    if folder in self._on_record:
                        continue
                    raise
                if folder in self._declared:
                    found = found._replace(via="declared")
                elif not any(is_within(inner, folder) for inner in collapsed):
                    found = found._replace(via="argument" if folder in self._named else "listed")
                if found.files or folder in self._declared:
                    writer.add(found)
            writer.add_gaps(gaps)
        described = collapsed | others | self._declared
        unread = (f for f in self._listed_by_own_code if described.isdisjoint(path_and_parents(f)))
        self._finalize_listings(set(unread) - holding_outputs - self._written.keys())

    def _finalize_listings(self, folders: set[str]) -> None:
        """Record the names in folders that the run's own code listed and read nothing from."""
        deadline = time.monotonic() + time_limit_s()
        for folder in sorted(filter(self._is_of_interest, folders)):
            if time.monotonic() > deadline:
                why = f"listing them again took more than {time_limit_s():g} s"
                self._writer.add_gap("input", "some of the folders that were listed", why)
                return
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                found = describe_listing(folder)
                if not found.files or found.files != self._saved_names[folder]:
                    self._writer.add(found)

    @functools.cached_property
    def _saved_names(self) -> Counter[str]:
        """How many names in each folder the sources have. Then their snapshots tell of it."""
        saved = set[str]()
        for source in self._sources:
            if source.manifest:
                manifest = load_manifest(self._writer.store.objects.get(source.manifest))
                saved.update(
                    p for name in manifest for p in path_and_parents(f"{source.path}/{name}")
                )
        return Counter(folder for folder, name in map(os.path.split, saved) if name[0] != ".")
