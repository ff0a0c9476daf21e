"""What makes a Trial good or bad, where results are not compared bit for bit."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ...model.errors import SamerunError

#: A noisy metric is repeated until its mean lies so many standard errors from the threshold.
_STANDARD_ERRORS = 3
MAX_REPEATS = 5


class MetricThreshold(NamedTuple):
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


def estimate_threshold(
    good: Sequence[float], bad: Sequence[float], threshold: float | None
) -> MetricThreshold:
    """From the values of several runs of GOOD and of BAD. The threshold defaults to the middle."""
    means = statistics.fmean(good), statistics.fmean(bad)
    varying = [side for side in (good, bad) if len(side) > 1 and all(map(math.isfinite, side))]
    noise = math.sqrt(statistics.fmean(map(statistics.variance, varying))) if varying else 0.0
    return MetricThreshold(*means, sum(means) / 2 if threshold is None else threshold, noise)


def check_threshold(scale: MetricThreshold, metric: str) -> None:
    if scale.is_bad(scale.good) is not False or not scale.is_bad(scale.bad):
        raise SamerunError(
            f"--threshold {scale.threshold:g} must lie between the values of {metric}: "
            f"{scale.good:g} in GOOD, and {scale.bad:g} in BAD"
        )
