"""`samerun run`: starts a command with the recorder in its variables, and sees it to its end."""

import contextlib
import errno
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping
from typing import NoReturn

from ...model.errors import SamerunError, reason
from ...model.events import Ended, Joined, SandboxInfo
from ...model.named_tuple import NamedTuple
from ...model.paths import is_python
from ...probes.process.variables import inherited_variables
from ...probes.python.interpreter import find_program
from ...probes.system_files import file_behind
from ...redaction.redactor import Redactor
from ...store import rendezvous
from ...store.journal import HEARTBEAT_INTERVAL_S
from ...store.store import run_folder_of
from ..core.channel import warn
from ..core.event_writer import EventWriter, make_began
from ..core.launch_context import (
    CHANNEL,
    LAUNCH,
    OFF,
    LaunchContext,
    with_preloaded_recorder,
    with_recorder,
    without_recorder,
)
from ..core.sweep import has_recorded_jobs
from ..files.router import FileRouter
from ..files.shell_scripts import with_arguments
from ..files.whole_hashes import BackgroundHasher
from ..logs.output import OutputLog
from ..native import library
from ..native.log import FileLog
from ..native.watcher import NativeWatcher, new_log, note_unwatched, remove_log
from ..session.attempt import create_attempt, end_attempt, record_start
from .fallback import FallbackRecorder
from .receiver import ChannelReceiver
from .signals import SignalForwarder
from .stream_relay import RelayedStream, let_output_gather, open_streams

_SUBMITTERS = ("sbatch", "qsub", "bsub", "condor_submit")
_TOO_OLD = "the recorder could not be loaded; it needs Python 3.10 or newer"
#: How long output may trickle in after the command has ended.
_DRAIN_S = 0.5


class LaunchOptions(NamedTuple):
    command: tuple[str, ...]
    name: str | None = None
    tags: tuple[str, ...] = ()
    group: str | None = None
    inputs: tuple[str, ...] = ()
    scrape: tuple[str, ...] = ()
    #: The folder of a run to add an attempt to.
    resume: str | None = None
    fingerprint_every: int | None = None
    #: For a Trial: that it is one, the path by which it opened its standard input, and from which
    #: `samerun.start` on its output counts.
    sandbox: SandboxInfo | None = None
    stdin: str | None = None
    start_number: int = 0


class LaunchOutcome(NamedTuple):
    #: The run's.
    folder: str
    #: As `Popen` gives it: negative for a signal.
    returncode: int
    #: If the command only launched a sweep, the group of its jobs' runs. It then has no run itself.
    sweep: str | None = None
    #: If the script ran jobs that have runs of their own, their group.
    jobs: str | None = None


def launch(options: LaunchOptions) -> LaunchOutcome:
    """Run and record a command. Without a store to write to, the command replaces this process."""
    variables = without_recorder(inherited_variables())
    program = find_command(options.command[0], variables)
    os.environ.pop(CHANNEL, None)  # That of an enclosing `samerun run`.
    context = create_attempt(
        options.name, options.tags, options.command, group=options.group, run=options.resume
    )
    if context is None:
        _exec_unrecorded(program, options.command, {**variables, LAUNCH: OFF})
    if options.fingerprint_every is not None:
        context = context._replace(fingerprint_every=options.fingerprint_every)
    return Launcher(options, program, variables, context._replace(scrape=options.scrape)).run()


def find_command(name: str, variables: Mapping[str, str]) -> str:
    if program := find_program(name, variables.get("PATH", os.defpath), ""):
        return program if "/" in program else f"./{program}"
    shown = Redactor().command([name])[0]
    if os.path.isfile(name):
        hint = f"use `python {shown}`" if name.endswith(".py") else f"try `chmod +x` and ./{shown}"
        raise SamerunError(f"{shown} is a file, but not a command that can be run; {hint}")
    if "=" in name or " " in name:
        hint = "samerun starts no shell, so set variables before `samerun`, or use `sh -c '…'`"
        raise SamerunError(f"command not found: {shown}; {hint}")
    raise SamerunError(f"command not found: {shown}")


def _exec_unrecorded(
    program: str, command: tuple[str, ...], variables: Mapping[str, str]
) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execve(program, command, variables)
    except OSError as error:
        os.execve("/bin/sh", _as_shell_script(program, command, error), variables)


def _as_shell_script(program: str, command: tuple[str, ...], error: OSError) -> list[str]:
    """Shells run a file that has no `#!` line as a script of their own."""
    if error.errno != errno.ENOEXEC:
        hint = "; check its #! line and its line endings" if error.errno == errno.ENOENT else ""
        raise SamerunError(f"{program} cannot be run: {error.strerror}{hint}")
    return ["/bin/sh", program, *command[1:]]


