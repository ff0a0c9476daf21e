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


def crash_alike(a: Ending, b: Ending) -> bool:
    """Whether two runs crashed in the same way, or neither crashed."""
    if not (has_crashed(a) and has_crashed(b)):
        return has_crashed(a) == has_crashed(b)
    errors = {normalize_error(ending.error or "") for ending in (a, b)}
    # An older record does not say which error a script caught before it exited.
    is_unknown = "" in errors and (a.was_caught or b.was_caught)
    return (a.exit_code, a.signal) == (b.exit_code, b.signal) and (len(errors) == 1 or is_unknown)


def normalize_error(error: str) -> str:
    """The error with its paths, addresses, ids and numbers replaced by `#`."""
    return _VARYING_PARTS.sub("#", error)
