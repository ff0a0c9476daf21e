"""The exit codes of a command that is interrupted, or whose reader has gone away."""

import contextlib
import os
import signal
from collections.abc import Iterator

from ..record.launcher.signals import exit_like

_CLOSED_PIPE = 128 + signal.SIGPIPE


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
