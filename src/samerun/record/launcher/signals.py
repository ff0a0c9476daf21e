"""Makes a signal that is sent to the launcher reach its command, exactly once.

The command shares the launcher's process group, so what a terminal or a scheduler sends to the
group, Ctrl-C above all, has reached it already. To tell such a signal from one sent to the
launcher alone, an idle `cat` sits in the group as a sentinel: it dies only of the first kind.
"""

import contextlib
import os
import resource
import signal
import subprocess
import time
from types import FrameType
from typing import NoReturn

_FORWARDED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")
#: Time for a sender that signals the processes of a job one by one, as Slurm does.
_SENDER_TIME_S = 0.02


class SignalForwarder:
    """Forwards signals to the command. Create it before the command starts, so none is lost."""

    def __init__(self) -> None:
        self._command: subprocess.Popen[bytes] | None = None
        self._sentinel: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None
        self._waiting: list[int] = []
        self._is_busy = False
        self.was_signalled = False
        numbers = [getattr(signal, name) for name in _FORWARDED]
        numbers += range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1)
        # A signal that is ignored, as under `nohup`, stays so for the command too.
        self._numbers = [n for n in numbers if signal.getsignal(n) != signal.SIG_IGN]
        for number in self._numbers:
            signal.signal(number, self._received)

    def forward_to(self, command: "subprocess.Popen[bytes]") -> None:
        # SIGKILL cannot be passed on, so a shell waits for the launcher to vanish, and does it.
        self._guard = _start_shell(f"read _ || kill -9 {command.pid}", new_session=True)
        self._sentinel = _start_sentinel()
        self._command = command
        self._forward()

    def stop(self) -> None:
        """The command has ended. From here on, a signal means the launcher."""
        self._command = None
        for helper in filter(None, (self._guard, self._sentinel)):
            helper.communicate(b"\n")
        for number in self._numbers:
            signal.signal(number, signal.SIG_DFL)

    def _received(self, number: int, _frame: FrameType | None) -> None:
        self.was_signalled = True
        self._waiting.append(number)
        self._forward()

    def _forward(self) -> None:
        while self._waiting and not self._is_busy and (command := self._command):
            self._is_busy = True  # A handler can interrupt itself.
            try:
                was_sent_to_group = self._was_sent_to_group()
                numbers, self._waiting = self._waiting, []
                with contextlib.suppress(OSError):
                    if not was_sent_to_group or os.getpgid(command.pid) != os.getpgrp():
                        for number in numbers:
                            command.send_signal(number)
            finally:
                self._is_busy = False

    def _was_sent_to_group(self) -> bool:
        """Signals that come within moments of each other count as sent alike."""
        time.sleep(_SENDER_TIME_S)
        sentinel, self._sentinel = self._sentinel, _start_sentinel()
        if sentinel is None:
            return False
        sentinel.communicate()  # With a signal pending, it cannot reach the end of its input.
        return sentinel.returncode < 0


def _start_sentinel() -> "subprocess.Popen[bytes] | None":
    return _start_shell("ulimit -c 0; exec cat", new_session=False)


def _start_shell(script: str, *, new_session: bool) -> "subprocess.Popen[bytes] | None":
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath + os.pathsep + os.environ.get("PATH", "")},
            start_new_session=new_session,
        )
    except OSError:
        return None


def exit_like(returncode: int) -> NoReturn:
    """End as a child with this `Popen.returncode` did: by its code, or by the same signal."""
    if returncode < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the command's core.
        with contextlib.suppress(OSError):
            signal.signal(-returncode, signal.SIG_DFL)
        os.kill(os.getpid(), -returncode)
        returncode = 128 - returncode
    os._exit(returncode)
