"""Turns the preloaded library's log into the events that Python's own opens become."""

import _thread
import contextlib
import functools
import os
import signal
import time

from ...model.events import Event, NativeFilesWatched
from ...model.manifest import load_manifest
from ...model.paths import PYTHON_SUFFIXES, is_within, relative
from ...model.setup import Input, Output, Source
from ...probes.command import time_limit_s
from ..core.event_writer import EventWriter, make_began
from ..files.router import FileRouter
from ..files.shell_scripts import SHELLS
from ..files.whole_hashes import Paused
from .log import Access, FileLog, LogEntry
from .programs import environment_around, is_tool, tool_folders, why_unseen

#: A file must be hashed before the run overwrites it. So the log is read often while it grows.
_MIN_PAUSE_S, _MAX_PAUSE_S = 0.02, 1.0
#: The share of one core that reading the log may take.
_BUSY_SHARE = 0.25
#: What they list, a script goes by.
_LISTING_PROGRAMS = (*SHELLS, "ls")
_NAME_THEM = "name its data with --input"


def new_log(owner: EventWriter) -> FileLog:
    owner.journal.open()
    os.mkdir(folder := os.path.join(owner.journal.folder, "native"))
    return FileLog(folder)


def remove_log(log: FileLog) -> None:
    """Without shutil, whose import would add to the start of every run."""
    with contextlib.suppress(OSError):
        for host in os.listdir(log.folder):
            os.unlink(os.path.join(log.folder, host))
        os.rmdir(log.folder)


def note_unwatched(writer: EventWriter, why: str) -> None:
    writer.add_gap("recorder", "files that native code, shells and other programs use", why)


