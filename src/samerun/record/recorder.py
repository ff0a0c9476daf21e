"""The recorder of a process: its hooks, and the session that they report to.

There is one per process. Under `samerun run` it is a copy that the boot shim loaded from
samerun's own environment, while the script may import a samerun of another version. The two meet
through `RunHandle` and the `start`, `current` and `inert` of `Recorder`, which are interface 1:
later versions may add to them, and must keep what is there.
"""

import atexit
import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..model.events import Ended
from ..model.rank import RankInfo
from ..model.sandbox import SandboxSpec
from ..model.setup import JOB_START, Input
from ..probes.process.invocation import is_of_ray, is_spawned
from ..probes.python.stdlib_imports import standard_library_first
from ..redaction.redactor import Redactor
from ..store.rendezvous import current_attempt
from . import integrations
from .core.channel import never_raising, split_output
from .core.launch_context import LAUNCH, OFF, PARENT, LaunchContext
from .core.rendezvous import join_late, resolve_attempt
from .core.shared_secrets import shared_secrets_link
from .core.sweep import SweepJob, is_sweep_job, note_recorded_job
from .hooks import arguments, audit
from .hooks.dispatcher import Dispatcher
from .hooks.exit_status import ExitTracker, ending_of
from .hooks.metric_capture import MetricCapture
from .hooks.random_state import RandomStateHooks
from .hooks.seeds import is_dataloader_worker
from .logs.output import OutputLog
from .run_handle import RunHandle
from .session import console
from .session.session import Session

if TYPE_CHECKING:
    from .hooks.reporter import Reporter


