"""The IPython shell of this process, such as a notebook's kernel. IPython is never imported."""

import os
import re
import sys
from collections.abc import Iterator
from types import TracebackType
from typing import Any

from ...model.cells import Cell, CellOutcome
from ...text.ansi import without_escapes
from ..system_files import read_text

#: The command of a program through which a person runs cells, or of `samerun run` itself.
_FRONT_END = re.compile(
    r"(?:^|[/\0])(?:jupyter[-_\0]?(?:lab|notebook|server|nbclassic|(?:qt)?console|kernel|hub)"
    r"[-\w]*|m\0(?:notebook|nbclassic|qtconsole)|samerun\0run)\0"
)


def running_shell() -> Any:
    """None unless the process has one, and that has been given a cell."""
    module = sys.modules.get("IPython.core.interactiveshell")
    shell = getattr(getattr(module, "InteractiveShell", None), "_instance", None)
    history = getattr(shell, "history_manager", None)
    return shell if history and any(history.input_hist_raw) else None


def is_driven_by_hand() -> bool:
    """Of a shell beneath `samerun run`. Under papermill, the command itself runs the cells."""
    parent = read_text(f"/proc/{os.getppid()}/cmdline").replace("\0-m\0", "\0m\0")
    return _FRONT_END.search(parent) is not None


def cells_so_far(shell: Any) -> Iterator[Cell]:
    """From the shell's history. The last one is taken to be running."""
    *earlier, running = shell.history_manager.input_hist_raw[1:]
    errors = getattr(shell.history_manager, "exceptions", None)
    latest = getattr(sys, "last_value", None)
    top = _top_of(latest)
    for number, code in enumerate(earlier, 1):
        if errors is not None:
            yield _as_remembered(Cell(number, code, "finished"), errors.get(number))
        # Two cells with one code have one file name, so the error could be that of either.
        elif top and cell_number(top.tb_frame.f_code.co_filename) == number:
            cell = Cell(number, code, "unknown")
            yield _stopped_by(cell, latest) if earlier.count(code) == 1 else cell
        else:
            yield Cell(number, code, "unknown")
    yield Cell(len(earlier) + 1, running)


def _as_remembered(cell: Cell, error: dict[str, Any] | None) -> Cell:
    """IPython 9 keeps each traceback as text. Of a chain of them, the last is the cell's."""
    if error is None:
        return cell
    text = without_escapes("\n".join(error["traceback"])).rpartition("Traceback (most recent")[2]
    found = re.search(r"(?m)^Cell In ?\[\d+\], line (\d+)", text)
    return cell._replace(outcome=_outcome_of(error["ename"]), last_line=found and int(found[1]))


def ended_as(cell: Cell, result: Any) -> Cell:
    """`result` is IPython's. A cell that was cancelled while it awaited something has none."""
    if result is None:
        return cell._replace(outcome="interrupted")
    if result.error_before_exec is not None:
        return cell._replace(outcome="failed")
    if result.error_in_exec is not None:
        return _stopped_by(cell, result.error_in_exec)
    return cell._replace(outcome="finished")


def _stopped_by(cell: Cell, error: BaseException | None) -> Cell:
    top = _top_of(error)
    return cell._replace(outcome=_outcome_of(type(error).__name__), last_line=top and top.tb_lineno)


def _outcome_of(error_name: str) -> CellOutcome:
    return "interrupted" if error_name in ("KeyboardInterrupt", "CancelledError") else "failed"


def _top_of(error: BaseException | None) -> TracebackType | None:
    """The part of its traceback that is at the top level of a cell."""
    trace = getattr(error, "__traceback__", None)
    while trace and trace.tb_frame.f_code.co_name != "<module>":
        trace = trace.tb_next
    return trace


def cell_number(file: str) -> int | None:
    """That of the cell whose code was compiled under this file name."""
    compiler = getattr(running_shell(), "compile", None)
    number: int | None = getattr(compiler, "_filename_map", {}).get(file)
    return number


def cell_lines(file: str) -> list[bytes]:
    """A cell has no file. IPython leaves its lines where tracebacks look for them."""
    if cell_number(file) is None:
        return []
    return [line.encode("utf-8", "replace") for line in sys.modules["linecache"].getlines(file)]
