"""Whether a run crashed, and whether two runs crashed in the same way."""

import re
import signal

from ...model.run import Ending

_CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
#: Paths, addresses, ids and counts differ between two crashes of one kind.
_VARYING_PARTS = re.compile(
    r"""
    (?<![\w.]) /[^\s'"]+ | 0x[0-9a-f]+
    | (?<![a-z0-9]) (?:
        [0-9a-f]{8} (?:-[0-9a-f]{4}){3} -[0-9a-f]{12}  # A UUID.
        | [0-9a-f]{8,} | (?=[a-f]*\d) [0-9a-f]{6,}
        | (?=[a-z]*\d) [a-z0-9]{20,} | (?: [a-z]*\d+ (?!\d) ){3,} [a-z]*  # Unlike `BatchNorm2d`.
        | tmp[a-z0-9_]{8}  # As `tempfile` names it.
        | (?: (?<=id[ =:]) | (?<=id:[ ]) ) (?=[a-z_-]*\d) [\w-]+
    ) (?![a-z0-9])
    | \d+
    """,
    re.IGNORECASE | re.VERBOSE,
)


def has_crashed(ending: Ending) -> bool:
    """Whether a run failed by itself. A run that was stopped from outside has not crashed."""
    return (ending.status == "failed" and not ending.interrupted) or ending.signal in _CRASH_SIGNALS


def crash_signature(ending: Ending) -> tuple[object, ...] | None:
    """Equal for two runs that crashed in the same way. None for a run that did not crash."""
    if not has_crashed(ending):
        return None
    return ending.exit_code, ending.signal, normalize_error(ending.error or "")


def normalize_error(error: str) -> str:
    """The error with its paths, addresses, ids and numbers replaced by `#`."""
    return _VARYING_PARTS.sub("#", error)
