"""Student's t, for paired differences. SciPy would do, but installing it could move NumPy."""

import bisect
import functools
import math
import statistics
from collections.abc import Sequence

#: The chance of any false `better` or `worse` in one comparison.
FALSE_ALARM_RATE = 0.05
#: A number of seeds "would likely settle it" if it does so four times in five.
_LIKELY = statistics.NormalDist().inv_cdf(0.8)
MAX_SEEDS = 1000


def confidence_for(verdicts: int) -> float:
    """Bonferroni's correction, which holds however the metrics depend on one another."""
    return 1 - FALSE_ALARM_RATE / verdicts


def _central_mass(angle: float, degrees: int) -> float:
    """P(|T| < √degrees · tan(angle)), by the finite series that whole degrees of freedom have."""
    cosine, is_odd = math.cos(angle), degrees % 2
    total, term = 0.0, cosine if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if is_odd else math.sin(angle) * total


@functools.cache
def critical_t(confidence: float, degrees: int) -> float:
    """The t for which P(|T| < t) is `confidence`."""
    low, high = 0.0, math.pi / 2
    while (middle := (low + high) / 2) not in (low, high):
        low, high = (middle, high) if _central_mass(middle, degrees) < confidence else (low, middle)
    return math.sqrt(degrees) * math.tan(middle)


def mean(values: Sequence[float]) -> float:
    """Of finite numbers. That of equal ones is exactly their value, and none overflows."""
    return values[0] + math.fsum(value / len(values) - values[0] / len(values) for value in values)


def _spread(values: Sequence[float]) -> float:
    centre = mean(values)
    return math.hypot(*(value - centre for value in values)) / math.sqrt(len(values) - 1)


def interval(differences: Sequence[float], confidence: float) -> tuple[float, float]:
    """For the true mean of two or more differences."""
    count, centre = len(differences), mean(differences)
    margin = critical_t(confidence, count - 1) * _spread(differences) / math.sqrt(count)
    return centre - margin, centre + margin


def seeds_to_settle(
    differences: Sequence[float], tolerance: float, confidence: float
) -> int | None:
    """If their mean and spread are the true ones. None where it takes more than `MAX_SEEDS`."""
    change, spread = abs(mean(differences)), _spread(differences)
    room = change if change > tolerance else tolerance - change

    def is_enough(count: int) -> bool:
        return (critical_t(confidence, count - 1) + _LIKELY) * spread / math.sqrt(count) < room

    counts = range(len(differences) + 1, MAX_SEEDS + 1)
    place = bisect.bisect_left(counts, True, key=is_enough)
    return counts[place] if place < len(counts) else None
