"""The process that is a Trial's launcher. It needs the standard library alone.

It reads a `LaunchRequest` from its standard input, which then stays open. When that pipe
closes, by choice or because its holder was killed, every process of the Trial is ended.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time

from ...model.codec import decode, loads
from ...model.errors import SamerunError, reason
from ...model.events import SandboxInfo
from ...model.named_tuple import NamedTuple
from ...model.sandbox import FileSystemView
from ...probes.process import liveness
from ...record.core.launch_context import LaunchContext
from ...record.launcher.launcher import Launcher, LaunchOptions, find_command
from ..sandbox.isolation import landlock, namespaces
from .terminal import pseudo_terminal

_PR_SET_CHILD_SUBREAPER = 36
_SWEEP_S = 0.02
#: It exits with this if it could not start the command, and with 1 if that did not succeed.
NOT_STARTED = 126


class LaunchRequest(NamedTuple):
    """It holds secrets, and so is never written to a disk."""

    command: tuple[str, ...]
    cwd: str
    variables: dict[str, str]
    context: LaunchContext
    sandbox: SandboxInfo
    #: What the kernel is to let it write; None to leave that to the recorder's hooks.
    writable: tuple[str, ...] | None
    view: FileSystemView
    has_own_network: bool
    #: The cores to use; None for all.
    cores: tuple[int, ...] | None
    stdin: str | None
    has_terminal: bool
    scrape: tuple[str, ...]
    declared: tuple[str, ...]
    start_number: int


def main() -> None:
    pipe = os.fdopen(os.dup(0), "rb")
    request = decode(LaunchRequest, loads(pipe.readline()))
    terminal = contextlib.ExitStack()
    try:
        _enter_sandbox(request)
        if request.has_terminal:
            terminal.enter_context(pseudo_terminal((1, 2) if request.stdin else (0, 1, 2)))
        program = find_command(request.command[0], request.variables)
        options = LaunchOptions(
            request.command,
            inputs=request.declared,
            scrape=request.scrape,
            sandbox=request.sandbox,
            stdin=request.stdin,
            start_number=request.start_number,
        )
        context = request.context._replace(started=time.time(), pid_space=liveness.pid_space())
        launcher = Launcher(options, program, request.variables, context)
        threading.Thread(target=_end_all_after, args=[pipe.fileno()], daemon=True).start()
        sys.exit(launcher.run().returncode != 0)
    except (SamerunError, OSError) as error:
        print(reason(error), file=sys.stderr)
        sys.exit(NOT_STARTED)
    finally:
        end_descendants()
        terminal.close()


def adopt_orphans() -> None:
    """A process that detaches itself, or loses its parent, then stays a descendant."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_descendants() -> None:
    """Returns once they are gone."""
    while _end_all():
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        time.sleep(_SWEEP_S)


def _enter_sandbox(request: LaunchRequest) -> None:
    if (view := request.view).has_namespaces:
        namespaces.enter(own_network=request.has_own_network)
        namespaces.mount_view(view.overlays, view.binds, view.empty)
    os.chdir(request.cwd)
    has_stdin = request.stdin is not None and os.path.isfile(request.stdin)
    with open(request.stdin if request.stdin and has_stdin else os.devnull, "rb") as file:
        os.dup2(file.fileno(), 0)
    adopt_orphans()
    if sys.platform == "linux":
        os.sched_setaffinity(0, request.cores or os.sched_getaffinity(0))
    if request.writable is not None:
        landlock.confine(request.writable)


def _end_all_after(pipe: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.read(pipe, 1)
    while True:
        _end_all()
        time.sleep(_SWEEP_S)


def _end_all() -> bool:
    """Sends SIGKILL to all descendants, since a Trial need save nothing. True if there were any."""
    pids = liveness.descendants(os.getpid())
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    return bool(pids)
