"""One Python process's part in one attempt."""

import _thread
import functools
import os
import signal
import sys
import time
from collections.abc import Callable

from ...model.events import Began, Config, Ended, Joined, Role, VariableSet
from ...model.rank import RankInfo, rank_from_variables
from ...model.setup import Machine
from ...probes.host.machine import cpu_affinity
from ...probes.process import liveness
from ...probes.process.job_identity import is_worker
from ...probes.process.variables import initial_variables
from ...probes.python.interpreter import launch_folder, this_python
from ...probes.system_files import file_behind
from ...redaction.redactor import Redactor
from ...store.journal import HEARTBEAT_INTERVAL_S
from ...store.store import run_folder_of
from ..core.channel import send
from ..core.event_writer import EventWriter, make_began
from ..core.launch_context import LAUNCH, LaunchContext, without_recorder
from ..core.patching import namespace_of
from ..files.router import Observer
from ..logs.config import ConfigReader
from ..logs.metrics import MetricLog
from ..logs.output import OutputLog
from . import console
from .attempt import end_attempt, note_losses, record_machine, record_start

_INTERACTIVE = "a notebook or prompt has no command to replay, and its cells are not recorded"
_MAX_VARIABLE_CHANGES = 1_000
#: Ticks of the kernel's clocks make a process seem this much older than it is, at most.
_AGE_ERROR_S = 0.05


