"""Follows a program's standard error while it runs, so as to show how far it has come."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

from ..text.ansi import drop_redraws
from .command import CommandTimeoutError, ProbeError, last_words

#: A daemon that the program has started, such as ssh's, may hold the pipe open for good.
_LAST_WORDS_S = 1.0


@contextlib.contextmanager
def following_stderr(
    report: Callable[[str], None], error_in: Callable[[str], str]
) -> Iterator[int]:
    """Gives a descriptor for `run_command`'s `stderr`. None of it reaches a disk.

    Both functions get all that the program has said so far, with each redrawn line in its last
    state. A `ProbeError` within gets the message that `error_in` finds there, if it finds one.
    """
    read_end, write_end = os.pipe()
    said = b""

    def follow() -> None:
        nonlocal said
        with open(read_end, "rb", buffering=0) as pipe:
            while chunk := pipe.read(1 << 16):
                lines, newline, unfinished = (said + chunk).rpartition(b"\n")
                said = drop_redraws(lines) + newline + unfinished
                report(text())

    def text() -> str:
        return drop_redraws(said).decode("utf-8", "replace")

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        try:
            yield write_end
        finally:
            os.close(write_end)
            follower.join(_LAST_WORDS_S)
    except CommandTimeoutError:
        raise
    except ProbeError as error:
        raise ProbeError(last_words(error_in(text())) or str(error)) from None
