"""Turns the files that a process reads and writes into Inputs and Outputs."""

import os
import stat
from typing import Literal

from ...model.events import Event, LibraryCache, TemporaryPath
from ...model.gap import Gap
from ...model.library_files import is_settings_file
from ...model.paths import is_within, path_and_parents
from ...model.setup import Input, Output
from ...snapshot.data import InputReader, ReadingLimits, is_small_folder
from ...snapshot.file_hash import FULL_HASH_BYTES
from ...snapshot.hasher import Deadline, Hasher
from ..core.event_writer import EventWriter
from .collapse import MAX_ENTRIES, PathCollapser
from .path_kinds import PathClassifier, PathKind
from .settings import is_plain_settings


class DataTracker:
    """Takes absolute paths. A folder's event is a placeholder, which `finalize` completes."""

    def __init__(self, writer: EventWriter, classifier: PathClassifier) -> None:
        self._writer, self._classifier = writer, classifier
        self.hasher = Hasher()
        # The program waits meanwhile, so what is large is left to the attempt's owner.
        limits = ReadingLimits(hashing=Deadline(0), always_bytes=FULL_HASH_BYTES)
        self._reader = InputReader(
            writer.store.objects, writer.redactor, limits=limits, hasher=self.hasher
        )
        self._inputs = PathCollapser(classifier.is_too_wide)
        self._outputs = PathCollapser(classifier.is_too_wide)
        self._new_folders: set[str] = set()
        self._listed: set[str] = set()
        self.described: list[Input] = []

    def note_read(self, path: str, kind: PathKind, *, is_download: bool = False) -> None:
        if path in self._inputs:
            return
        try:
            status = os.stat(path)
        except OSError:
            return  # The program's own attempt fails too.
        was_created_by_run = not is_download and self.was_created_by_run(path, kind, status)
        if was_created_by_run or not stat.S_ISREG(status.st_mode):
            return
        if not self._has_room(self._inputs, "inputs"):
            return
        if (entry := self._inputs.add(path)) != path:
            self._writer.add(Input(entry, size=0, files=0))
        if (entry == path or not is_within(path, entry)) and os.access(path, os.R_OK):
            self.describe(path, "read", keep=kind == "source" or self._is_settings(path, kind))
        for folder in self._listed.intersection(path_and_parents(path)):
            self._listed.discard(folder)
            self._writer.add(Input(folder, size=0, files=0, via="listed"))

    def _is_settings(self, path: str, kind: PathKind) -> bool:
        is_named_so = is_settings_file(path, os.environ)
        return is_named_so and is_plain_settings(path, kind, self._writer.redactor)

    def note_read_folder(self, folder: str) -> None:
        """So many files in it were read that it stands for them."""
        if folder not in self._inputs:
            self._writer.add(Input(self._inputs.add(folder, is_folder=True), size=0, files=0))

    def note_listing(self, folder: str, *, by_own_code: bool) -> None:
        """A program that lists a folder and reads from it would also read a file added to it.

        Its own code may also go by the names alone. What a library lists is its own affair.
        """
        if len(self._listed) < MAX_ENTRIES and folder not in self._inputs:
            if by_own_code and folder not in self._listed:
                self._writer.add(Input(folder, size=0, files=0, via="listed", names_only=True))
            self._listed.add(folder)

    def was_created_by_run(self, path: str, kind: PathKind, status: os.stat_result) -> bool:
        """Whether this run made the file, be it by a writer that no hook sees."""
        return status.st_mtime >= self._writer.context.started and (
            kind == "scratch" or self.has_written(path)
        )

    def has_read(self, path: str) -> bool:
        """Whether it is among the inputs, by itself or within a folder."""
        return path in self._inputs

    def has_written(self, path: str) -> bool:
        return path in self._outputs or not self._new_folders.isdisjoint(path_and_parents(path))

    def describe(
        self, path: str, via: Literal["read", "argument", "declared"], *, keep: bool
    ) -> None:
        gaps: list[Gap] = []
        with self._writer.gap_on_error("input", f"input {path}"):
            found = self._reader.describe(path, gaps, keep=keep)
            self.described.append(found._replace(via=via))
            self._writer.add(self.described[-1])
        self._writer.add_gaps(gaps)

    def declare(self, path: str) -> None:
        if os.path.isdir(path) and not is_small_folder(path):
            self._writer.add(Input(path, size=0, files=0, via="declared"))
        else:
            self.describe(path, "declared", keep=True)

    def note_write(self, path: str, kind: PathKind) -> None:
        if path in self._outputs or not self._has_room(self._outputs, "outputs"):
            return
        if (entry := self._outputs.add(path)) != path:
            self._writer.add(Output(entry, folder=True))
        if entry == path or not is_within(path, entry):
            self._writer.add(Output(path))
            if kind == "source" and path not in self._inputs:
                self._writer.note_written(path)

    def note_new_folder(self, path: str) -> None:
        """Count all that later lies in a new folder as output, whichever program writes it."""
        if (
            self._new_folders.isdisjoint(path_and_parents(path))
            and len(self._new_folders) < MAX_ENTRIES
        ):
            self._new_folders.add(path)
            self._writer.add(Output(path, folder=True))

    def learn(self, event: Event) -> None:
        """Take in what another process of the attempt has noted already."""
        if isinstance(event, Input) and event.via == "read" and event.path not in self._inputs:
            self._inputs.add(event.path, is_folder=event.files is not None)
        elif isinstance(event, Output) and event.folder:
            self._new_folders.add(event.path)
        elif isinstance(event, Output) and event.path not in self._outputs:
            self._outputs.add(event.path)
        elif isinstance(event, TemporaryPath | LibraryCache):
            self._classifier.add(event.path, "ignored")

    def _has_room(self, collapser: PathCollapser, what: str) -> bool:
        if collapser.is_full:
            self._writer.add_gap("input", what, f"a process lists only its first {MAX_ENTRIES:,}")
        return not collapser.is_full
