"""What makes a Trial good or bad, where results are not compared bit for bit."""

import math
import re
import signal
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ...model.errors import SamerunError
from ...model.run import Ending

#: A noisy metric is repeated until its mean lies so many standard errors from the threshold.
_STANDARD_ERRORS = 3
MAX_REPEATS = 5
_FAULTS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
#: Paths, addresses, ids and counts differ between two crashes of one kind.
_INCIDENTAL = re.compile(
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
    """By a fault of its own. One that was stopped from outside has only been cut short."""
    return (ending.status == "failed" and not ending.interrupted) or ending.signal in _FAULTS


def manner_of(ending: Ending) -> tuple[object, ...] | None:
    """Equal for two runs that crashed in the same way. None for a run that did not crash."""
    if not has_crashed(ending):
        return None
    return ending.exit_code, ending.signal, without_incidentals(ending.error or "")


def without_incidentals(error: str) -> str:
    return _INCIDENTAL.sub("#", error)


class Scale(NamedTuple):
    """Which values of a metric are bad."""

    good: float
    bad: float
    threshold: float
    #: The standard deviation between runs of one Setup.
    noise: float = 0.0

    def is_bad(self, value: float) -> bool | None:
        """None for a value that is like neither run's: NaN, where both have a number."""
        if not math.isfinite(self.threshold):
            return math.isfinite(value) == math.isfinite(self.bad)
        if math.isnan(value):
            return True if math.isnan(self.bad) else False if math.isnan(self.good) else None
        is_rising = self.bad > self.threshold or self.good < self.threshold
        return value > self.threshold if is_rising else value < self.threshold

    def is_settled(self, values: Sequence[float]) -> bool:
        """Whether so many runs tell on which side of the threshold their Setup lies."""
        distance = abs(statistics.fmean(values) - self.threshold)
        return not distance < _STANDARD_ERRORS * self.noise / math.sqrt(len(values))


def scale_of(good: Sequence[float], bad: Sequence[float], threshold: float | None) -> Scale:
    """From the values of several runs of GOOD and of BAD. The threshold defaults to the middle."""
    means = statistics.fmean(good), statistics.fmean(bad)
    varying = [side for side in (good, bad) if len(side) > 1 and all(map(math.isfinite, side))]
    noise = math.sqrt(statistics.fmean(map(statistics.variance, varying))) if varying else 0.0
    return Scale(*means, sum(means) / 2 if threshold is None else threshold, noise)


def check_threshold(scale: Scale, metric: str) -> None:
    if scale.is_bad(scale.good) is not False or not scale.is_bad(scale.bad):
        raise SamerunError(
            f"--threshold {scale.threshold:g} must lie between the values of {metric}: "
            f"{scale.good:g} in GOOD, and {scale.bad:g} in BAD"
        )
