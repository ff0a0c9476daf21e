"""Loads the optional C libraries that `hatch_build.py` compiles."""

import contextlib
import os
from collections.abc import Callable
from typing import Any


def c_function(
    folder: str, library: str, name: str, result: str, *arguments: str
) -> Callable[..., Any] | None:
    """The types of its `result` and `arguments` go by their names in `ctypes`, or are `void`.

    None if there is no such library for this machine.
    """
    with contextlib.suppress(OSError, ImportError):
        import ctypes

        function = ctypes.CDLL(os.path.join(folder, f"{library}-{os.uname().machine}.so"))[name]
        function.restype = None if result == "void" else getattr(ctypes, result)
        function.argtypes = [getattr(ctypes, argument) for argument in arguments]
        return function
    return None
