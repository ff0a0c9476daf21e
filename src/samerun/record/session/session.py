"""One Python process's part in one attempt."""

import _thread
import itertools
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from ...model.cells import CELLS_MODULE
from ...model.events import (
    Began,
    Ended,
    Joined,
    LastStepReached,
    Printing,
    Role,
    UsedGpus,
    VariableSet,
)
from ...model.rank import RankInfo, rank_from_variables
from ...model.setup import JOB_START, Machine
from ...probes.process import liveness
from ...probes.process.cores import cpu_affinity
from ...probes.process.invocation import has_spawned, is_interactive, is_of_ray, is_spawned
from ...probes.process.job_identity import is_worker
from ...probes.process.variables import initial_variables
from ...probes.python.interpreter import launch_folder, main_script, this_python
from ...probes.python.ipython import running_shell
from ...probes.python.stdlib_imports import standard_library_first
from ...probes.system_files import file_behind
from ...redaction.redactor import Redactor
from ...store.files import read_whole
from ...store.journal import HEARTBEAT_INTERVAL_S
from ...store.store import run_folder_of
from ..core.channel import flush_streams, send
from ..core.event_writer import EventWriter, make_began
from ..core.launch_context import FILE_LOG, HASH_SEED, LAUNCH, LaunchContext, without_recorder
from ..core.patching import namespace_of
from ..core.shared_secrets import SharedSecrets, send_secret
from ..core.sweep import SweepJob
from ..files.router import FileRouter
from ..logs.metrics import MetricLog
from ..logs.output import OutputLog
from ..native import library
from . import console
from .config import SessionConfig
from .used_gpus import used_gpus

_INTERACTIVE = "Python's prompt has no command to replay, and what was typed is not recorded"
_MAX_VARIABLE_CHANGES = 1_000
#: Ticks of the kernel's clocks make a process seem this much older than it is, at most.
_AGE_ERROR_S = 0.05


