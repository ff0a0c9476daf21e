"""Calls a Trial good or bad by one metric, for runs that do not repeat bit for bit."""

import math
import statistics
from collections.abc import Sequence

from ...model.errors import SamerunError
from ...model.named_tuple import NamedTuple

#: A noisy metric is repeated until its mean lies this many standard errors from the threshold.
_STANDARD_ERRORS = 3
MAX_REPEATS = 5


class MetricThreshold(NamedTuple):
    """A metric's values in the good and the bad run, and the value that separates them."""

    good: float
    bad: float
    threshold: float
    #: The standard deviation between runs of one Setup.
    noise: float = 0.0

    def is_bad(self, value: float) -> bool | None:
        """Whether a value is on the bad side. None if it is NaN and neither run's value is."""
        if not math.isfinite(self.threshold):
            return math.isfinite(value) == math.isfinite(self.bad)
        if math.isnan(value):
            if math.isnan(self.bad):
                return True
            return False if math.isnan(self.good) else None
        higher_is_bad = self.bad > self.threshold or self.good < self.threshold
        return value > self.threshold if higher_is_bad else value < self.threshold

    def is_settled(self, values: Sequence[float]) -> bool:
        """Whether these repeats of one Setup are enough to tell its side of the threshold."""
        distance = abs(statistics.fmean(values) - self.threshold)
        return not distance < _STANDARD_ERRORS * self.noise / math.sqrt(len(values))


def estimate_threshold(
    good: Sequence[float], bad: Sequence[float], threshold: float | None
) -> MetricThreshold:
    """Estimate the noise from repeats of both runs. The threshold defaults to their midpoint."""
    means = statistics.fmean(good), statistics.fmean(bad)
    varying = [side for side in (good, bad) if len(side) > 1 and all(map(math.isfinite, side))]
    noise = math.sqrt(statistics.fmean(map(statistics.variance, varying))) if varying else 0.0
    return MetricThreshold(*means, sum(means) / 2 if threshold is None else threshold, noise)


def check_threshold(scale: MetricThreshold, metric: str) -> None:
    """Raise unless the threshold separates the good value from the bad one."""
    if scale.is_bad(scale.good) is not False or not scale.is_bad(scale.bad):
        raise SamerunError(
            f"--threshold {scale.threshold:g} must lie between the values of {metric}: "
            f"{scale.good:g} in GOOD, and {scale.bad:g} in BAD"
        )
