"""Replaces built-in functions of `os` in a Trial. That is never done to a run of the user's."""

import functools
import os
from collections.abc import Callable
from typing import Any

from ...core.patching import BuiltinWrapper

#: `shutil` chooses its safe way to delete a folder by what these hold.
_SUPPORT_SETS = (
    os.supports_dir_fd,
    os.supports_fd,
    os.supports_follow_symlinks,
    os.supports_effective_ids,
)


def wrap(name: str, around: Callable[..., Any]) -> None:
    """`around` is called with the original function, and then the arguments."""
    original = getattr(os, name)
    wrapper = BuiltinWrapper(original, functools.partial(around, original))
    wrapper.__module__ = "os"  # For pickle: `posix` keeps the original, which imports use.
    setattr(os, name, wrapper)
    for supported in _SUPPORT_SETS:
        if original in supported:
            supported.add(wrapper)
