"""Finds the Python environment that the user is working in."""

import os
import sys

from ..model.errors import SamerunError
from ..model.paths import is_within
from ..model.setup import Python
from ..probes.process.variables import inherited_variables
from ..probes.python.interpreter import find_program, other_python
from ..record.core.launch_context import without_recorder


def active_python(chosen: str | None = None) -> Python:
    """The interpreter or environment that is `chosen`, else the one that `python` would start.

    Under `python -m samerun`, that Python counts as chosen.
    """
    if chosen is None and getattr(sys.modules["__main__"], "__package__", None) == "samerun":
        chosen = sys.executable
    variables = without_recorder(inherited_variables())
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    if _is_in_a_tool_environment():  # uvx puts it first on the PATH.
        folders = [folder for folder in folders if not is_within(folder, sys.prefix)]
    if chosen is not None:
        names = [os.path.join(chosen, "bin/python") if os.path.isdir(chosen) else chosen]
    else:
        names = ["python", "python3", sys.executable]
        if active := variables.get("VIRTUAL_ENV"):
            names.insert(0, f"{active}/bin/python")
    found = (find_program(name, os.pathsep.join(folders), os.getcwd()) for name in names)
    if executable := next(filter(None, found), None):
        return other_python(executable, variables)
    raise SamerunError(f"--python {chosen}: there is no such interpreter or environment")


def _is_in_a_tool_environment() -> bool:
    marks = ("pipx_metadata.json", "uv-receipt.toml")
    return "/archive-v" in os.path.realpath(sys.prefix) or any(
        os.path.exists(os.path.join(sys.prefix, mark)) for mark in marks
    )
