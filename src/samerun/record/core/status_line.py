"""Progress for work that is usually over at once. It needs the standard library alone."""

import contextlib
import os
import time
from collections.abc import Iterator

from ...model.progress import SILENT, Progress
from ...text.progress import Stage
from .launch_context import CHANNEL

_QUIET_S, _REDRAW_S = 1.0, 0.1
_TO_START, _ERASE_REST = "\r", "\x1b[K"


class _StatusLine(Progress):
    def __init__(self) -> None:
        self._stage, self._due, self._is_drawn = Stage(""), time.monotonic() + _QUIET_S, False

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        if time.monotonic() >= self._due:
            self._stage = self._stage if self._stage.what == what else Stage(what)
            self._draw(f"samerun: {what} {self._stage.count_text(done, total)}")
            self._due, self._is_drawn = time.monotonic() + _REDRAW_S, True

    def erase(self) -> None:
        if self._is_drawn:
            self._draw("")

    def _draw(self, text: str) -> None:
        with contextlib.suppress(OSError):
            fitting = text[: (os.get_terminal_size(2).columns or 80) - 1]
            os.write(2, f"{_TO_START}{fitting}{_ERASE_REST}".encode())


@contextlib.contextmanager
def status_line() -> Iterator[Progress]:
    """One line on a terminal, once the work has taken a second. It is erased at the end.

    Within a recorded command there is none, since it would end up in that run's log.
    """
    if not os.isatty(2) or CHANNEL in os.environ or os.environ.get("TERM") == "dumb":
        yield SILENT
        return
    line = _StatusLine()
    try:
        yield line
    finally:
        line.erase()
