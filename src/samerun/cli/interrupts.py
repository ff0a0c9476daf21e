"""Lets a command clean up when it gets Ctrl-C or another signal."""

import contextlib
import signal
from collections.abc import Iterator

from ..record.launcher.signals import exit_like


class _Interrupted(BaseException):
    pass


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Turn a signal into an exception so that clean-up runs, and then die of that signal."""
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]

    def unwind(number: int, _frame: object) -> None:
        for other in numbers:
            signal.signal(other, lambda *_: None)
        raise _Interrupted(number)

    before = [signal.signal(number, unwind) for number in numbers]
    try:
        yield
    except _Interrupted as interruption:
        exit_like(-interruption.args[0])
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
