"""What is settled once a run is over: which outputs remain, and what its folders of data held.

It is done once for an attempt, from the journals of all its processes, and at the end so that
neither training nor each of its loader workers waits for a data set to be listed.
"""

import dataclasses
import itertools
import os
import stat

from ..model.events import Began, Code, Temporary
from ..model.journal import in_order
from ..model.paths import absolute, is_code, is_within, lineage, named_in
from ..model.setup import Gap, Input, Output, Python, Source
from ..probes.fingerprint import walk_files
from ..store.journal import read_journals
from .crowd import CROWD_SIZE
from .inputs import MAX_LISTED_FILES, InputReader
from .places import Places
from .scribe import Scribe


def settle_files(scribe: Scribe, places: Places) -> None:
    kinds = (Began, Python, Source, Code, Input, Output, Temporary)
    settling = _Settling(scribe, places)
    for event in in_order(read_journals(scribe.handover.attempt, kinds)):
        settling.learn(event)
    settling.settle_outputs()
    settling.settle_inputs()


class _Settling:
    def __init__(self, scribe: Scribe, places: Places) -> None:
        self._scribe, self._places = scribe, places
        self._named: set[str] = set()
        self._read: set[str] = set()
        self._crowds: set[str] = set()
        self._written: dict[str, Output] = {}
        #: Each file that the run wrote and left, with its size.
        self._left: dict[str, int] = {}

    def learn(self, event: object) -> None:
        if isinstance(event, Began) and event.cwd:
            self._named.update(absolute(part, event.cwd) for part in named_in(event.command[1:]))
        elif isinstance(event, Python):
            self._places.add_interpreter(event)
        elif isinstance(event, Source):
            self._places.add(event.path, "source")
        elif isinstance(event, Temporary):
            self._places.add(event.path, "ignored")
        elif isinstance(event, Output):
            self._written[event.path] = event
        elif isinstance(event, Input) and event.files == 0 and event.fingerprint is None:
            self._crowds.add(event.path)
        elif isinstance(event, Code) or (isinstance(event, Input) and event.via != "argument"):
            self._read.add(event.path)

    def settle_outputs(self) -> None:
        folders = []
        for path in sorted({*self._written, *filter(self._is_of_interest, self._named)}):
            try:
                status = os.stat(path)
            except (OSError, ValueError):
                if path in self._written:
                    self._scribe.add(Temporary(path))
                continue
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
            elif not stat.S_ISREG(status.st_mode):
                if path in self._written:
                    self._scribe.add(Temporary(path))
            elif path in self._written or self._is_new(path, status):
                self._left[path] = status.st_size
        whole = {folder for folder in _outermost(folders) if self._settle_folder(folder)}
        for path, size in self._left.items():
            if whole.isdisjoint(lineage(path)):
                self._add_output(Output(path, size))

    def _settle_folder(self, folder: str) -> bool:
        """Find what is new in a folder. True if that is so much that the folder stands for it."""
        if folder in self._crowds and not any(is_within(path, folder) for path in self._written):
            return False
        found = itertools.islice(walk_files(folder), MAX_LISTED_FILES)
        files = ((os.path.join(folder, name), status) for name, status in found)
        new = {path: status.st_size for path, status in files if self._is_new(path, status)}
        self._left.update(new)
        if len(new) > CROWD_SIZE:
            self._add_output(Output(os.path.commonpath(list(new)), sum(new.values()), folder=True))
        return len(new) > CROWD_SIZE

    def _is_of_interest(self, path: str) -> bool:
        kind = self._places.locate(path)[0]
        return kind not in ("site", "ignored") and not self._places.is_too_wide(path)

    def _is_new(self, path: str, status: os.stat_result) -> bool:
        """Code that changed during a run was more likely edited than written by it."""
        is_fresh = status.st_mtime >= self._scribe.handover.started
        return is_fresh and path not in self._read and not is_code(path)

    def _add_output(self, output: Output) -> None:
        self._scribe.add(output)
        if self._places.locate(output.path)[0] == "source" and output.path not in self._read:
            self._scribe.store.note_written(output.path)

    def settle_inputs(self) -> None:
        """Fingerprint the crowds, and each folder of an argument that the run wrote nothing to."""
        holding_outputs = {folder for path in self._left for folder in lineage(path)}
        named = {path for path in self._named - self._read if os.path.isdir(path)}
        named = set(filter(self._is_of_interest, named - holding_outputs - self._written.keys()))
        reader = InputReader(self._scribe.store.objects, self._scribe.redactor)
        for folder in _outermost(sorted(self._crowds | named)):
            gaps: list[Gap] = []
            keep = self._places.locate(folder)[0] == "source"
            with self._scribe.guarding(f"input {folder}"):
                found = reader.describe(folder, gaps, keep=keep, without=self._left)
                is_read = any(is_within(crowd, folder) for crowd in self._crowds)
                if found.files:
                    self._scribe.add(
                        dataclasses.replace(found, via="read" if is_read else "argument")
                    )
            self._scribe.gaps(gaps)


def _outermost(folders: list[str]) -> list[str]:
    known = set(folders)
    return [folder for folder in folders if known.isdisjoint(lineage(os.path.dirname(folder)))]
