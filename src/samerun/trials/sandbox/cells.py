"""The script that runs a notebook's cells again."""

import os

from ...model.cells import Cell, split_at_start
from ...model.setup import Setup
from ...store.files import read_whole

_RUNNER = os.path.join(os.path.dirname(__file__), "cell_runner.py")
_INLINE = "module://matplotlib_inline.backend_inline"


def script_of(setup: Setup) -> bytes:
    before, within = split_at_start(setup.cells)
    calls = []
    if (backend := setup.later_variables.get("MPLBACKEND")) == _INLINE:  # A kernel sets it.
        calls.append(f"\n\nos.environ['MPLBACKEND'] = {backend!r}\n")
    calls += (_call(cell, is_in_the_run=False) for cell in before)
    calls += (_call(cell, is_in_the_run=True) for cell in within)
    return read_whole(_RUNNER) + "".join(calls).encode("utf-8", "backslashreplace")


def _call(cell: Cell, *, is_in_the_run: bool) -> str:
    """Within the run, an interrupted cell runs on, and its Trial is stopped where the run was."""
    arguments = [_literal(cell.code)]
    if cell.has_stopped_early or cell.is_redacted or cell.outcome == "unknown":
        arguments.append("may_fail=True")
    if cell.outcome == "failed" and cell.last_line:
        arguments.append(f"through={cell.last_line}")
    elif cell.outcome == "interrupted" and not is_in_the_run:
        arguments.append(f"before={cell.last_line or 1}")
    return f"\n\n# In [{cell.number}]\nrun({', '.join(arguments)})\n"


def _literal(code: str) -> str:
    """Line for line, for those who read or edit the script after `replay --into`."""
    lines = "".join(f"    {line!r}\n" for line in code.splitlines(keepends=True))
    return f"(\n{lines})" if "\n" in code else repr(code)
