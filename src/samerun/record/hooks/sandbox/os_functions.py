"""Replaces built-in functions of `os` in a Trial. That is never done to a run of the user's."""

import functools
import os
from collections.abc import Callable
from typing import Any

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
    setattr(os, name, wrapper := _Wrapper(original, around))
    for supported in _SUPPORT_SETS:
        if original in supported:
            supported.add(wrapper)


class _Wrapper:
    """Like the built-in function, and unlike one of Python's, it becomes no method in a class."""

    def __init__(self, original: Callable[..., Any], around: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self.__module__ = "os"
        self._original, self._around = original, around

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._around(self._original, *arguments, **options)

    def __reduce__(self) -> str:
        return self._original.__name__
