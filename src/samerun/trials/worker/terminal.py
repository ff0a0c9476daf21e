"""A pseudo-terminal for a Trial that cannot do without one, as one that calls `stty size`."""

import contextlib
import fcntl
import os
import select
import signal
import struct
import termios
import threading
from collections.abc import Iterator, Sequence

#: Wide enough that a script which cuts its lines to fit loses no digits.
COLUMNS, _ROWS = 200, 50
_CTRL_D = b"\x04"
#: After so long without output, the command may be waiting for a key.
_SILENCE_S = 1
_DRAIN_S = 5


@contextlib.contextmanager
def pseudo_terminal(descriptors: Sequence[int]) -> Iterator[None]:
    """Puts it in their place. What is written to it goes to today's standard output."""
    controller, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", _ROWS, COLUMNS, 0, 0))
    with contextlib.suppress(OSError):  # For `/dev/tty`.
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    modes = termios.tcgetattr(terminal)
    modes[1] &= ~termios.OPOST
    modes[3] &= ~termios.ECHO
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    originals = {number: os.dup(number) for number in descriptors}
    copying = threading.Thread(target=_copy_output, args=[controller, os.dup(1)], daemon=True)
    for number in descriptors:
        os.dup2(terminal, number)
    os.close(terminal)
    copying.start()
    try:
        yield
    finally:
        for number, original in originals.items():
            os.dup2(original, number)
            os.close(original)
        copying.join(_DRAIN_S)


def _copy_output(controller: int, target: int) -> None:
    """Nobody is at the keyboard, so a command that waits for input gets the end of it."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.set_blocking(controller, False)
    # On Linux, reading fails once the last writer is gone.
    with contextlib.suppress(OSError), open(target, "wb", buffering=0) as output:
        while True:
            if not select.select([controller], [], [], _SILENCE_S)[0]:
                with contextlib.suppress(BlockingIOError):
                    os.write(controller, _CTRL_D)
            elif not output.write(os.read(controller, 65536)):
                return
