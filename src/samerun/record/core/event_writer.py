"""The way into a process's journal, for events and for gaps."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import Any

from ...model.codec import decode, loads
from ...model.errors import reason
from ...model.events import Began, Event, Role
from ...model.gap import Gap, GapKind
from ...model.sandbox import SandboxSpec
from ...probes.process import liveness
from ...redaction.redactor import Redactor
from ...store.files import read_whole
from ...store.journal import JournalWriter
from ...store.rendezvous import claim
from ...store.store import Store, run_folder_of
from .channel import warn
from .launch_context import LaunchContext

_MAX_GAPS = 200


def make_began(role: Role, pid: int | None = None, **fields: Any) -> Began:
    """The first event for this process, or for the one with `pid`."""
    if pid is None:
        pid, fields["parent_pid"] = os.getpid(), os.getppid()
    if role == "process":
        fields["ancestor_pids"] = tuple(liveness.ancestors(pid))
    return Began(
        role=role,
        time=time.time(),
        pid=pid,
        pid_space=liveness.pid_space(),
        pid_start=liveness.pid_start(pid),
        **fields,
    )


class EventWriter:
    """Writes one process's events to its journal, and turns every failure into a gap."""

    def __init__(self, context: LaunchContext, first: Began, redactor: Redactor) -> None:
        self.context = context
        self.redactor = redactor
        self.store = Store.of_run(run_folder_of(context.attempt))
        self.sandbox = (
            decode(SandboxSpec, loads(read_whole(context.sandbox_file)))
            if context.sandbox_file
            else None
        )
        #: Whether the preloaded library logs what this process's native code and children open.
        self.sees_native_files = False
        self._gaps: set[Gap] = set()
        self._disk_trouble: str | None = None
        self.begin(first)

    def begin(self, first: Began) -> None:
        """Start a journal. A forked child calls it again, since each file has one writer."""
        self.journal = JournalWriter(self.context.attempt, first, self._disk_failed)

    def add(self, event: Event) -> None:
        self.journal.add(event)

    def claim_task(self, task: str) -> bool:
        """Whether work that is the same for all processes on a host falls to this one."""
        return claim(self.context.attempt, f"{liveness.pid_space()} {task}")

    def note_written(self, path: str) -> None:
        if self.sandbox is None:  # No later run will meet a Trial's folder.
            self.store.note_written(path)

    def add_gap(self, kind: GapKind, what: str, why: str, *, loud: bool = False) -> None:
        """Note what could not be recorded; if `loud`, tell the user now too."""
        gap = Gap(kind, self.redactor.text(what), self.redactor.text(why))
        if gap in self._gaps or len(self._gaps) > _MAX_GAPS:
            return
        self._gaps.add(gap)
        if len(self._gaps) > _MAX_GAPS:
            gap = Gap("recorder", "more gaps", f"a process lists only its first {_MAX_GAPS}")
        self.add(gap)
        if loud:
            warn(f"{gap.what}: {gap.why}")

    def add_gaps(self, gaps: list[Gap], *, loud: bool = False) -> None:
        for gap in gaps:
            self.add_gap(*gap, loud=loud)

    def note_losses(self, what: str, count: int) -> None:
        if count:
            self.add_gap("damaged", what, f"the disk refused {count:,} writes, which are lost")

    def add_failure(self, kind: GapKind, what: str, error: Exception, *, loud: bool = True) -> None:
        if isinstance(error, OSError) and str(error.filename or "").startswith(self.store.path):
            self._disk_failed(error)
            loud = False
        self.add_gap(kind, what, f"not recorded: {reason(error)}", loud=loud)

    @contextlib.contextmanager
    def gap_on_error(self, kind: GapKind, what: str, *, loud: bool = True) -> Iterator[None]:
        """Turn an exception in the block into a gap, so that training goes on."""
        try:
            yield
        except Exception as error:
            self.add_failure(kind, what, error, loud=loud)

    def _disk_failed(self, error: OSError) -> None:
        # Later errors follow from the first: a folder that did not fit is then not found.
        self._disk_trouble = self._disk_trouble or error.strerror
        warn(
            f"cannot write to {self.store.path} ({self._disk_trouble}); training goes on, "
            "and the record catches up if the trouble passes"
        )
