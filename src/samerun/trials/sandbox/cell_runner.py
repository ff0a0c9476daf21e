"""Runs a notebook's cells in an IPython shell that has no front end.

samerun copies this file into a trial's environment, and adds a call of `run` for each cell.
"""

import ast
import hashlib
import importlib
import os
import re
import sys
import tempfile
import traceback
from typing import Any

#: The trial has the packages that the run really loaded, so none of these is run.
_INSTALLER_MAGICS = ("pip", "uv", "conda", "mamba", "micromamba")
_INSTALLER = re.compile(
    r"(?m)(?:^|(?<=[;&|(]))[ \t]*(?:\w+=\S* +)*(?:sudo +)?(?:\S+ +-m +|\S*uv +)?"
    r"\S*(?:pip[\d.]*|uv|conda|mamba|poetry|apt|apt-get)(?: +-\S+)* +"
    r"(?:install|uninstall|add|remove|sync|update|upgrade)\b"
)


def without_installers(commands: str) -> str:
    """The shell's `:` takes the installer's arguments, and does nothing."""
    return _INSTALLER.sub(":", commands)


def _nothing(*_: Any, **__: Any) -> None:
    pass


def _file_name(raw_code: str, *_: Any) -> str:
    """As in a kernel, a cell that runs twice has one name, and no file."""
    digest = hashlib.sha256(raw_code.encode("utf-8", "replace")).hexdigest()[:16]
    return os.path.join(tempfile.gettempdir(), "cells", f"{digest}.py")


def _new_shell() -> Any:
    config = importlib.import_module("traitlets.config").Config()
    config.HistoryManager.enabled = False
    shells = importlib.import_module("IPython.core.interactiveshell")
    shell = shells.InteractiveShell.instance(config=config, ipython_dir=tempfile.mkdtemp())
    shell.compile.get_code_name = _file_name
    # A kernel sends these to its front end, so they are not in the run's log either.
    shell.displayhook.write_output_prompt = shell.displayhook.write_format_data = _nothing
    shell.display_pub.publish = shell.display_pub.clear_output = _nothing
    shell.enable_gui = shell._showtraceback = shell.show_usage_error = shell.ask_exit = _nothing
    shell.set_hook("show_in_pager", _nothing)
    _skip_installers(shell, shells)
    return shell


def _skip_installers(shell: Any, shells: Any) -> None:
    system, getoutput, run_magic = shells.system, shells.getoutput, shell.run_cell_magic

    def run_cell_magic(name: str, line: str, cell: str) -> Any:
        is_script = name in ("bash", "sh", "script")
        return run_magic(name, line, without_installers(cell) if is_script else cell)

    # By the time that `!` calls these, it has filled in its variables.
    shells.system = lambda command: system(without_installers(command))
    shells.getoutput = lambda command: getoutput(without_installers(command))
    shell.run_cell_magic = run_cell_magic
    for name in _INSTALLER_MAGICS:
        shell.register_magic_function(lambda _line: None, "line", name)


class _Cut:
    """Drops the statements of the next cell that had not begun, or had not ended, by a line."""

    def __init__(self, line: int, *, must_have_ended: bool) -> None:
        self._line, self._must_have_ended, self._is_done = line, must_have_ended, False

    def visit(self, module: ast.Module) -> ast.Module:
        if not self._is_done:  # A magic within the cell has its own code transformed too.
            self._is_done = True
            module.body = [one for one in module.body if self._is_kept(one)]
        return module

    def _is_kept(self, statement: ast.stmt) -> bool:
        if self._must_have_ended:
            return (statement.end_lineno or 0) < self._line
        first = (one.lineno for one in (statement, *getattr(statement, "decorator_list", ())))
        return min(first) <= self._line


_shell: Any = None


def _print_failure(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    """From the cell's own line on."""
    cells = os.path.dirname(_file_name(""))
    while trace and not trace.tb_frame.f_code.co_filename.startswith(cells):
        trace = trace.tb_next
    print(f"Cell {_shell.execution_count - 1} failed:", file=sys.stderr)
    traceback.print_exception(kind, error, trace)


def run(code: str, *, may_fail: bool = False, through: int = 0, before: int = 0) -> None:
    """A cell that did not come to its end runs only `through` a line, or stops `before` one."""
    global _shell
    _shell = _shell or _new_shell()
    cuts = [_Cut(through or before, must_have_ended=not through)] if through or before else []
    _shell.ast_transformers[:0] = cuts
    result = _shell.run_cell(code, store_history=True)
    del _shell.ast_transformers[: len(cuts)]
    if not result.success and not may_fail:
        vars(sys).pop("ps1", None)  # So that the exception ends the program.
        sys.excepthook = _print_failure
        result.raise_error()
