"""Copies what a program prints, for a run that has no launcher to do it.

The streams stay the objects that they were, so logging handlers that hold them are covered too.
What native code and child processes print does not pass through here.
"""

import contextlib
import sys
from typing import Any

from ..session import Session
from .audit import Watch


def install(watch: Watch) -> None:
    """It can be called again, for streams that a program or notebook has put in since."""
    for number, stream in enumerate((sys.stdout, sys.stderr)):
        with contextlib.suppress(AttributeError, TypeError):
            if not isinstance(vars(stream).get("write"), _Copying):
                vars(stream)["write"] = _Copying(watch, number, stream.write)


class _Copying:
    """Stands in for a stream's `write`."""

    def __init__(self, watch: Watch, number: int, write: Any) -> None:
        self._watch, self._number, self._write = watch, number, write

    def __call__(self, text: Any) -> Any:
        written = self._write(text)
        self._watch.report(self._copy, text)
        return written

    def _copy(self, session: Session, text: Any) -> None:
        if session.output and isinstance(text, str):
            session.output.feed(self._number, text.encode("utf-8", "replace"))
