"""Works out, from within `atexit`, how the process is ending. Python does not say."""

import _sitebuiltins
import contextlib
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ...model.events import Ended
from ...probes.python.stdlib_imports import standard_library_first
from ...text.ansi import without_escapes
from ..core.patching import call_before, patch_function

#: A DataLoader and `torch.multiprocessing` raise a worker's error with its traceback as the text.
_FROM_A_WORKER = (
    r"(?:Caught \w+ |\s*-- )(?P<where>.*?)(?:\.| terminated with the following error:)\n"
    r"(?s:.*)Traceback \(most recent call last\):\n(?: .*\n)*(?P<error>.+)"
)


class ExitTracker:
    """Watches `sys.exit` and the main thread's outermost frame."""

    def __init__(self) -> None:
        self._codes: list[Any] = []
        #: The error that was being handled at the latest call of `sys.exit`.
        self._caught: str | None = None
        #: It shows afterwards whether the program ran to its end.
        self._frame: FrameType | None = None
        self._tells_exit_code = False

    def install(self, at_os_exit: Callable[[], None]) -> None:
        """`os._exit` skips `atexit`, so `at_os_exit` is called before one that reports success."""

        def before_os_exit(status: object = None, *_: object, **__: object) -> None:
            """With another code or on another thread, the GPU may be hanging."""
            if status == 0 and threading.current_thread() is threading.main_thread():
                at_os_exit()

        patch_function(os, "_exit", before_os_exit)
        patch_function(sys, "exit", self._exit_called)
        quitter: Any = _sitebuiltins.Quitter  # The class of `exit` and `quit`.
        quitter.__call__ = call_before(
            quitter.__call__, lambda _, *a, **k: self._exit_called(*a, **k)
        )

    def follow_exit_code(self, *, is_booting: bool) -> None:
        """For a process whose code no launcher sees. While it `is_booting` it has no frame yet."""
        if not (self._tells_exit_code or is_booting):
            self._frame = _outermost_frame()
        self._tells_exit_code = True

    def _exit_called(self, code: Any = None, *_: Any, **__: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            self._codes[:], self._caught, error = [code], None, sys.exc_info()[1]
            if isinstance(code, int) and code and isinstance(error, Exception):
                self._frame = _outermost_frame()
                with contextlib.suppress(Exception):  # Its `__str__` may fail.
                    self._caught = ending_of(error).error

    def ending(self) -> Ended:
        """The ending, if no exception was uncaught. The code of `raise SystemExit` is unknown."""
        if self._frame and _has_returned(self._frame):
            return Ended(exit_code=0 if self._tells_exit_code else None)
        is_known = self._tells_exit_code and (self._codes or self._frame is None)
        ended = ending_of(SystemExit(*self._codes)) if is_known else Ended()
        return ended._replace(error=self._caught, was_caught=True) if self._caught else ended


def _outermost_frame() -> FrameType | None:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None and frame.f_back is not None:
        frame = frame.f_back
    return frame


def _has_returned(frame: FrameType) -> bool:
    with standard_library_first():  # Most processes have a launcher, and need not import it.
        import opcode
    return "RETURN" in opcode.opname[frame.f_code.co_code[frame.f_lasti]]


def ending_of(error: BaseException | None) -> Ended:
    """How a process ends if `error` leaves its main program."""
    if error is None:
        return Ended(exit_code=0)
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return Ended(exit_code=(error.code or 0) & 0xFF)
        return Ended(exit_code=1, error=without_escapes(str(error.code))[:500])
    if isinstance(error, KeyboardInterrupt):
        return Ended(signal=int(signal.SIGINT))
    summary = _summary(without_escapes(str(error)))[:500]
    return Ended(exit_code=1, error=f"{type(error).__name__}: {summary}".removesuffix(": "))


def _summary(message: str) -> str:
    """Its first line. papermill begins with a rule, and ends with the error of the cell."""
    if found := re.match(_FROM_A_WORKER, message):
        return f"{found['where']}: {found['error']}"
    first = message.strip().partition("\n")[0]
    if any(map(str.isalnum, first)):
        return first
    lines = [line for line in message.splitlines() if any(map(str.isalnum, line))]
    if not lines:
        return first
    return lines[-1 if "Traceback (most recent call last)" in message else 0].strip()
