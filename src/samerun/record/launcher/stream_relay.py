"""Carries a command's output to where it would have gone, and a copy to the log.

A stream that goes to a terminal gets a pseudo-terminal, so the command still finds one there.
Its standard input and its controlling terminal are left as they are.
"""

import contextlib
import fcntl
import os
import select
import stat
import subprocess
import sys
import termios
import time
from collections.abc import Iterable

from ..core.channel import warn

#: What a pipe holds, unless it can be made larger.
_USUAL_BYTES, _WANTED_BYTES = 64 * 1024, 512 * 1024
#: Each reading has its cost, so frequent output gathers for up to so long. A file can wait longest.
_GATHERING_FOR_A_FILE_S, _GATHERING_FOR_A_PIPE_S = 0.2, 0.04
#: Where the input may be another program's answer to the output.
_GATHERING_IN_A_DIALOGUE_S = 0.001


class RelayedStream:
    """From the command's end, `write_end`, to this process's own descriptor `target`."""

    def __init__(self, target: int) -> None:
        self.target = target
        self.is_open = True
        self._is_terminal = os.isatty(target)
        self._longest_wait_s = _longest_gathering_s(target)
        #: When it was last read, and how long to let output gather if more comes soon after.
        self._last_read = self._wait_s = 0.0
        self.read_end, self.write_end = os.openpty() if self._is_terminal else os.pipe()
        self._capacity = _USUAL_BYTES
        if sys.platform == "linux" and not self._is_terminal:
            with contextlib.suppress(OSError):
                self._capacity = fcntl.fcntl(self.read_end, fcntl.F_SETPIPE_SZ, _WANTED_BYTES)
        #: A new one for each read would cost more in page faults than the read itself.
        self._buffer = memoryview(bytearray(self._capacity))
        if self._is_terminal:
            modes = termios.tcgetattr(target)
            # The real terminal turns newlines into CRLF; once is enough.
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(self.write_end, termios.TCSANOW, modes)
            self._modes = termios.tcgetattr(self.write_end)
            self.match_size()

    def match_size(self) -> bool:
        """Give the pseudo-terminal the real one's size. True if that changed it."""
        with contextlib.suppress(OSError):
            if self._is_terminal and self.is_open:
                size, old = (
                    fcntl.ioctl(d, termios.TIOCGWINSZ, bytes(8))
                    for d in (self.target, self.read_end)
                )
                fcntl.ioctl(self.read_end, termios.TIOCSWINSZ, size)
                return size != old
        return False

    @property
    def gathers_until(self) -> float:
        """The time, by `time.monotonic`, before which it is not worth reading."""
        return self._last_read + self._wait_s

    def read(self) -> memoryview:
        """The next call overwrites what it gives."""
        try:
            chunk = self._buffer[: os.readv(self.read_end, [self._buffer])]
        except OSError:  # How a pseudo-terminal says that its last writer is gone.
            chunk = self._buffer[:0]
        if self._is_terminal:
            self._mirror_modes()
        else:  # A pseudo-terminal holds too little to gather any.
            self._plan_gathering(len(chunk))
        if not chunk:
            self.close()
        return chunk

    def _plan_gathering(self, size: int) -> None:
        """The command must not wait for room, so the pipe is to fill to a half at most."""
        since_s, self._last_read = time.monotonic() - self._last_read, time.monotonic()
        is_frequent = since_s < 2 * self._longest_wait_s and 0 < size < self._capacity * 3 // 4
        filling_s = since_s * self._capacity / 2 / size if is_frequent else 0
        self._wait_s = min(filling_s, self._longest_wait_s)

    def _mirror_modes(self) -> None:
        """curses sets the modes of the keyboard through its output, which is not the real one."""
        with contextlib.suppress(termios.error):
            modes = termios.tcgetattr(self.read_end)
            if modes != self._modes:
                self._modes = modes
                output_flags = termios.tcgetattr(self.target)[1]
                termios.tcsetattr(
                    self.target, termios.TCSANOW, [modes[0], output_flags, *modes[2:]]
                )

    def forward(self, chunk: memoryview) -> None:
        while chunk:
            try:
                chunk = chunk[os.write(self.target, chunk) :]
            except BlockingIOError:
                select.select([], [self.target], [])
            except BrokenPipeError:  # As after `| head`. The command should find it broken too.
                self.close()
                return
            except OSError as error:
                warn(f"some of the command's output could not be written: {error.strerror}")
                return

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            os.close(self.read_end)

    def detach(self) -> None:
        """Leave the stream to `cat`, for a background process that outlives the command."""
        if self.is_open:
            with contextlib.suppress(OSError):
                subprocess.Popen(
                    ["cat"], stdin=self.read_end, stdout=self.target, stderr=subprocess.DEVNULL
                )
            self.close()


def let_output_gather(streams: Iterable[RelayedStream], urgent: list[int]) -> None:
    """Call it before waiting for output. That is then there, so the process wakes only once.

    It returns as soon as one of the `urgent` descriptors can be read.
    """
    now = time.monotonic()
    if ends := [one.gathers_until for one in streams if one.is_open and one.gathers_until > now]:
        select.select(urgent, [], [], min(ends) - now)


def _longest_gathering_s(target: int) -> float:
    if _is_pipe(0):
        return _GATHERING_IN_A_DIALOGUE_S
    return _GATHERING_FOR_A_PIPE_S if _is_pipe(target) else _GATHERING_FOR_A_FILE_S


def _is_pipe(descriptor: int) -> bool:
    with contextlib.suppress(OSError):
        return stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)
    return False


def open_streams() -> dict[int, RelayedStream]:
    """A stream for each of the descriptors 1 and 2; one for both where they lead to one place."""
    streams: dict[int, RelayedStream] = {}
    # Where a stream was closed at the start, its number may by now be one of our own files'.
    for target in (n for n, stream in ((1, sys.__stdout__), (2, sys.__stderr__)) if stream):
        with contextlib.suppress(OSError, termios.error):  # Then the command inherits it as it is.
            is_shared = 1 in streams and os.path.sameopenfile(1, target)
            streams[target] = streams[1] if is_shared else RelayedStream(target)
    return streams