class Session:
    """All that one process records in one attempt.

    A session with a `start_number` owns the attempt, and does what is otherwise a launcher's work.
    """

    def __init__(
        self,
        context: LaunchContext,
        role: Role,
        *,
        start_number: int = 0,
        job: SweepJob | None = None,
        enclosing: "Session | None" = None,
    ) -> None:
        #: The session that is to have what concerns the whole process, if not this one.
        self.enclosing = enclosing
        #: Whether other jobs of its sweep run at the same time, on other threads.
        self.is_concurrent = False
        #: What the hooks keep for as long as it writes to one journal, by a key of their own.
        self.states: dict[object, Any] = {}
        self.id = os.path.basename(run_folder_of(context.attempt))
        self.role, self.is_owner = role, start_number != 0
        self.is_open = True
        self.must_catch_up = role == "helper"
        self.fingerprint_every = context.fingerprint_every
        #: What is to be done before the files are closed.
        self.closers: list[Callable[[], None]] = [self.note_gpus]
        self.rank_info = None if role == "helper" else rank_from_variables(os.environ)
        shell = running_shell() if self.is_owner and not job else None
        self._command = job.command if job else () if is_interactive() else _command(role)
        if shell:
            self._command = sys.executable, "-m", CELLS_MODULE
        self._variable_changes = 0
        #: All libraries number their optimizers from this, for their fingerprints.
        self.optimizer_numbers = itertools.count()
        #: In a notebook's kernel, the code of the cells that have run.
        self.cells: list[str] = []
        self.printed_characters = 0

        self._launched_in = job.cwd if job else None
        if self.is_owner and self._command and not (job or enclosing or shell):
            self._launched_in = launch_folder()
        self._scrape = context.scrape if job else ()
        self._cwd = self._launched_in or (shell.starting_dir if shell else os.getcwd())
        self.process_started = time.time() - (liveness.age_s(os.getpid()) or 0) + _AGE_ERROR_S
        if enclosing:
            redactor = enclosing.writer.redactor
        else:
            redactor = Redactor(send_secret, SharedSecrets().if_changed)
        self.began = self._first_event(redactor, start_number)
        #: When a worker began, and its age when it last noted that it prints.
        self._worker_began, self._printing_age_s = self.began.time, 0.0
        self.writer: EventWriter = EventWriter(context, self.began, redactor)
        self.writer.sees_native_files = bool(os.environ.get(FILE_LOG)) and library.is_loaded()
        self.router = FileRouter(self.writer)
        self.config: SessionConfig = SessionConfig(
            self.writer, self._own_code, enclosing.config if enclosing else None
        )
        self.metrics = MetricLog(self.writer)
        self.output = OutputLog(self.writer) if self.is_owner else None

    def _first_event(self, redactor: Redactor, start_number: int = 0) -> Began:
        # An owner starts in mid-process, when the program may have set variables already.
        initial = initial_variables() if self.is_owner else None
        variables = without_recorder(initial or os.environ)
        if HASH_SEED in os.environ and not sys.flags.ignore_environment:
            variables.setdefault("PYTHONHASHSEED", os.environ[HASH_SEED])  # The script sees none.
        self.command, stored = redactor.invocation(self._command, variables)
        self._variables: dict[str, str | None] = {**stored}
        first = make_began(self.role, owner=self.is_owner, cwd=self._cwd, start_number=start_number)
        if self.role == "helper":
            return first
        launch = LaunchContext.from_variable(LAUNCH)
        return first._replace(
            command=self.command,
            worker=is_worker() and start_number != JOB_START,
            scrape=self._scrape,
            variables=stored,
            drew_hash_seed=launch is not None and launch.drew_hash_seed,
            stdin=file_behind(0) if self.is_owner else None,
            fingerprint_every=self.fingerprint_every,
        )

    def become_a_program(self) -> None:
        """Give a worker a record of its own, for what it does from now on."""
        self.role, self.must_catch_up, self._command = "process", False, _command("process")
        self.writer.begin(self._first_event(self.writer.redactor))
        self.router, self.output, self.states = FileRouter(self.writer), None, {}
        self.metrics.restart()
        self.record_setup()

    def set_rank(self, rank_info: RankInfo) -> None:
        """Go on as a rank. A worker that turns out to be one gets a record of its own."""
        if self.role == "helper":
            self.become_a_program()
        self.rank_info = rank_info
        self.writer.add(rank_info)
        # Its lines are mixed with those of the other ranks by the time that a launcher sees them.
        self.output = self.output or OutputLog(self.writer)

    def record_setup(self) -> None:
        writer, router = self.writer, self.router
        if self.is_owner:
            from .attempt import record_start  # Only an owner pays for this module.

            record_start(writer, router, self.process_started if self._launched_in else None)
            _thread.start_new_thread(self._heartbeat_loop, ())
            now = without_recorder(os.environ)
            if HASH_SEED in os.environ and "PYTHONHASHSEED" in self._variables:
                now.setdefault("PYTHONHASHSEED", os.environ[HASH_SEED])
            for name in {**self._variables, **now}:
                self.note_variable(name, now.get(name))
            if not self._command:
                writer.add_gap("recorder", "the command", _INTERACTIVE)
        elif self.role == "process" and writer.context.pid_space == liveness.pid_space():
            # The rest is as the launcher found it.
            writer.add(Machine(cpu_affinity=cpu_affinity()))
        elif self.role == "process":
            with standard_library_first():
                from .attempt import record_machine
            record_machine(writer, is_shared=True)
        if self.role == "process" and not self.is_owner:
            send("entered", str(os.getpid()))
            if os.environ.get(FILE_LOG) and not writer.sees_native_files:
                why = "LD_PRELOAD did not reach it, as on another host or in a container"
                writer.add_gap("unseen-input", "files read by a process's native code", why)
        with writer.gap_on_error("package", "packages"):
            router.add_interpreter(this_python(), record=self.role == "process")
        with writer.gap_on_error("source", "imported modules"):
            self.catch_up()
            if self.is_owner:
                router.note_replaced_packages(self.process_started)
            self._note_loaded_modules()
        if self.role == "process":
            with writer.gap_on_error("input", "paths in arguments"):
                router.note_redirections()
                router.note_arguments(self._command, self._cwd, os.environ)

    def catch_up(self) -> None:
        """Let a new worker learn, once, what the attempt has recorded already."""
        if self.must_catch_up:
            self.must_catch_up = False
            self.router.catch_up()

    def _note_loaded_modules(self) -> None:
        standard = os.path.dirname(os.__file__)
        for name, module in list(sys.modules.items()):
            path = namespace_of(module).get("__file__")
            if not isinstance(path, str) or name.startswith(("_samerun", "samerun.")):
                continue
            if name.partition(".")[0] not in sys.stdlib_module_names or standard not in path:
                self.router.note_earlier_import(os.path.abspath(path), self.process_started)

    def _heartbeat_loop(self) -> None:
        """The body of a thread that `threading` does not know of, so nothing waits for it."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            time.sleep(HEARTBEAT_INTERVAL_S)
            if not self.is_open:
                return
            self.beat()

    def beat(self) -> None:
        self.writer.journal.beat()
        self.metrics.file.flush()

    def join(self, name: str | None, tags: tuple[str, ...], group: str | None) -> None:
        self.writer.add(Joined(name, tags, group))

    def _own_code(self) -> list[str] | None:
        """The cells that have run, or else the script, unless that belongs to a package."""
        if self.role != "process":
            return None
        if self.cells or (path := main_script()) is None:
            return self.cells
        is_own = self.router.kind_of(os.path.realpath(path)) == "source"
        return [read_whole(path).decode("utf-8-sig", "replace")] if is_own else []

    def note_variable(self, name: str, value: str | None) -> None:
        stored = None if value is None else self.writer.redactor.setting(name, value)
        is_unchanged = self._variables.get(name) == stored
        if is_unchanged or self.role == "helper" or name.startswith("SAMERUN_"):
            return
        self._variables[name] = stored
        self._variable_changes += 1
        if self._variable_changes <= _MAX_VARIABLE_CHANGES:
            self.writer.add(VariableSet(name, stored))
        else:
            self.writer.add_gap(
                "variable", "variables", f"only {_MAX_VARIABLE_CHANGES:,} changes are kept"
            )

    def variables(self) -> dict[str, str]:
        """The environment variables as they are now, without their secrets."""
        return self.writer.redactor.variables(without_recorder(os.environ))

    def note_gpus(self) -> None:
        with self.writer.gap_on_error("machine", "the GPUs that were used", loud=False):
            if (gpus := used_gpus()) is not None:
                self.writer.add(UsedGpus(gpus))

    def note_output(self, stream: int, text: str) -> None:
        if self.output:
            self.printed_characters += len(text)
            self.output.feed(stream, text.encode("utf-8", "replace"))
            if self.role == "helper":
                self._note_printing()

    def _note_printing(self) -> None:
        """A pool's worker is killed, and so cannot tell at its end how long it has worked."""
        if (age_s := time.time() - self._worker_began) > 2 * self._printing_age_s:
            self._printing_age_s = age_s
            self.writer.add(Printing(age_s))

    def continue_in_child(self) -> None:
        """Go on in a forked child as a helper, with files of its own."""
        self.role, self.is_owner, self.must_catch_up = "helper", False, True
        self.closers, self.rank_info, self.optimizer_numbers = [], None, itertools.count()
        self.states = {}
        began = make_began("helper")
        self._worker_began, self._printing_age_s = began.time, 0.0
        self.writer.begin(began)
        self.metrics.restart()
        if self.output:
            self.output = OutputLog(self.writer)

    def run_closers(self) -> None:
        self.config.note_script_settings(is_ending=True)
        while self.closers:
            self.closers.pop()()

    def stop_after(self, step: int) -> NoReturn:
        """For a Trial that has come far enough: write all out, and wait to be killed.

        An exit would run the script's clean-up, and let a shell go on to its next command.
        """
        self.run_closers()
        flush_streams()
        self.metrics.file.close()
        if self.output:
            self.output.close(is_complete=False)
        world_size = self.rank_info.world_size if self.rank_info else None
        self.writer.add(LastStepReached(step, world_size or 1))
        while True:
            time.sleep(HEARTBEAT_INTERVAL_S)

    def close(self, ended: Ended) -> None:
        if not self.is_open:
            return
        self.run_closers()
        self.is_open = False
        if self.is_owner and not self.enclosing and has_spawned():
            why = "each is unwatched until it calls samerun; `samerun run` watches them all"
            self.writer.add_gap("unseen-input", "files and output of spawned workers", why)
        if self.is_owner and console.was_replaced():
            why = "the program replaced a standard stream after `start`; `samerun run` sees it all"
            self.writer.add_gap("output", "some of the output", why)
        self.writer.note_losses("rows of metrics", self.metrics.file.close())
        if self.output:
            unwritten = self.output.close(is_complete=ended.is_complete)
            self.writer.note_losses("lines of output", unwritten)
        if self.is_owner:
            self._end_attempt(ended)
        elif self.role == "process":
            self.writer.add(ended)

    def _end_attempt(self, ended: Ended) -> None:
        from .attempt import end_attempt

        end_attempt(self.writer, self.router, ended)


def _command(role: Role) -> tuple[str, ...]:
    """The process's command. A rank that `multiprocessing` spawned is given its script's."""
    if is_of_ray():  # Its arguments are ports and ids of the moment.
        return sys.executable, *sys.argv[:1]
    return (
        (sys.executable, *sys.argv) if role == "process" and is_spawned() else tuple(sys.orig_argv)
    )
