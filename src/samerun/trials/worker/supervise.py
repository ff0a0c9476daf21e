"""Runs the command of a sandbox, and sees that nothing of it outlives the caller."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

from ...model.codec import dumps, encode
from ...model.errors import BuildError
from ...model.events import LastStepReached, SandboxInfo
from ...model.named_tuple import NamedTuple
from ...probes.host.gpu import load_nvidia_modules
from ...record.core.launch_context import LaunchContext, without_recorder
from ...redaction.redactor import Redactor
from ...store.cache.index import cache_folder
from ...store.files import write_atomically
from ...store.journal import read_journals
from ...store.store import run_folder_of
from ...text.ansi import drop_redraws, strip_control_codes
from ..executors.base import python_calling
from ..forking import in_place_of_command
from ..sandbox.build import Sandbox
from ..sandbox.isolation import landlock
from ..sandbox.isolation.compile_cache import link_default_folder
from .cores import claimed_cores
from .launcher import NOT_STARTED, LaunchRequest
from .launcher import main as launcher_main

_SPEC_FILE = "sandbox.json"
_TAIL_BYTES = 16 * 1024
#: Reading a growing record takes ever longer, so each pause is ten times as long as the last read.
MIN_PAUSE_S, POLL_BACKOFF = 0.1, 10
#: Time for the launcher to finish its record, once its command has been ended.
_CLOSING_S = 60
#: Not every rank need step an optimizer, so the others are waited for only this long.
_OTHER_RANKS_S = 10


class EndedCommand(NamedTuple):
    #: The new run's folder.
    folder: str
    #: The end of all that it printed.
    tail: str
    duration_s: float
    is_timed_out: bool
    #: It ended by itself, with the exit code 0.
    has_succeeded: bool


def run(sandbox: Sandbox, attempt: str, should_stop: Callable[[str], bool]) -> EndedCommand:
    """Records into the folder `attempt`. `should_stop` is given its run's from time to time."""
    trial, started, is_timed_out = sandbox.trial, time.monotonic(), False
    folder, console = run_folder_of(attempt), sandbox.own_path("console.log")
    time_limit_s = trial.resources.time_limit_s or math.inf
    load_nvidia_modules()
    write_atomically(sandbox.own_path(_SPEC_FILE), dumps(encode(sandbox.spec)))
    with (
        _short_temporary_folder(sandbox.own_path("tmp")) as temporary,
        claimed_cores(trial.setup.machine.cpu_affinity) as cores,
    ):
        link_default_folder(trial.compile_cache, temporary)
        request = _launch_request(sandbox, attempt, temporary, cores)
        with _launcher(request, console) as launcher:
            pause_s, last_step = MIN_PAUSE_S, _LastStepWatch(request.context.attempt)
            while not _has_ended(launcher, pause_s):
                now = time.monotonic()
                if (is_timed_out := now > started + time_limit_s) or should_stop(folder):
                    break
                if (trial.last_step is not None or trial.trace) and last_step.is_reached():
                    break
                pause_s = max(MIN_PAUSE_S, POLL_BACKOFF * (time.monotonic() - now))
    tail = _tail(console, request)
    if launcher.returncode == NOT_STARTED:
        raise BuildError(tail.strip(), "install it, or put it on the PATH")
    return EndedCommand(
        folder, tail, time.monotonic() - started, is_timed_out, not launcher.returncode
    )


class _LastStepWatch:
    """Tells when the ranks of a Trial have all stopped at its last step."""

    def __init__(self, attempt_folder: str) -> None:
        self._folder = attempt_folder
        self._deadline: float | None = None

    def is_reached(self) -> bool:
        journals = read_journals(self._folder, [LastStepReached], "process")
        stopped = [event for journal in journals for event in journal.all(LastStepReached)]
        if not stopped:
            return False
        self._deadline = self._deadline or time.monotonic() + _OTHER_RANKS_S
        return len(stopped) >= stopped[0].world_size or time.monotonic() > self._deadline