class Session:
    """One with a `start_number` owns the attempt, and does what is otherwise a launcher's work."""

    def __init__(self, handover: LaunchContext, role: Role, *, start_number: int = 0) -> None:
        owner = bool(start_number)
        self.id = os.path.basename(run_folder_of(handover.attempt))
        self.role, self.owner = role, owner
        self.is_open = True
        self.must_catch_up = role == "helper"
        self.fingerprint_every = handover.fingerprint_every
        #: What is to be done before the files are closed.
        self.closers: list[Callable[[], None]] = []
        self.placed = None if role == "helper" else rank_from_variables(os.environ)
        self._command = () if _is_interactive() else _command(role)
        self._variable_changes = 0

        self._launched_in = launch_folder() if owner and self._command else None
        self._cwd = self._launched_in or os.getcwd()
        self._born = time.time() - (liveness.age_s(os.getpid()) or 0) + _AGE_ERROR_S
        redactor = Redactor(on_secret=functools.partial(send, "secret"))
        self.scribe = EventWriter(handover, self._began(redactor, start_number), redactor)
        self.observer = Observer(self.scribe)
        self.metrics = MetricLog(self.scribe)
        self.output = OutputLog(self.scribe) if owner else None

    def _began(self, redactor: Redactor, start_number: int = 0) -> Began:
        # An owner starts in mid-process, when the program may have set variables already.
        variables = without_recorder((self.owner and initial_variables()) or os.environ)
        self.command, stored = redactor.invocation(self._command, variables)
        self._variables: dict[str, str | None] = {**stored}
        first = make_began(self.role, owner=self.owner, cwd=self._cwd, start_number=start_number)
        if self.role == "helper":
            return first
        launch = LaunchContext.from_variable(LAUNCH)
        return first._replace(
            command=self.command,
            worker=is_worker(),
            variables=stored,
            drew_hash_seed=launch is not None and launch.drew_hash_seed,
            stdin=file_behind(0) if self.owner else None,
            fingerprint_every=self.fingerprint_every,
        )

    def take_place(self, placed: RankInfo) -> None:
        """Go on as a rank. A worker that turns out to be one gets a record of its own."""
        if self.role == "helper":
            self.role, self.must_catch_up, self._command = "process", False, _command("process")
            self.scribe.begin(self._began(self.scribe.redactor))
            self.observer, self.output = Observer(self.scribe), None
            self.metrics.restart()
            self.record_setup()
        self.placed = placed
        self.scribe.add(placed)
        # Its lines are mixed with those of the other ranks by the time that a launcher sees them.
        self.output = self.output or OutputLog(self.scribe)

    def record_setup(self) -> None:
        scribe, observer = self.scribe, self.observer
        if self.owner:
            record_start(scribe, observer, self._born if self._launched_in else None)
            _thread.start_new_thread(self._keep_beating, ())
            now = without_recorder(os.environ)
            for name in {**self._variables, **now}:
                self.variable_set(name, now.get(name))
            if not self._command:
                scribe.gap("recorder", "the command", _INTERACTIVE)
        elif self.role == "process" and scribe.handover.pid_space == liveness.pid_space():
            # The rest is as the launcher found it.
            scribe.add(Machine(cpu_affinity=cpu_affinity()))
        elif self.role == "process":
            record_machine(scribe, is_shared=True)
        if self.role == "process" and not self.owner:
            send("entered", str(os.getpid()))
        with scribe.guarding("package", "packages"):
            observer.interpreter(this_python(), record=self.role == "process")
        with scribe.guarding("source", "imported modules"):
            self.catch_up()
            self._note_loaded_modules()
        if self.role == "process":
            with scribe.guarding("input", "paths in arguments"):
                observer.redirected()
                observer.arguments(self._command, self._cwd, os.environ)

    def catch_up(self) -> None:
        if self.must_catch_up:
            self.must_catch_up = False
            self.observer.catch_up()

    def _note_loaded_modules(self) -> None:
        standard = os.path.dirname(os.__file__)
        for name, module in list(sys.modules.items()):
            path = namespace_of(module).get("__file__")
            if not isinstance(path, str) or name.startswith(("_samerun", "samerun.")):
                continue
            if name.partition(".")[0] not in sys.stdlib_module_names or standard not in path:
                self.observer.loaded(os.path.abspath(path), self._born)

    def _keep_beating(self) -> None:
        """The body of a thread that `threading` does not know of, so nothing waits for it."""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            time.sleep(HEARTBEAT_INTERVAL_S)
            if not self.is_open:
                return
            self.scribe.journal.beat()
            self.metrics.writer.flush()

    def join(self, name: str | None, tags: tuple[str, ...]) -> None:
        self.scribe.add(Joined(name, tags))

    def config(self, config: object, *, given: bool) -> None:
        with self.scribe.guarding("config", "the config"):
            reader = ConfigReader(self.scribe.redactor)
            self.scribe.add(Config(reader.read(config), given))
            if reader.was_cut:
                self.scribe.gap(
                    "config", "the config", "parts that are too large or too deep read <cut>"
                )

    def variable_set(self, name: str, value: str | None) -> None:
        stored = None if value is None else self.scribe.redactor.setting(name, value)
        is_unchanged = self._variables.get(name) == stored
        if is_unchanged or self.role == "helper" or name.startswith("SAMERUN_"):
            return
        self._variables[name] = stored
        self._variable_changes += 1
        if self._variable_changes <= _MAX_VARIABLE_CHANGES:
            self.scribe.add(VariableSet(name, stored))
        else:
            self.scribe.gap(
                "variable", "variables", f"only {_MAX_VARIABLE_CHANGES:,} changes are kept"
            )

    def variables(self) -> dict[str, str]:
        """As they are now, without their secrets."""
        return self.scribe.redactor.variables(without_recorder(os.environ))

    def printed(self, stream: int, text: str) -> None:
        if self.output:
            self.output.feed(stream, text.encode("utf-8", "replace"))

    def forked(self) -> None:
        """Go on in a forked child as a helper, with files of its own."""
        self.role, self.owner, self.must_catch_up = "helper", False, True
        self.closers, self.placed = [], None
        self.scribe.begin(make_began("helper"))
        self.metrics.restart()
        self.output = self.output and OutputLog(self.scribe)

    def wind_up(self) -> None:
        while self.closers:
            self.closers.pop()()

    def close(self, ended: Ended) -> None:
        if not self.is_open:
            return
        self.wind_up()
        self.is_open = False
        if self.owner and _has_spawned():
            why = "each is unwatched until it calls samerun; `samerun run` watches them all"
            self.scribe.gap("unseen-input", "files and output of spawned workers", why)
        if self.owner and console.was_replaced():
            why = "the program replaced a standard stream after `start`; `samerun run` sees it all"
            self.scribe.gap("output", "some of the output", why)
        note_losses(self.scribe, "rows of metrics", self.metrics.writer.close())
        if self.output:
            note_losses(self.scribe, "lines of output", self.output.close())
        if self.owner:
            end_attempt(self.scribe, self.observer, ended)
        elif self.role == "process":
            self.scribe.add(ended)


def _command(role: Role) -> tuple[str, ...]:
    """A spawned worker's own says nothing, so it is given that of the script that it is part of."""
    return (
        (sys.executable, *sys.argv) if role == "process" and is_spawned() else tuple(sys.orig_argv)
    )


def is_spawned() -> bool:
    """Whether `multiprocessing` spawned this process, as a worker or as a server of its own."""
    return any(argument.startswith("from multiprocessing.") for argument in sys.orig_argv[1:])


def _has_spawned() -> bool:
    starters = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
    return any(name in sys.modules for name in starters)


def _is_interactive() -> bool:
    """A prompt or a notebook. IPython's shells set `sys.ps1` too."""
    return hasattr(sys, "ps1") or "ipykernel_launcher" in sys.orig_argv
