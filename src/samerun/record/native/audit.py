"""Adds an audit hook, behind the compiled library's filter of events wherever that can be had."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from ...probes.command import ProbeError
from ...probes.python.stdlib_imports import standard_library_first
from .library import find_library

AuditHook = Callable[[str, tuple[Any, ...]], None]
ListenFor = Callable[[str], None]


def add_audit_hook(hook: AuditHook) -> ListenFor:
    """As `sys.addaudithook`, but `hook` may miss any event that is not named to the result."""
    with contextlib.suppress(ProbeError, OSError, ImportError, AttributeError):
        if listen_for := _add_filtered(hook, find_library()):
            return listen_for
    sys.addaudithook(hook)
    return lambda _event: None


def _add_filtered(hook: AuditHook, path: str) -> ListenFor | None:
    with standard_library_first():
        import ctypes

    library = ctypes.PyDLL(path)
    library.samerun_add_audit_hook.restype = ctypes.c_void_p
    library.samerun_listen_for.restype = ctypes.c_bool
    added = ctypes.c_void_p(library.samerun_add_audit_hook(ctypes.py_object(hook)))

    def listen_for(event: str) -> None:
        if not library.samerun_listen_for(added, event.encode()):
            raise MemoryError

    return listen_for if added else None
