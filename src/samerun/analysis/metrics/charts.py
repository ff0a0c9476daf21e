"""Prepares curves for drawing: downsampled without losing a spike, and averaged over seeds."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence

from ...model.metrics import Series
from ...model.named_tuple import NamedTuple
from .merge import goes_forwards

Point = tuple[float, float]
#: Its rising steps, and its values.
_Run = tuple[Sequence[float], Sequence[float]]


class ChartLine(NamedTuple):
    """One run's line in a chart."""

    label: str
    points: list[Point]
    #: How many points were NaN or infinite, before it was thinned.
    not_finite: int


class Spread(NamedTuple):
    """The lowest, mean and highest value of several runs around a step."""

    step: float
    low: float
    mean: float
    high: float


class Curve(NamedTuple):
    """The lines of runs that differ only in their seed. One run has a spread only if smoothed."""

    lines: list[ChartLine]
    spread: list[Spread]

    @property
    def last(self) -> float:
        return _mean([line.points[-1][1] for line in self.lines])


class Chart(NamedTuple):
    metric: str
    #: One for each group of runs. It has no lines if no run of the group has the metric.
    curves: list[Curve]
    #: The x axis counts points instead of steps, because some run's steps go backwards.
    is_by_count: bool
    is_printed: bool

    @property
    def lines(self) -> list[ChartLine]:
        return [line for curve in self.curves for line in curve.lines]


def chart(
    metric: str, groups: Sequence[dict[str, Series]], stretches: int, *, smoothing: float = 0.0
) -> Chart:
    """The chart of a metric. Each group maps the labels of its runs to their series.

    `smoothing` is the share of a curve's length over which its mean is taken.
    """
    all_series = [series for group in groups for series in group.values()]
    is_by_count = not all(goes_forwards(series.steps) for series in all_series)
    curves = []
    for group in groups:
        runs = [(range(len(s)) if is_by_count else s.steps, s.values) for s in group.values()]
        lines = [
            ChartLine(label, downsample(steps, values, stretches), _count_not_finite(values))
            for label, (steps, values) in zip(group, runs, strict=True)
        ]
        has_mean = len(runs) > 1 or (runs and smoothing)
        curves.append(Curve(lines, list(spread(runs, stretches, smoothing)) if has_mean else []))
    return Chart(metric, curves, is_by_count, any(s.evidence == "printed" for s in all_series))


def downsample(steps: Sequence[float], values: Sequence[float], stretches: int) -> list[Point]:
    """Split a curve into equal stretches, and keep only its ends and the extremes of each."""
    if len(values) <= 2 * stretches:
        return list(zip(steps, values, strict=True))
    kept, size = {0, len(values) - 1}, math.ceil(len(values) / stretches)
    for start in range(0, len(values), size):
        kept.update(start + index for index in _extreme_indexes(values[start : start + size]))
    return [(steps[index], values[index]) for index in sorted(kept)]


def _extreme_indexes(values: Sequence[float]) -> Iterator[int]:
    """The indexes of the lowest and highest finite value, and of the first NaN, inf and -inf."""
    if finite := _finite(values):
        yield from (values.index(min(finite)), values.index(max(finite)))
    if len(finite) < len(values):
        yield from (values.index(end) for end in (math.inf, -math.inf) if end in values)
        yield from itertools.islice(
            itertools.compress(itertools.count(), map(math.isnan, values)), 1
        )


def spread(runs: Sequence[_Run], stretches: int, smoothing: float = 0.0) -> Iterator[Spread]:
    """The spread of several runs in each stretch of the longest run's steps.

    Each run counts with its mean in each stretch. A NaN or an infinity in one run makes the overall
    mean so too, since the mean of the others would look too good.
    """
    longest = max((steps for steps, _ in runs), key=lambda steps: (steps[-1], len(steps)))
    size = math.ceil(len(longest) / stretches)
    ends = list(dict.fromkeys((*longest[size - 1 :: size], longest[-1])))
    bounds = list(zip((-math.inf, *ends), ends, strict=False))
    reach = math.ceil(smoothing * len(ends) / 2)
    columns = [_smoothed([_mean_in(run, *bound) for bound in bounds], reach) for run in runs]
    for (before, end), *row in zip(bounds, *columns, strict=True):
        means = [mean for mean in row if mean is not None]
        middle = (longest[bisect.bisect(longest, before)] + end) / 2
        overall = _mean(means)
        low, high = (min(means), max(means)) if math.isfinite(overall) else (overall, overall)
        yield Spread(middle, low, overall, high)


def _mean_in(run: _Run, before: float, end: float) -> float | None:
    """None before a run's start and after its end. Between two points, it is on their line."""
    steps, values = run
    first, last = bisect.bisect(steps, before), bisect.bisect(steps, end)
    if first < last:
        return _mean(values[first:last])
    if not 0 < first < len(steps):
        return None
    share = (end - steps[first - 1]) / (steps[first] - steps[first - 1])
    return (1 - share) * values[first - 1] + share * values[first]


def _smoothed(means: list[float | None], reach: int) -> list[float | None]:
    """A centred moving average. It narrows towards the ends, and so neither lags nor leads."""
    known = [mean for mean in means if mean is not None]
    if not reach:
        return means
    reaches = (min(reach, n, len(known) - 1 - n) for n in range(len(known)))
    averages = (_mean(known[n - own : n + own + 1]) for n, own in enumerate(reaches))
    return [None if mean is None else next(averages) for mean in means]


def _mean(values: Sequence[float]) -> float:
    """The mean. Unlike `statistics.fmean`, it accepts infinities of both signs."""
    return sum(values) / len(values)


def _finite(values: Sequence[float]) -> Sequence[float]:
    return values if math.isfinite(sum(values)) else list(filter(math.isfinite, values))


def _count_not_finite(values: Sequence[float]) -> int:
    return 0 if math.isfinite(sum(values)) else len(values) - sum(map(math.isfinite, values))
