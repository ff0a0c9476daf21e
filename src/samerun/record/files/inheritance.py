"""What a job takes over from the run of the process that it shares: its code, data and machine.

That run goes on recording files during the job, so the job takes over once more when it ends.
"""

import os
import time
from collections.abc import Iterator

from ...model.chance import Entropy, GivenSeed, SystemSeed
from ...model.events import (
    CodeFile,
    Config,
    Event,
    Imported,
    InstalledPackages,
    LargeFiles,
    LibraryCache,
    PackageFiles,
    Subfolders,
    TemporaryPath,
    TrackerStore,
    VariableSet,
)
from ...model.gap import Gap
from ...model.listing import Listing
from ...model.setup import DerivedData, GeneratorState, Input, Machine, Output, Python, Source
from ...store.journal import JOURNAL, JournalWriter, journal_line, read_journal, recorder_folders

_OF_ALL_PROCESSES = (
    CodeFile,
    DerivedData,
    Gap,
    Imported,
    Input,
    LargeFiles,
    Listing,
    LibraryCache,
    Machine,
    Output,
    PackageFiles,
    Source,
    Subfolders,
    SystemSeed,
    TemporaryPath,
    TrackerStore,
)
_OF_THIS_PROCESS = (
    *_OF_ALL_PROCESSES,
    Config,
    Entropy,
    GeneratorState,
    GivenSeed,
    InstalledPackages,
    Python,
    VariableSet,
)
#: These are about what the enclosing run itself measured, and how it ended.
_OWN_GAPS = ("metric", "weights", "output", "ending")

#: An event's time, and its line in a journal.
_Line = tuple[float, bytes]


class Inheritance:
    """Follows the journals of the enclosing run, of which `journal` is this process's."""

    def __init__(
        self, journal: JournalWriter, process_started: float, sweep_files: set[str]
    ) -> None:
        self._journal = journal
        self._prelude = process_started, time.time()
        #: The files in which the sweep keeps its own state. A job's Trial gets none of them.
        self._sweep_files = sweep_files
        self._lines: list[_Line] = []
        #: Of each journal, its size and how many of its events have been read.
        self._read: dict[str, tuple[int, int]] = {}

    def is_in_prelude(self, at: float) -> bool:
        """What the script did before its first job, the Trial of any job does again."""
        return self._prelude[0] <= at < self._prelude[1]

    def is_sweep_file(self, path: str) -> bool:
        """SQLite keeps a `study.db-journal` beside its file, and Optuna a `study.log.lock`."""
        return any(
            path == own or path.startswith((f"{own}-", f"{own}.")) for own in self._sweep_files
        )

    def pass_on(self, heir: JournalWriter, passed: int) -> int:
        """Write all but the first `passed` events, with their own times, and return their total."""
        for folder in recorder_folders(self._journal.attempt):
            self._lines += self._new_lines(folder)
        heir.add_lines(line for _, line in sorted(self._lines[passed:], key=lambda one: one[0]))
        return len(self._lines)

    def _new_lines(self, folder: str) -> Iterator[_Line]:
        try:
            size = os.stat(os.path.join(folder, JOURNAL)).st_size
        except FileNotFoundError:  # Its recorder is just starting.
            return
        known_size, count = self._read.get(folder, (0, 0))
        if size != known_size:
            kinds = _OF_THIS_PROCESS if folder == self._journal.folder else _OF_ALL_PROCESSES
            # A line that is still being written reads as a gap that has no time.
            entries = [entry for entry in read_journal(folder, kinds).entries if entry.time]
            self._read[folder] = size, len(entries)
            for at, event in entries[count:]:
                if self._is_inherited(event, at):
                    yield at, journal_line(event, at)

    def _is_inherited(self, event: Event, at: float) -> bool:
        if isinstance(event, Input | Output) and self.is_sweep_file(event.path):
            return False
        if isinstance(event, Output | Config | GivenSeed):
            return self.is_in_prelude(at)
        return not (isinstance(event, Gap) and event.kind in _OWN_GAPS)
