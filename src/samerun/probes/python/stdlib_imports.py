"""Imports the recorder in a program that has a `token.py` or `select.py` of its own."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from types import ModuleType


@contextlib.contextmanager
def standard_library_first() -> Iterator[None]:
    """Within it the standard modules are found; before and after, the program's own."""
    standard = os.path.dirname(os.__file__)
    ahead = sys.path[: sys.path.index(standard)] if standard in sys.path else []
    hidden = {name for folder in ahead for name in _modules_in(folder)}
    hidden = hidden.intersection(sys.stdlib_module_names).difference(sys.builtin_module_names)
    if not hidden:
        yield
        return
    path, theirs = sys.path[:], _pop_modules(hidden)
    sys.path[:] = path[len(ahead) :] + ahead
    try:
        yield
    finally:
        sys.path[:] = path
        _pop_modules(hidden)
        sys.modules.update(theirs)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Imports leave no garbage, and a tenth of their time would go to looking for it."""
    is_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if is_collecting:
            gc.enable()


def _modules_in(folder: str) -> Iterator[str]:
    with contextlib.suppress(OSError):
        for name in os.listdir(folder or "."):
            if name.endswith(".py"):
                yield name[:-3]
            elif name in sys.stdlib_module_names and os.path.exists(
                f"{folder or '.'}/{name}/__init__.py"
            ):
                yield name


def _pop_modules(packages: set[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}
