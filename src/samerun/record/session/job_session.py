"""The run of a job that shares its process with an enclosing run, which goes on after it."""

import _thread
import os
import signal
import time

from ...model.events import Began, Ended
from ...model.setup import JOB_START
from ...probes.system_files import file_behind
from ...redaction.redactor import Redactor
from ...store.catalog import read_info
from ...store.journal import HEARTBEAT_INTERVAL_S
from ...store.store import new_attempt, run_folder_of
from ..core.launch_context import FILE_LOG
from ..files.inheritance import Inheritance
from ..native.log import Access, FileLog, LogEntry
from ..native.watcher import NativeFiles
from .attempt import end_attempt
from .session import Session

#: Within this time the launcher has put an entry of the preloaded library's log on record.
_LAUNCHER_LAG_S = 3.0
_READING = (Access.READ, Access.UPDATE, Access.LIST, Access.EXECUTE, Access.MANY_READS)


class SharedProcess:
    """What the sessions of all its jobs have in common. They open and close one at a time."""

    def __init__(self, enclosing: Session, sweep_files: set[str]) -> None:
        self.enclosing = enclosing
        self.inheritance = Inheritance(enclosing.writer.journal, enclosing.began.time, sweep_files)
        self.open_sessions: set[JobSession] = set()
        self._log = FileLog(os.environ[FILE_LOG]) if enclosing.writer.sees_native_files else None
        self._recent: list[LogEntry] = []
        _thread.start_new_thread(self._heartbeat_loop, ())

    def native_entries(self, since: float) -> list[LogEntry] | None:
        """What native code has done lately, less what jobs before `since` wrote."""
        if self._log is None:
            return None
        router, inheritance = self.enclosing.router, self.inheritance
        entries = self._recent + [
            entry
            for entry in self._log.new_entries(is_final=True)
            if router.kind_of(entry.path) not in ("site", "ignored")
            and not inheritance.is_sweep_file(entry.path)
        ]
        self._recent = [entry for entry in entries if entry.time > time.time() - _LAUNCHER_LAG_S]
        return [
            entry
            for entry in entries
            if entry.time >= since
            or inheritance.is_in_prelude(entry.time)
            or (entry.access in _READING and not router.data.has_written(entry.path))
        ]

    def _heartbeat_loop(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            time.sleep(HEARTBEAT_INTERVAL_S)
            for session in list(self.open_sessions):
                session.beat()


class JobSession(Session):
    """It has metrics, fingerprints, a log and outputs of its own, and inherits the rest."""

    def __init__(
        self,
        process: SharedProcess,
        name: str,
        tags: tuple[str, ...],
        group: str,
        *,
        is_concurrent: bool,
    ) -> None:
        self._process, enclosing = process, process.enclosing
        run = enclosing.writer.store.new_run(name=name, tags=tags, group=group)
        context = enclosing.writer.context._replace(
            attempt=new_attempt(run), started=time.time(), job=None, slot=0
        )
        if is_concurrent:  # The hooks that take fingerprints follow one training at a time.
            context = context._replace(fingerprint_every=0)
        super().__init__(context, "process", start_number=JOB_START, enclosing=enclosing)
        self.rank_info, self.is_concurrent = None, is_concurrent
        self._own_router = self.router
        self.router = enclosing.router.for_job(self.router.data, process.inheritance.is_sweep_file)
        self._inherited = process.inheritance.pass_on(self.writer.journal, 0)
        self.beat()
        process.open_sessions.add(self)

    def _first_event(self, redactor: Redactor, start_number: int = 0) -> Began:
        enclosing = self._process.enclosing
        self.command, self._variables = enclosing.command, {}
        return enclosing.began._replace(
            time=time.time(),
            owner=True,
            start_number=start_number,
            scrape=enclosing.writer.context.scrape,
            stdin=file_behind(0),
            fingerprint_every=self.fingerprint_every,
        )

    def join(self, name: str | None, tags: tuple[str, ...], group: str | None) -> None:
        """What the script calls the job takes the place of the name and group that it was given."""
        super().join(name, tags, group)
        if name or group:
            info = read_info(run_folder_of(self.writer.context.attempt))
            named = info._replace(name=name or info.name, group=group or info.group)
            self.writer.store.replace_info(named)

    def note_variable(self, name: str, value: str | None) -> None:
        self._process.enclosing.note_variable(name, value)

    def _end_attempt(self, ended: Ended) -> None:
        process, writer = self._process, self.writer
        process.open_sessions.discard(self)
        with writer.gap_on_error("input", "the files that its process used"):
            process.inheritance.pass_on(writer.journal, self._inherited)
            since = time.time() if self.is_concurrent else writer.context.started
            if (entries := process.native_entries(since)) is not None:
                NativeFiles(writer).take_in(entries)
        end_attempt(writer, self._own_router, ended, is_in_a_hurry=True)
