"""Adds an audit hook, behind the compiled library's filter of events wherever that can be had."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from ...probes.command import ProbeError
from . import library

AuditHook = Callable[[str, tuple[Any, ...]], None]
ListenFor = Callable[[str], None]


def add_audit_hook(hook: AuditHook) -> ListenFor:
    """As `sys.addaudithook`, but `hook` may miss any event that is not named to the result."""
    if sys.version_info >= (3, 11):
        with contextlib.suppress(ProbeError, OSError):
            if listen_for := _add_filtered(hook):
                return listen_for
    sys.addaudithook(hook)
    return lambda _event: None


def _add_filtered(hook: AuditHook) -> ListenFor | None:
    add_event = library.function("listen_for", "c_bool", "c_void_p", "c_char_p")
    added = library.function("add_audit_hook", "c_void_p", "py_object")(hook)

    def listen_for(event: str) -> None:
        if not add_event(added, event.encode()):
            raise MemoryError

    return listen_for if added else None
