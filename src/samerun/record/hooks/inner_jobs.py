"""Gives a run of its own to each job of a sweep that runs within the script, as Optuna's do.

The script's own run is suspended during a job. Its Trial runs all the jobs and records none of
them. The Trial of a job records only that job, and ends with it.
"""

import os
import threading
from collections.abc import Callable, Iterable

from ...model.events import Ended
from ...model.job import InheritedState, Job, JobsBegan
from ...store.catalog import read_info
from ...store.store import run_folder_of
from ..core.channel import flush_streams, never_raising, send, split_output
from ..core.sweep import SweepJob, group_of
from ..session.job_session import JobSession, SharedProcess
from ..session.session import Session
from .dispatcher import ALL_THREADS, ActiveJob, Dispatcher
from .exit_status import ending_of
from .global_generators import global_states
from .random_state import RandomStateHooks

_SIDE_BY_SIDE = "trials that run side by side, on threads, have none"


class InnerJobs:
    """`enclosing` is the script's own session."""

    def __init__(
        self,
        enclosing: Session,
        dispatcher: Dispatcher,
        generators: RandomStateHooks,
        listeners: Iterable[Callable[[Session], None]],
        sweep_files: set[str],
    ) -> None:
        self.enclosing, self._dispatcher, self._generators = enclosing, dispatcher, generators
        self._listeners, self._sandbox = listeners, enclosing.writer.sandbox
        #: In the Trial of a job, that job.
        self.wanted = self._sandbox.job if self._sandbox else None
        self._lock = threading.RLock()
        self._open: list[ActiveJob] = []
        self._calls = 0
        self._is_first_of_call = True
        self._states_at_call: dict[str, InheritedState] = {}
        self._process: SharedProcess | None = None
        self._info = read_info(run_folder_of(enclosing.writer.context.attempt))
        if self.wanted is None:
            enclosing.config.note_script_settings()
            enclosing.writer.add(JobsBegan(None if self._sandbox else group_of(self._info)))
            split_output("moved-on")  # A launcher cannot tell which job printed a line.
            enclosing.closers += [lambda: split_output("began"), self._end_the_rest]
        if self._sandbox is None:
            self._process = SharedProcess(enclosing, sweep_files)
            send("jobs", group_of(self._info))

    @staticmethod
    def are_possible_in(session: Session) -> bool:
        """Not where a script, a notebook, several ranks or Hydra divide the work already."""
        is_alone = session.rank_info is None or session.rank_info.world_size == 1
        if session.is_owner or session.role != "process" or session.cells or not is_alone:
            return False
        if sandbox := session.writer.sandbox:  # It does as its record did, if it has one.
            is_new = not sandbox.programs and not sandbox.start_number
            return sandbox.job is not None or sandbox.has_jobs or is_new
        return SweepJob.announced() is None

    def next_call(self) -> int:
        """The script is about to run one job or many."""
        with self._lock, self._dispatcher.paused():
            self._calls, self._is_first_of_call = self._calls + 1, True
            self._states_at_call = global_states() if self._process else {}
            return self._calls

    def begin(self, job: Job, label: str) -> ActiveJob:
        """From now on, what this thread does is the job's; unless it is concurrent, any thread."""
        with self._lock, self._dispatcher.paused():
            session = None
            if self.wanted and job.call == self.wanted.call:
                job, session = self.wanted, self.enclosing
                self._generators.inherit(job.generators)
            elif self._process:
                with never_raising():
                    job = self._with_past(job)
                    session = self._new_session(self._process, job, label)
            active = ActiveJob(f"job {job.call}.{job.number}", session)
            self._take_over(active, is_concurrent=job.is_concurrent)
            if session:
                session.writer.add(job._replace(parameters={}, pruned_at=None))
                with never_raising():
                    for listener in self._listeners:
                        listener(session)
            return active

    def _with_past(self, job: Job) -> Job:
        is_first, self._is_first_of_call = self._is_first_of_call, False
        if is_first or job.is_concurrent:
            return job._replace(follows_others=job.is_concurrent)
        drawn = self._generators.changed_since(self._states_at_call)
        return job._replace(generators=drawn, follows_others=True)

    def _new_session(self, process: SharedProcess, job: Job, label: str) -> JobSession:
        info = self._info
        name = " ".join(filter(None, (info.name, label)))
        session = JobSession(
            process, name, info.tags, group_of(info), is_concurrent=job.is_concurrent
        )
        if job.is_concurrent:
            session.writer.add_gap("weights", "fingerprints", _SIDE_BY_SIDE)
        return session

    def _take_over(self, active: ActiveJob, *, is_concurrent: bool) -> None:
        """If `ask` has begun several at once, nothing tells which of them the script works on."""
        if is_concurrent:
            self._dispatcher.jobs[threading.get_ident()] = active
        elif self._open:
            self._dispatcher.jobs.pop(ALL_THREADS, None)
        else:
            self._dispatcher.jobs[ALL_THREADS] = active
        self._open.append(active)

    def end(self, active: ActiveJob, ended: Ended) -> None:
        """In the Trial of this job, it never returns."""
        with self._lock, self._dispatcher.paused():
            self._open = [other for other in self._open if other is not active]
            threads = [
                key for key, other in self._dispatcher.jobs.copy().items() if other is active
            ]
            if session := active.session:
                with never_raising():
                    self._close(session, ended, active)
            for thread in threads:
                del self._dispatcher.jobs[thread]
            if session is self.enclosing:
                _leave(ended)

    def _close(self, session: Session, ended: Ended, active: ActiveJob) -> None:
        if ended.error:
            ended = ended._replace(error=session.writer.redactor.text(ended.error))
        if session is not self.enclosing:
            self._generators.note_uses(session)
        with self._dispatcher.within(active):
            session.close(ended)

    def _end_the_rest(self) -> None:
        """Those that were asked for and never told."""
        for active in self._open[:]:
            self.end(active, self._dispatcher.uncaught or ending_of(None))


def _leave(ended: Ended) -> None:
    """What the script does after its sweep needs all the jobs, and is no part of this one."""
    flush_streams()
    os._exit(128 + ended.signal if ended.signal else ended.exit_code or 0)
