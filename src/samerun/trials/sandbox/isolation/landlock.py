"""Has the kernel confine the writes of this process and all that it starts. See landlock(7)."""

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Iterable

# From the kernel's `linux/landlock.h`. The calls have these numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _RULE_PATH_BENEATH = 1, 1
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
#: Removing, making and moving entries of a folder.
_CHANGE_ENTRIES = sum(1 << bit for bit in range(4, 14))
_PR_SET_NO_NEW_PRIVS = 38


def _call(number: int, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    result: int = ctypes.CDLL(None, use_errno=True).syscall(ctypes.c_long(number), *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def version() -> int:
    """Landlock's ABI version, or 0 if unusable. Version 1 forbids all moves between folders."""
    if sys.platform != "linux" or os.environ.get("SAMERUN_LANDLOCK") == "off":
        return 0
    with contextlib.suppress(OSError):
        found = _call(_CREATE_RULESET, None, 0, _ASK_VERSION)
        return found if found > 1 else 0
    return 0


def confine(writable: Iterable[str]) -> None:
    """Forbids writes outside these paths, for good. A path that does not exist is skipped."""
    on_files = _WRITE_FILE | (_TRUNCATE if version() >= 3 else 0)
    handled = struct.pack("Q", on_files | _CHANGE_ENTRIES)
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)
    try:
        for path in filter(os.path.exists, writable):
            rights = on_files | (_CHANGE_ENTRIES if os.path.isdir(path) else 0)
            place = os.open(path, os.O_PATH)
            try:
                _call(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
            finally:
                os.close(place)
        ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
