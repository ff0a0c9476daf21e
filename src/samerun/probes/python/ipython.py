"""The IPython shell of this process, such as a notebook's kernel. IPython is never imported."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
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
    history = shell.history_manager
    errors = getattr(history, "exceptions", None)
    usual: CellOutcome = "unknown" if errors is None else "finished"
    tracebacks = {n: (e["ename"], e["traceback"]) for n, e in (errors or {}).items()}
    if errors is None and (latest := getattr(shell, "_last_traceback", None)):
        tracebacks[_place_of(latest)[0] or 0] = (
            without_escapes(latest[-1]).partition(":")[0],
            latest,
        )
    *earlier, running = history.input_hist_raw[1:]
    for number, code in enumerate(earlier, 1):
        if number in tracebacks:
            name, lines = tracebacks[number]
            outcome: CellOutcome = "interrupted" if name == "KeyboardInterrupt" else "failed"
            place = _place_of(lines)
            yield Cell(number, code, outcome, place[1] if place[0] == number else None)
        else:
            yield Cell(number, code, usual)
    yield Cell(len(earlier) + 1, running)


def _place_of(traceback: Sequence[str]) -> tuple[int | None, int | None]:
    """The cell and the line at the top of the last traceback in a chain."""
    text = re.split(r"Traceback \(most recent call last\)", without_escapes("\n".join(traceback)))[
        -1
    ]
    found = re.search(r"(?m)^Cell In ?\[(\d+)\], line (\d+)", text)
    return (int(found[1]), int(found[2])) if found else (None, None)


def ended_as(cell: Cell, result: Any) -> Cell:
    """`result` is IPython's. A cell that was cancelled while it awaited something has none."""
    if result is None:
        return cell._replace(outcome="interrupted")
    error = result.error_before_exec or result.error_in_exec
    if error is None:
        return cell._replace(outcome="finished")
    is_interrupted = type(error).__name__ in ("KeyboardInterrupt", "CancelledError")
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_name != "<module>":
        trace = trace.tb_next
    return cell._replace(
        outcome="interrupted" if is_interrupted else "failed",
        last_line=trace.tb_lineno if trace and result.error_in_exec else None,
    )


def cell_number(file: str) -> int | None:
    """That of the cell whose code was compiled under this file name."""
    compiler = getattr(running_shell(), "compile", None)
    number: int | None = getattr(compiler, "_filename_map", {}).get(file)
    return number
