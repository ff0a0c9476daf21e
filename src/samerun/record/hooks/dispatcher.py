"""The process's one audit hook (PEP 578) and one import watcher, which all other hooks go through.

An audit hook cannot be removed and may be called for every event of any kind, so the first thing it
does is a dictionary look-up.
"""

import _thread
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

from ...model.events import Ended
from ...model.named_tuple import NamedTuple
from ..core.patching import ImportWatcher, Patch
from ..native.audit import ListenFor, add_audit_hook
from ..session.session import Session
from .exit_status import ending_of

#: Is called with the current `Session`, and then the arguments of an event or of a patched call.
Handler = Callable[..., None]
#: No thread has this id.
ALL_THREADS = 0


class ActiveJob(NamedTuple):
    """A job of a sweep that runs within the script. In a Trial it may have no session."""

    #: It is the same in a Trial.
    key: str
    session: Session | None


class Dispatcher:
    """Hands what the process does to the current session, except what the recorder does itself."""

    def __init__(self) -> None:
        #: That of the process. A job's own takes its place for a time.
        self.main_session: Session | None = None
        #: By the thread that runs it, or `ALL_THREADS`.
        self.jobs: dict[int, ActiveJob | None] = {}
        #: Set if the process is ending by an exception.
        self.uncaught: Ended | None = None
        self._busy: set[int] = set()
        self._listeners: dict[str, list[Callable[..., None]]] = {}
        self._listen_for: ListenFor | None = None
        self._imports = ImportWatcher(self.hook_failed)

    @property
    def job(self) -> ActiveJob | None:
        jobs = self.jobs
        return jobs.get(_thread.get_ident(), jobs.get(ALL_THREADS)) if jobs else None

    @property
    def session(self) -> Session | None:
        job = self.job if self.jobs else None
        return job.session if job and job.session else self.main_session

    @property
    def scope(self) -> object:
        """It is another object as soon as what this thread does belongs to another run or job."""
        return (self.job if self.jobs else None) or self.main_session

    @contextlib.contextmanager
    def within(self, job: ActiveJob | None) -> Iterator[None]:
        """What this thread does in the block belongs to that job, or to none."""
        thread = _thread.get_ident()
        earlier = {thread: self.jobs[thread]} if thread in self.jobs else {}
        self.jobs[thread] = job
        try:
            yield
        finally:
            del self.jobs[thread]
            self.jobs.update(earlier)

    def install(self) -> None:
        listeners_of = self._listeners.get

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if listeners := listeners_of(event):
                for listener in listeners:
                    listener(*arguments)

        self._listen_for = add_audit_hook(audit)
        self.observe({"sys.excepthook": self._note_uncaught})
        # A child's new thread may get the id of one that was busy in the parent.
        os.register_at_fork(
            after_in_child=lambda: self._busy.intersection_update([_thread.get_ident()])
        )
        sys.meta_path.insert(0, self._imports)
        self.intercept({"import": self._imports.stay_first})

    def observe(self, handlers: Mapping[str, Handler]) -> None:
        """Dispatch each of these audit events to its handler."""
        self.intercept({name: functools.partial(self.dispatch, h) for name, h in handlers.items()})

    def intercept(self, listeners: Mapping[str, Callable[..., None]]) -> None:
        """Call each listener at its audit event, even while paused. It may raise to refuse it."""
        assert self._listen_for, "`install` comes first"
        for event, listener in listeners.items():
            if event not in self._listeners:
                self._listen_for(event)
            self._listeners.setdefault(event, []).append(listener)

    def patch_on_import(self, patches: Mapping[str, Patch]) -> None:
        """Patch each of these modules once it is imported. A patch that raises becomes a gap."""
        self._imports.watch(patches)

    def dispatch(self, handler: Handler, *arguments: Any) -> None:
        """Call `handler(session, *arguments)`. Nothing that goes wrong reaches the program."""
        session, thread = self.session, _thread.get_ident()
        if session is None or not session.is_open or thread in self._busy:
            return
        self._busy.add(thread)
        try:
            session.catch_up()
            handler(session, *arguments)
        except Exception as error:
            with contextlib.suppress(Exception):  # The stack may be too deep even for this.
                session.writer.add_failure(
                    "recorder", "a file, an import or a call into a library", error
                )
        finally:
            self._busy.discard(thread)

    def hook_failed(self, library: str, error: Exception) -> None:
        """Leave a gap for a library that could not be hooked."""
        if self.session is not None and self.session.is_open:
            with self.paused(), contextlib.suppress(Exception):
                self.session.writer.add_failure("recorder", f"calls into {library}", error)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Dispatch nothing from this thread, while the recorder does its own work."""
        thread = _thread.get_ident()
        was_busy = thread in self._busy
        self._busy.add(thread)
        try:
            yield
        finally:
            if not was_busy:
                self._busy.discard(thread)

    def _note_uncaught(self, _: Session, _hook: Any, _kind: Any, error: Any, _trace: Any) -> None:
        if not hasattr(sys, "ps1"):  # At a prompt, an exception ends nothing.
            self.uncaught = ending_of(error)


def stack_frames() -> Iterator[FrameType]:
    """This thread's stack, the innermost frame first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back