class NativeWatcher:
    """Reads the log on a thread."""

    def __init__(self, log: FileLog, owner: EventWriter, paused: Paused | None = None) -> None:
        """In a script's process, `paused` keeps the audit hook from seeing the thread's opens."""
        self._log, self._paused = log, paused or contextlib.nullcontext
        self._files = NativeFiles(owner, is_attached=paused is not None)
        self._writer = self._files.writer
        self._busy, self._open = _thread.allocate_lock(), _thread.allocate_lock()
        self._open.acquire()
        _thread.start_new_thread(self._loop, ())

    def close(self) -> None:
        """Takes in the rest of the log."""
        self._open.release()
        if self._busy.acquire(timeout=time_limit_s()):  # It stays locked, which ends the thread.
            self._take_in(is_final=True)
        else:
            note_unwatched(self._writer, f"a file did not answer within {time_limit_s():g} s")

    def _loop(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        pause_s = _MIN_PAUSE_S
        while not self._open.acquire(timeout=pause_s) and self._busy.acquire(blocking=False):
            began = time.thread_time()
            with contextlib.suppress(Exception), self._paused():
                pause_s = _MIN_PAUSE_S if self._take_in() else min(1.2 * pause_s, _MAX_PAUSE_S)
            self._busy.release()
            pause_s = max(pause_s, (time.thread_time() - began) / _BUSY_SHARE)

    def _take_in(self, *, is_final: bool = False) -> bool:
        """Whether the log has grown."""
        entries = []
        with self._writer.gap_on_error("input", "files that native code used"):
            entries = self._log.new_entries(is_final=is_final)
            self._files.take_in(entries)
        return bool(entries)


class NativeFiles:
    """Takes the log's entries, and writes a journal of its own, with the times of the log."""

    def __init__(self, owner: EventWriter, *, is_attached: bool = False) -> None:
        self.writer = EventWriter(owner.context, make_began("helper"), owner.redactor)
        self.writer.add(NativeFilesWatched(is_attached))
        self._router = FileRouter(self.writer)
        for folder in tool_folders():
            self._router.classifier.add(folder, "ignored")
        #: The files that were opened for update, and that have not been seen to change.
        self._updated: list[LogEntry] = []
        #: What the other recorders of the attempt had written when the log was last read.
        self._events: list[Event] = []

    def take_in(self, entries: list[LogEntry]) -> None:
        journal = self.writer.journal
        if relevant := list(filter(self._is_relevant, entries)):
            self._events += self._router.catch_up()
        for entry in relevant:
            journal.clock = functools.partial(float, entry.time)
            with self.writer.gap_on_error("input", f"input {entry.path}"):
                self._note(entry)
        journal.clock = time.time
        self._note_updates()

    def _is_relevant(self, entry: LogEntry) -> bool:
        if entry.access is Access.EXECUTE:
            return not is_tool(entry.path) and not is_tool(entry.program)
        if is_tool(entry.program) or self._router.kind_of(entry.path) in ("site", "ignored"):
            return False
        if entry.program in SHELLS and is_tool(entry.path) and os.access(entry.path, os.X_OK):
            return False  # The tool is a shell script.
        environment = environment_around(entry.path)
        return environment is None or self._router.classifier.is_too_wide(environment)

    def _note(self, entry: LogEntry) -> None:
        router, path = self._router, entry.path
        if entry.access is Access.EXECUTE:
            if why := why_unseen(path):
                what = f"files read by {os.path.basename(path)}"
                self.writer.add_gap("unseen-input", what, f"{why}; {_NAME_THEM}")
        elif router.kind_of(path) in ("site", "ignored"):  # It has just learned of that folder.
            return
        elif entry.access is Access.READ:
            self._note_read(entry)
        elif entry.access is Access.UPDATE and not self._is_newly_created(entry):
            self._note_read(entry)
            self._updated.append(entry)
        elif entry.access is Access.LIST:
            router.data.note_listing(path, by_own_code=entry.program in _LISTING_PROGRAMS)
        elif entry.access is Access.MANY_READS:
            self._note_many_reads(path)
        elif entry.access is Access.MANY_WRITES:
            if not router.classifier.is_too_wide(path):
                self.writer.add(Output(path, folder=True))
        elif entry.access is Access.MAKE_TEMPORARY_FOLDER and router.kind_of(path) == "scratch":
            router.note_temporary_folder(path)
        elif entry.access in (Access.MAKE_FOLDER, Access.MAKE_TEMPORARY_FOLDER) or os.path.isdir(
            path
        ):
            router.data.note_new_folder(path)
        else:
            router.note_write(path)

    def _is_newly_created(self, entry: LogEntry) -> bool:
        return not entry.size and entry.modified_ns / 1e9 >= self.writer.context.started

    def _note_read(self, entry: LogEntry) -> None:
        real = os.path.realpath(entry.path)
        if any(self._router.sources.has_run(real, imported=way) for way in (False, True)):
            return  # A shell reads the script that it runs.
        if entry.is_unchanged():
            if not (entry.program in SHELLS and entry.path.endswith(PYTHON_SUFFIXES)):
                self._router.note_read(entry.path)
        elif entry.modified_ns / 1e9 < self.writer.context.started:
            if earlier := self._as_it_was(entry):
                self.writer.add(earlier)
            else:
                self.writer.add(Input(entry.path, entry.size))
                why = "it was overwritten before it could be hashed; name it with --input"
                self.writer.add_gap("input", f"input {entry.path}", why)

    def _as_it_was(self, entry: LogEntry) -> Input | None:
        """An overwritten file, if an argument named it or a source's snapshot has it."""
        for event in self._events:
            if isinstance(event, Input) and event.path == entry.path and event.fingerprint:
                return event._replace(via="read")
        for event in self._events:
            if isinstance(event, Source) and event.manifest and is_within(entry.path, event.path):
                manifest = load_manifest(self.writer.store.objects.get(event.manifest))
                file = manifest.get(relative(entry.path, event.path))
                if file and file.kept and file.size == entry.size:
                    return Input(entry.path, file.size, file.hash, kept=True)
        return None

    def _note_many_reads(self, folder: str) -> None:
        if not self._router.classifier.is_too_wide(folder):
            self._router.data.note_read_folder(folder)
        else:
            why = f"native code read too many to list them all; {_NAME_THEM}"
            self.writer.add_gap("input", f"files in {folder}", why)

    def _note_updates(self) -> None:
        """SQLite and LMDB open a file for update even if they only read it."""
        updated, self._updated = self._updated, []
        for entry in updated:
            if entry.is_unchanged():
                self._updated.append(entry)
            else:
                self._router.note_write(entry.path)
