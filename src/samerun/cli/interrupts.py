"""How a command ends on Ctrl-C, on another signal, or when its reader has gone away."""

import contextlib
import os
import signal
from collections.abc import Iterator

from ..record.launcher.signals import exit_like

_CLOSED_PIPE = 128 + signal.SIGPIPE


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


@contextlib.contextmanager
def exit_like_a_signal() -> Iterator[None]:
    """Handle Ctrl-C and a closed pipe. click and rich would exit with 1, which means a verdict."""
    try:
        yield
    except KeyboardInterrupt:
        exit_like(-signal.SIGINT)
    except (BrokenPipeError, SystemExit) as error:
        if not any(isinstance(one, BrokenPipeError) for one in (error, error.__context__)):
            raise
        with contextlib.suppress(OSError):  # Or Python complains as it flushes again at exit.
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        raise SystemExit(_CLOSED_PIPE) from None