def _launch_request(
    sandbox: Sandbox, attempt_folder: str, temporary: str, cores: tuple[int, ...] | None
) -> LaunchRequest:
    spec, setup = sandbox.spec, sandbox.trial.setup
    context = LaunchContext(
        attempt_folder,
        spec.copy_of(spec.sources[0].path),
        started=0.0,
        pid_space="",
        drew_hash_seed=sandbox.trial.has_drawn_hash_seed,
        fingerprint_every=setup.fingerprint_every,
        sandbox_file=sandbox.own_path(_SPEC_FILE),
    )
    own = {"TMPDIR": temporary, "SAMERUN_CACHE_DIR": cache_folder() or "", **sandbox.view.variables}
    names = tuple(sorted({*sandbox.own_variables, *own}))
    declared = (setup.absolute(i.path) for i in setup.inputs if i.via == "declared")
    unread_before = setup.time if sandbox.trial.sees_whole_project else spec.unread_files_before
    return LaunchRequest(
        command=sandbox.command,
        cwd=sandbox.cwd,
        variables={**sandbox.variables, **own},
        context=context,
        sandbox=SandboxInfo(spec.root, names, spec.is_offline, sandbox.downloads, unread_before),
        writable=tuple(p for p, may in spec.access.items() if may) if landlock.version() else None,
        view=sandbox.view._replace(hidden={}, unlinked=()),
        has_own_network=spec.is_offline and not spec.nodes,
        cores=cores,
        stdin=setup.stdin and spec.copy_of(setup.stdin),
        has_terminal=sandbox.trial.has_terminal,
        scrape=setup.scrape,
        declared=tuple(filter(os.path.exists, map(spec.copy_of, declared))),
        start_number=setup.start_number,
    )


@contextlib.contextmanager
def _short_temporary_folder(folder: str) -> Iterator[str]:
    """Makes the folder, and gives a link to it: its own path is too long for a socket's address."""
    link = os.path.join(tempfile.gettempdir(), f"samerun-{os.urandom(4).hex()}")
    os.mkdir(folder)
    os.symlink(folder, link)
    try:
        yield link
    finally:
        with contextlib.suppress(OSError):
            os.unlink(link)


@contextlib.contextmanager
def _launcher(request: LaunchRequest, console: str) -> Iterator["subprocess.Popen[bytes]"]:
    own = {name: request.variables[name] for name in ("TMPDIR", "SAMERUN_CACHE_DIR")}
    variables = {**without_recorder(os.environ), **own}
    in_place = in_place_of_command(launcher_main, "samerun-launch", variables)
    with open(console, "wb") as output:
        launcher = subprocess.Popen(
            [sys.executable, "-I", "-S", *python_calling("trials.worker.launcher")],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=variables,
            start_new_session=True,
            preexec_fn=in_place,
            restore_signals=not in_place,
        )
    pipe = launcher.stdin
    assert pipe is not None
    try:
        pipe.write(dumps(encode(request)))
        pipe.flush()
        yield launcher
    finally:
        with contextlib.suppress(OSError):
            pipe.close()
        try:  # Without /proc, the launcher cannot find its descendants.
            _has_ended(launcher, _CLOSING_S if sys.platform == "linux" else 1)
        finally:
            if launcher.returncode is None:
                os.killpg(launcher.pid, signal.SIGKILL)
                launcher.wait()


def _has_ended(launcher: "subprocess.Popen[bytes]", wait_s: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        launcher.wait(wait_s)
    return launcher.returncode is not None


def _tail(console: str, request: LaunchRequest) -> str:
    """The file is as the command wrote it, secrets included, so it does not stay."""
    with open(console, "rb") as file:
        is_cut = file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES)) > 0
        lines = file.read().partition(b"\n")[2] if is_cut else file.read()
    os.unlink(console)
    redactor = Redactor()
    redactor.invocation(request.command, request.variables)
    text = strip_control_codes(drop_redraws(lines).decode("utf-8", "replace"), colours=False)
    return redactor.text(text).replace(request.sandbox.root, "")