class Recorder:
    """Installs the hooks, and opens and closes sessions. `RecorderApi` explains its attributes."""

    def __init__(self) -> None:
        self.dispatcher = Dispatcher()
        self.metrics = MetricCapture(self.dispatcher, self.is_capturing)
        self.earlier_modules: frozenset[str] = frozenset()
        self.session_listeners: list[Callable[[Session], None]] = []
        self.starts = self.earlier_starts = 0
        self.default_config: object = None
        self._exit = ExitTracker()
        self.generators = RandomStateHooks(self.dispatcher)
        self._is_installed = self._has_job_begun = False
        #: Set within a Trial, which is one run however often its script calls `start`.
        self._sandbox: SandboxSpec | None = None
        self._handle: RunHandle | None = None
        #: The session of an enclosing run, until `start` claims it.
        self._enclosing: Session | None = None
        #: What the script read before its first `start`, which its later runs rest on too.
        self._shared_inputs: list[Input] = []
        #: How the script finished that session. Its hooks stay on until another run begins.
        self._enclosing_ended = Ended(exit_code=0)

    def enter(self, context: LaunchContext, *, is_worker: bool, is_booting: bool = False) -> None:
        """Begin recording within an attempt that another process owns."""
        with self.dispatcher.paused(), never_raising():
            if is_worker:
                context = context._replace(attempt=current_attempt(context.attempt))
            else:
                with never_raising():
                    context = resolve_attempt(context)
            session = Session(context, "helper" if is_worker else "process")
            self._enclosing = self._open(session, is_booting=is_booting)
            self._handle = RunHandle(self._enclosing, self.finish)
            if is_worker and not is_of_ray():  # Ray keeps its workers' lines apart.
                self._follow_worker_output(session)

    def current(self) -> RunHandle | None:
        """The run that was started last, else the enclosing one, else None."""
        if job := self.dispatcher.job:
            return RunHandle(job.session, _leave_to_the_job)
        if self._sandbox and self._sandbox.job:
            return self.inert()
        if self._handle is None and os.environ.get(LAUNCH) == OFF:
            self._handle = self.inert()
        elif self._handle is None:
            self._enter_late()
        return self._handle

    def start(self, options: Mapping[str, Any]) -> RunHandle:
        """Join the enclosing run, or begin a new one. Options that it does not know are ignored."""
        handle, session = self.current(), None
        if handle and (job := self.dispatcher.job):
            with self.dispatcher.paused(), never_raising():
                if job.session:
                    tags = tuple(options.get("tags", ()))
                    job.session.join(options.get("name"), tags, options.get("group"))
                    self._describe(job.session, options)
            return handle
        with self.dispatcher.paused(), never_raising():
            session = self._start(options)
        self._handle = RunHandle(session, self.finish)
        return self._handle

    def start_job(self, job: SweepJob | None) -> None:
        """Begin the run of a sweep's job. In the Trial of one, None says that it begins now.

        The script's next `start` joins that run.
        """
        with self.dispatcher.paused(), never_raising():
            enclosing = self.dispatcher.session
            if job is None and enclosing:
                self._has_job_begun = True
                split_output("began")
                self.generators.observe(enclosing, midway=True)
            elif job and (context := LaunchContext.from_variable(LAUNCH)):
                if self._enclosing:
                    self._share_inputs_of(self._enclosing)
                self._leave_current()
                self._enclosing = self._begin_job(job, context)
                self._handle = RunHandle(self._enclosing, self.finish)
                if self._enclosing:
                    note_recorded_job(context.attempt)
                    self._note_config(self._enclosing, None)

    def _begin_job(self, job: SweepJob, sweep: LaunchContext) -> Session | None:
        redactor = Redactor()
        redactor.invocation(job.command, os.environ)  # Its name is made of its arguments.
        return self._begin_run(
            job.name and redactor.text(job.name), job.tags, job.group, (job, sweep)
        )

    def refuse_joining(self) -> None:
        self._enclosing = None

    def follow_output(self) -> None:
        """Log what Python prints, where that does not reach the launcher, as in a kernel."""
        if session := self.dispatcher.session:
            session.output = session.output or OutputLog(session.writer)
            console.install(self._on_output)

    def inert(self) -> RunHandle:
        """A handle that records nothing."""
        return RunHandle(None, self.finish)

    def reporter(self, library: str) -> "Reporter":
        with self.dispatcher.paused(), standard_library_first():
            from .hooks.reporter import Reporter

        return Reporter(library, self.dispatcher, self.metrics)

    def finish_run(self, error: BaseException | None) -> None:
        if handle := self.current():
            handle.finish(error)

    def _enter_late(self) -> None:
        """For a process that the boot shim did not reach, though it belongs to a run."""
        is_worker = is_spawned()
        # Lightning's first rank starts the others as scripts, with these variables.
        is_sibling = {"LOCAL_RANK", "NODE_RANK"} <= os.environ.keys() and "RANK" not in os.environ
        context = LaunchContext.from_variable(PARENT) if is_worker or is_sibling else None
        if not self._is_installed and (context := context or LaunchContext.from_variable(LAUNCH)):
            self.enter(context, is_worker=is_worker)

    def _start(self, options: Mapping[str, Any]) -> Session | None:
        name, tags = options.get("name"), tuple(options.get("tags", ()))
        self.starts += 1
        replayed_start = self._sandbox.start_number if self._sandbox else 0
        if self.starts - self.earlier_starts < replayed_start:
            return None
        session, self._enclosing = self._enclosing, None
        if session is not None and not (session.role == "helper" and is_sweep_job(options)):
            session.join(name, tags, options.get("group"))
            if replayed_start > 0 and session.role == "process":
                split_output("began")
                self.generators.observe(session, midway=True)
                for listener in self.session_listeners:  # As when the recorded run began.
                    listener(session)
            self._share_inputs_of(session)
        else:
            self._leave_current()
            session = self._begin_run(name, tags, options.get("group"))
        if session is not None and session.role == "process":
            self._describe(session, options)
        return session

    def _describe(self, session: Session, options: Mapping[str, Any]) -> None:
        session.router.declare_inputs(options.get("inputs", ()))
        self._note_config(session, options.get("config"))

    def _share_inputs_of(self, session: Session) -> None:
        """What one job of a sweep has read is no input of the next."""
        if not session.is_owner:
            self._shared_inputs = [i for i in session.router.data.described if i.via == "read"]

    def _begin_run(
        self,
        name: str | None,
        tags: tuple[str, ...],
        group: str | None,
        within_sweep: tuple[SweepJob, LaunchContext] | None = None,
    ) -> Session | None:
        if os.environ.get(LAUNCH) == OFF or self._sandbox is not None:
            return None
        with standard_library_first():  # Under `samerun run`, few scripts come to need it.
            from .own_run import hash_in_background, new_session, watch_native_files

        session = new_session(name, tags, group, self.starts, within_sweep, self.earlier_starts)
        if session is None:
            return None
        watch_native_files(session, self.dispatcher)
        self._open(session)
        if within_sweep and (script := within_sweep[0].script):
            session.router.note_code(script)  # A worker gets a job as a pickle, and runs no file.
        hash_in_background(session, self.dispatcher)
        for shared in self._shared_inputs:
            session.writer.add(shared)
        self._follow_output_and_exit()
        os.environ[PARENT] = session.writer.context.dumps()
        return session

    def _note_config(self, session: Session, config: object) -> None:
        if config is not None:
            session.config.note(config, given=True)
        elif self.default_config is not None:
            session.config.note(self.default_config, given=False)
        elif session.is_owner and not session.enclosing:
            for namespace in arguments.parsed_earlier():
                arguments.note_parsed(session, namespace)

    def _open(self, session: Session, *, is_booting: bool = False) -> Session:
        session.record_setup()
        self.dispatcher.main_session = session
        if not self._is_installed:
            self._is_installed = True
            self._install_hooks(session)
        if session.rank_info:
            session.set_rank(session.rank_info)
            self._follow_output_and_exit(is_booting=is_booting)
        self.generators.observe(session, midway=session.is_owner)
        for listener in self.session_listeners:
            listener(session)
        return session

    def _install_hooks(self, session: Session) -> None:
        dispatcher = self.dispatcher
        self.earlier_modules = frozenset(sys.modules)
        dispatcher.install()
        dispatcher.observe(audit.HANDLERS)
        arguments.install(dispatcher)
        self.generators.install(session)  # First, since torch's hooks note the seed they find.
        integrations.install(self, session.router.integrations)
        if sandbox := session.writer.sandbox:
            with standard_library_first():  # No other process should pay for these imports.
                from .hooks.sandbox.install import install

            self._sandbox = sandbox
            install(sandbox, session, dispatcher)
        if not session.is_owner:
            console.ignore_fsync_errors_on_pipes()
        os.register_at_fork(after_in_child=self._after_fork)
        self._exit.install(self._at_os_exit)
        atexit.register(self._at_exit)

    def set_rank(self, session: Session, rank_info: RankInfo) -> None:
        was_helper = session.role == "helper"
        session.set_rank(rank_info)
        if session.is_owner and session.writer.context.job is None:
            join_late(session.writer.context.attempt, rank_info)
        self._follow_output_and_exit()
        if was_helper:
            self.generators.adopt(session)

    def _follow_output_and_exit(self, *, is_booting: bool = False) -> None:
        self._exit.follow_exit_code(is_booting=is_booting)
        console.install(self._on_output)
        self._finish_at_worker_exit()

    def _on_output(self, stream: int, text: str) -> None:
        if self.is_capturing():
            self.dispatcher.dispatch(Session.note_output, stream, text)

    def _follow_worker_output(self, session: Session) -> None:
        """A launcher gets the lines of a pool's workers mixed, and in an order of chance."""
        if shared_secrets_link():  # Or it could store a secret that only its parent knows for one.
            session.output = session.output or OutputLog(session.writer)
            console.install(self._on_worker_output)

    def _on_worker_output(self, stream: int, text: str) -> None:
        if not is_dataloader_worker():  # There are new ones in each epoch, and none trains.
            self._on_output(stream, text)

    def is_capturing(self) -> bool:
        """A Trial of a run that `start` began captures no more than that run could have."""
        if job := self.dispatcher.job:
            return job.session is not None
        if self._sandbox is None or not self._sandbox.start_number:
            return True
        if self._sandbox.start_number == JOB_START:
            return self._has_job_begun
        is_open = self._handle is not None and self._handle.is_open
        return is_open and self.starts - self.earlier_starts == self._sandbox.start_number

    def _leave_current(self) -> None:
        if self._handle is not None:
            self._handle.finish(None)
        if session := self.dispatcher.session:
            if session.is_open and session.role == "process":
                split_output("moved-on")
            session.close(self._enclosing_ended._replace(moved_on=True))

    def _finish_at_worker_exit(self) -> None:
        """A `multiprocessing` child leaves by `os._exit`, after its own finalizers only."""
        if (tools := sys.modules.get("multiprocessing.util")) and tools.process.parent_process():
            tools.Finalize(
                None,
                lambda: self._end(self.dispatcher.uncaught or ending_of(sys.exc_info()[1])),
                exitpriority=0,
            )

    def finish(self, session: Session, ended: Ended, *, is_exiting: bool = False) -> None:
        with self.dispatcher.paused(), never_raising():
            if ended.error:
                ended = ended._replace(error=session.writer.redactor.text(ended.error))
            if session.is_owner:
                os.environ.pop(PARENT, None)
                session.close(ended)
            else:
                self._enclosing_ended = ended
                replayed_start = self._sandbox.start_number if self._sandbox else 0
                # The end of a Python that the script has started is not that of the run.
                has_begun = replayed_start == JOB_START or (replayed_start and self.starts)
                if has_begun and session.role == "process":
                    session.run_closers()
                    split_output("moved-on")
                    if session.cells and not is_exiting:  # The cell's rest is no part of the run.
                        session.close(ended._replace(moved_on=True))

    def _after_fork(self) -> None:
        session, current = self.dispatcher.main_session, self.dispatcher.session
        if session is not None and session.is_open:
            with self.dispatcher.paused(), never_raising():
                session.continue_in_child()
                if current is not None and current is not session:
                    current.continue_in_child()
                self._enclosing = session
                self._follow_worker_output(current or session)

    def _at_exit(self) -> None:
        self._end(self.dispatcher.uncaught or self._exit.ending())

    def _at_os_exit(self) -> None:
        session = self.dispatcher.main_session
        if session and session.role == "process" and session.began.pid == os.getpid():
            self._end(Ended(exit_code=0))

    def _end(self, ended: Ended) -> None:
        session = self.dispatcher.main_session
        if session is not None and session.is_open:
            self.finish(session, ended, is_exiting=True)
            with self.dispatcher.paused(), never_raising():
                session.close(self._enclosing_ended)


def _leave_to_the_job(_session: Session, _ended: Ended) -> None:
    """A job's run ends with the job."""


RECORDER = Recorder()


def boot() -> None:
    """Called by the boot shim, before any of the program's code."""
    if context := LaunchContext.from_variable(LAUNCH):
        RECORDER.enter(context, is_worker=is_spawned() or is_of_ray(), is_booting=True)
        sys.__dict__["_samerun_interfaces"] = {1: RECORDER}
