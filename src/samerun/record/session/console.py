"""The standard streams. What a program prints is copied, for a run that has no launcher.

The streams stay the objects that they were, so logging handlers that hold them are covered too.
What native code and child processes print does not pass through here.
"""

import _thread
import contextlib
import errno
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from ..core.patching import wraps

Copy = Callable[[int, str], None]

#: Each thread that is in a `write`, with its stream. IPython wraps `write` for each cell, so that
#: two copies can come to lie within each other.
_writing: set[tuple[int, int]] = set()


def install(copy: Copy) -> None:
    """It can be called again, for streams that a program or notebook has put in since."""
    for number, stream in enumerate((sys.stdout, sys.stderr)):
        with contextlib.suppress(AttributeError, TypeError):
            if not _is_copied(stream):
                vars(stream)["write"] = _CopyingWrite(copy, number, stream.write)


def was_replaced() -> bool:
    """Whether a standard stream now writes past the copying. A wrapper that passes on does not."""
    streams = (sys.stdout, sys.stderr)
    return any(
        isinstance(stream, io.TextIOWrapper) and not _is_copied(stream) for stream in streams
    )


def _is_copied(stream: object) -> bool:
    return isinstance(vars(stream).get("write"), _CopyingWrite)


class _CopyingWrite:
    """Stands in for a stream's `write`."""

    def __init__(self, copy: Copy, number: int, write: Callable[[Any], Any]) -> None:
        self._copy, self._number, self._write = copy, number, write

    def __call__(self, text: Any) -> Any:
        if (thread := (_thread.get_ident(), self._number)) in _writing:
            return self._write(text)
        _writing.add(thread)
        try:
            written = self._write(text)
        finally:
            _writing.discard(thread)
        if isinstance(text, str):
            self._copy(self._number, text)
        return written


def ignore_fsync_errors_on_pipes() -> None:
    """Under a launcher, `> train.log` is a pipe to the program, and a pipe cannot be synced."""
    sync = os.fsync

    @wraps(sync)
    def fsync(fd: Any) -> None:
        try:
            sync(fd)
        except OSError as error:
            descriptor = fd if isinstance(fd, int) else fd.fileno()
            if error.errno != errno.EINVAL or descriptor not in (1, 2):
                raise

    os.fsync = fsync
