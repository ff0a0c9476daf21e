"""Finds the first line of the user's code that draws from a global generator.

Compiled code draws from them too, so no function can be wrapped. Instead their states are read
between one line and the next, until each has changed.
"""

import dis
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from types import CodeType, FrameType, ModuleType
from typing import Any

from ....model.events import FirstDraw
from ....model.sandbox import SandboxSpec
from ...session.session import Session
from ..dispatcher import Dispatcher
from ..global_generators import LIBRARIES, state_of

#: The states are read around only so many passes through one line.
_PASSES = 3

_Line = tuple[CodeType, int]


def install(sandbox: SandboxSpec, session: Session, dispatcher: Dispatcher) -> None:
    if sandbox.watched_generators:
        watcher = _DrawWatcher(sandbox.watched_generators, session, dispatcher)
        dispatcher.patch_on_import({LIBRARIES["numpy"].module: watcher.on_numpy_import})
        sys.settrace(watcher.on_call)


class _DrawWatcher:
    def __init__(self, names: Sequence[str], session: Session, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._owner_of = dispatcher, session.router.callers.owner_of
        #: Of each that has not been drawn from. It is empty until its library has been imported.
        self._states: dict[str, Sequence[int]] = dict.fromkeys(names, ())
        self._passes = Counter[_Line]()
        #: The line that is running, if the states were read as it began.
        self._line: _Line | None = None

    def on_numpy_import(self, module: ModuleType) -> None:
        """NumPy 2 imports it on first use, and so in the very line that draws."""
        if "numpy" in self._states:
            self._states["numpy"] = LIBRARIES["numpy"].read(module)

    def _is_own(self, frame: FrameType) -> bool:
        return self._owner_of(frame.f_code.co_filename)[0] == "user"

    def on_call(
        self, frame: FrameType, _event: str, _argument: object
    ) -> Callable[..., Any] | None:
        return self._on_line if self._is_own(frame) else None

    def _on_line(
        self, frame: FrameType, event: str, _argument: object
    ) -> Callable[..., Any] | None:
        running: FrameType | None = frame
        while event == "return" and running and (running is frame or not self._is_own(running)):
            running = running.f_back
        line = (running.f_code, running.f_lineno) if running else None
        if line:
            self._passes[line] += event == "line"
        watched = line if line and self._passes[line] <= _PASSES else None
        if self._line or watched:
            self._read_states()
        self._line = watched
        if not self._states:
            sys.settrace(None)
        return self._on_line

    def _read_states(self) -> None:
        for name, before in list(self._states.items()):
            self._states[name] = now = state_of(name)
            if before and now != before and self._line and not _is_an_import(self._line):
                code, number = self._line
                location = f"{self._owner_of(code.co_filename)[1]}:{number}"
                if session := self._dispatcher.session:
                    session.writer.add(FirstDraw(name, location))
                del self._states[name]


def _is_an_import(line: _Line) -> bool:
    """Many libraries draw as they are imported, to no effect."""
    code, number = line
    spans = [range(start, end) for start, end, own in code.co_lines() if own == number]
    imports = (one.offset for one in dis.get_instructions(code) if one.opname == "IMPORT_NAME")
    return any(offset in span for offset in imports for span in spans)
