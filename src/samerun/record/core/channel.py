"""A pipe from recorded processes to their launcher, for what must not go through the store.

A message is `KIND TEXT` and a NUL. The kinds are:

secret    a value to take out of the log
warning   to be shown once for all processes
entered   the id of a process that is being recorded
python    the id and executable of one that cannot be
restarted the job goes on as a new attempt
merge     the folder of the attempt that the job's other nodes are in
flushed   output is waiting that should be read at once, as it is after any message
began     in a Trial, the script has reached the `start` from which its output counts
moved-on  the script began another run, to which all further output belongs
sweep     the group of a multirun's jobs, and the last argument of the process that launches them
jobs      the group of the jobs that run within the script
"""

import contextlib
import os
import sys
import time
from collections.abc import Iterator

from ...model.errors import reason
from ...text.ansi import printable
from .launch_context import CHANNEL

#: POSIX guarantees that no write of up to 512 bytes is interleaved with another; Linux, 4096.
_MAX_MESSAGE_BYTES = 4096
#: Time for the launcher to empty the pipes, once a message has woken it.
_PIPE_DRAIN_S = 0.14

_warned: set[str] = set()


def send(kind: str, text: str) -> bool:
    """Whether a launcher got the message. It never blocks."""
    try:
        pipe = os.open(os.environ[CHANNEL], os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, os.fsencode(f"{kind} {text}")[: _MAX_MESSAGE_BYTES - 1] + b"\0")
        finally:
            os.close(pipe)
    except (KeyError, OSError, ValueError):
        return False
    return True


def warn(message: str) -> None:
    """Tell the user once, however many processes of the run meet the same trouble."""
    if message not in _warned:
        _warned.add(message)
        if not send("warning", message):
            print_notice(f"warning: {message}")


def print_notice(message: str) -> None:
    """Write to the terminal itself, past whatever a program has made of `sys.stderr`."""
    with contextlib.suppress(OSError):
        if sys.__stderr__ is not None:
            os.write(2, f"samerun: {printable(message)}\n".encode())


def flush_streams() -> None:
    """A program may have closed or replaced either of them."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def split_output(message: str) -> None:
    """Have the launcher tell what was printed up to now from what comes after."""
    flush_streams()
    # Or the launcher would take what is still in the pipes for the run's.
    if message == "began" and send("flushed", ""):
        time.sleep(_PIPE_DRAIN_S)
    if send(message, ""):
        time.sleep(_PIPE_DRAIN_S)


@contextlib.contextmanager
def never_raising() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn(f"part of this run is not recorded: {reason(error)}")