class Launcher:
    """Owns the attempt: records its start, relays the command's output, and records its end."""

    def __init__(
        self,
        options: LaunchOptions,
        program: str,
        variables: dict[str, str],
        context: LaunchContext,
    ) -> None:
        self._options, self._program, self._variables = options, program, variables
        if variables.get("PYTHONHASHSEED", "random") in ("", "random"):
            # As random as Python's own choice, but one that can be made again.
            variables["PYTHONHASHSEED"] = str(int.from_bytes(os.urandom(4), "big") or 1)
            context = context._replace(drew_hash_seed=True)
        #: As the command is told it. A restart or a merge takes the launcher to another attempt.
        self._context = context
        self._receiver: ChannelReceiver | None = None
        self._sweep: str | None = None
        self._jobs: str | None = None
        self._is_logging = not options.start_number
        self._begin(context, Redactor())
        self._watcher: NativeWatcher | None = None
        self._file_log: FileLog | None = None
        try:
            self._library = library.find_library()
            library.check_preloading(self._library)
            self._file_log = new_log(self._writer)
        except (SamerunError, OSError, subprocess.SubprocessError) as error:
            self._why_unwatched = reason(error)

    def _begin(self, context: LaunchContext, redactor: Redactor) -> None:
        options, variables = self._options, self._variables
        command, stored = redactor.invocation(options.command, variables)
        first = make_began(
            "launcher",
            owner=True,
            command=command,
            cwd=os.getcwd(),
            variables=stored,
            drew_hash_seed=context.drew_hash_seed,
            scrape=options.scrape,
            stdin=options.stdin or file_behind(0),
            start_number=options.start_number,
        )
        self._writer = EventWriter(context, first, redactor)
        # Before any thread: with one, Linux pauses for 20 ms as the table of descriptors grows.
        self._writer.journal.open()
        if options.sandbox:
            self._writer.add(options.sandbox)
        self._router = FileRouter(self._writer)
        self._background = BackgroundHasher(self._writer, self._router.data.hasher)
        self._log = OutputLog(self._writer)
        self._fallback = FallbackRecorder(self._writer, options.command, variables)

    def run(self) -> LaunchOutcome:
        command = self._options.command
        self._record_setup()
        with self._writer.gap_on_error("recorder", "secrets that the command sets itself"):
            self._receiver = ChannelReceiver()
            self._receiver.secrets.add(self._writer.redactor.known)
        try:
            pid, returncode, was_signalled = self._supervise()
        except SamerunError as error:
            self._end(Ended(exit_code=126, error=str(error)))
            raise
        finally:
            if self._receiver:
                self._receiver.close()
        self._follow_restart()
        if os.path.basename(command[0]) not in _SUBMITTERS:
            with self._writer.gap_on_error("package", "Python and its packages"):
                self._fallback.finish(pid)
        ended = Ended(signal=-returncode) if returncode < 0 else Ended(exit_code=returncode)
        self._end(ended._replace(interrupted=was_signalled))
        run = run_folder_of(rendezvous.current_attempt(self._context.attempt))
        rendezvous.forget_merged(self._context.attempt)
        if self._sweep and not self._options.resume and has_recorded_jobs(self._context.attempt):
            from ...store.cleaning import remove

            with contextlib.suppress(OSError):
                remove(run)
                return LaunchOutcome(run, returncode, self._sweep)
        return LaunchOutcome(run, returncode, jobs=self._jobs)

    def _end(self, ended: Ended) -> None:
        if self._watcher:
            self._watcher.close()
        if self._file_log and not ended.restarted:
            remove_log(self._file_log)
        self._background.close()
        self._writer.note_losses("lines of output", self._log.close(is_complete=ended.is_complete))
        end_attempt(self._writer, self._router, ended)

    def _follow_restart(self) -> None:
        latest, writer = rendezvous.current_attempt(self._context.attempt), self._writer
        if latest != os.path.realpath(writer.context.attempt):
            self._end(Ended(restarted=True))
            self._begin(
                self._context._replace(attempt=latest, started=time.time()), writer.redactor
            )
            self._record_setup()

    def _merge(self, into: str) -> None:
        own = self._context.attempt
        if rendezvous.current_attempt(own) == own != into:
            rendezvous.merge(own, into)
            self._writer.add(Joined(self._options.name, self._options.tags, self._options.group))

    def _record_setup(self) -> None:
        writer, command = self._writer, self._options.command
        writer.sees_native_files = self._file_log is not None
        record_start(writer, self._router)
        self._router.declare_inputs(self._options.inputs)
        with writer.gap_on_error("input", "paths in arguments"):
            if "/" in command[0] and _is_users_script(self._program):
                variables = with_arguments(self._variables, command[1:])
                self._router.note_script(os.path.abspath(self._program), os.getcwd(), variables)
            self._router.note_arguments(command, os.getcwd(), self._variables)
        if (submitter := os.path.basename(command[0])) in _SUBMITTERS:
            why = f"{submitter} only submits it; put `samerun run --` inside the job's script"
            writer.add_gap("recorder", "the job is not recorded", why, loud=True)
        if self._file_log:
            self._watcher = NativeWatcher(self._file_log, writer)
        else:
            note_unwatched(writer, self._why_unwatched)

    def _supervise(self) -> tuple[int, int, bool]:
        streams = open_streams()
        distinct = set(streams.values())
        wakeup, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGWINCH, lambda *_: _resize(distinct))
        forwarder = SignalForwarder()
        child = self._spawn(streams)
        forwarder.forward_to(child)
        for stream in distinct:
            os.close(stream.write_end)

        pause_s, due = 0.4, time.monotonic() + 0.4
        while child.poll() is None:
            let_output_gather(distinct, [wakeup, *self._channel])
            if wakeup in self._relay(distinct, [wakeup], due - time.monotonic()):
                os.read(wakeup, 4096)
            if time.monotonic() >= due:
                self._poll()
                pause_s = min(1.5 * pause_s, HEARTBEAT_INTERVAL_S)
                due = time.monotonic() + pause_s
        forwarder.stop()
        self._drain(distinct)
        return child.pid, child.returncode, forwarder.was_signalled

    def _spawn(self, streams: dict[int, RelayedStream]) -> "subprocess.Popen[bytes]":
        context, channel = self._writer.context, self._receiver.path if self._receiver else ""
        if self._file_log:
            variables = with_preloaded_recorder(
                self._variables, context, channel, self._library, self._file_log.folder
            )
        else:
            variables = with_recorder(self._variables, context, channel)
        stdout, stderr = (streams[n].write_end if n in streams else None for n in (1, 2))

        def spawn(command: list[str], program: str) -> "subprocess.Popen[bytes]":
            return subprocess.Popen(
                command,
                executable=program,
                env=variables,
                stdout=stdout,
                stderr=stderr,
                close_fds=False,
            )

        try:
            return spawn(list(self._options.command), self._program)
        except OSError as error:
            return spawn(_as_shell_script(self._program, self._options.command, error), "/bin/sh")

    def _relay(self, streams: set[RelayedStream], also: list[int], wait_s: float) -> list[int]:
        """Wait for output or for one of `also`, pass on what came, and return what was ready."""
        read_ends = {stream.read_end: stream for stream in streams if stream.is_open}
        watched = [*read_ends, *self._channel, *also]
        ready: list[int] = select.select(watched, [], [], max(wait_s, 0))[0]
        chunks = [
            (stream, stream.read()) for read_end, stream in read_ends.items() if read_end in ready
        ]
        with self._writer.gap_on_error("output", "output"):
            was_logging = self._is_logging
            self._handle_messages()  # After reading: a secret is sent before it is printed.
            if was_logging or self._is_logging:
                for stream, chunk in chunks:
                    self._log.feed(stream.target, chunk)
        for stream, chunk in chunks:
            stream.forward(chunk)
        return ready

    @property
    def _channel(self) -> list[int]:
        return [self._receiver.descriptor] if self._receiver else []

    def _handle_messages(self) -> None:
        for kind, text in self._receiver.messages() if self._receiver else ():
            if kind == "secret":
                self._writer.redactor.learn(text)
            elif kind == "warning":
                warn(text)
            elif kind == "entered":
                self._fallback.entered.add(int(text))
            elif kind in ("began", "moved-on"):
                self._is_logging = kind == "began"
            elif kind == "restarted":
                self._follow_restart()
            elif kind == "merge":
                self._merge(text)
            elif kind == "sweep":  # Unless its arguments are the command's, a script does more.
                group, _, last_argument = text.rpartition("\n")
                self._sweep = group if last_argument == self._options.command[-1] else None
            elif kind == "jobs":
                self._jobs = text
            elif kind == "python":
                pid, _, executable = text.partition(" ")
                self._fallback.record(int(pid), executable, _TOO_OLD)

    def _poll(self) -> None:
        self._follow_restart()
        self._writer.journal.beat()
        self._log.flush()
        with self._writer.gap_on_error("recorder", "processes that the recorder could not enter"):
            self._fallback.scan()

    def _drain(self, streams: set[RelayedStream]) -> None:
        self._relay(streams, [], 0)
        left_s = _DRAIN_S
        while left_s > 0 and any(stream.is_open for stream in streams):
            began_waiting = time.monotonic()
            self._relay(streams, [], left_s)
            # A slow reader of our output must not use up the time for what is in the pipe.
            left_s -= min(time.monotonic() - began_waiting, _DRAIN_S / 4)
        for stream in streams:
            stream.detach()


def _resize(streams: set[RelayedStream]) -> None:
    resized = [stream for stream in streams if stream.match_size()]
    if resized:
        os.killpg(0, signal.SIGWINCH)  # The command may have asked for the size before it changed.


def _is_users_script(program: str) -> bool:
    """A script, and not an entry point or a shim that an installer put into some `bin` folder."""
    if is_python(program) or os.path.exists(os.path.join(os.path.dirname(program), "python")):
        return False
    with open(program, "rb") as file:
        return b"\0" not in file.read(1024)
