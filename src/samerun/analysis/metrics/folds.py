"""One curve that holds the points of several folds, seeds or workers."""

import itertools
import operator
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from ...model.metrics import Series
from .merge import goes_forwards

#: More points than this, with no step and no fold, are taken for the workers' curves.
MAX_SCORES = 100


def has_several_folds(series: Series) -> bool:
    """Whether its last value is that of just one fold or worker among several."""
    if series.writers > 1 or series.folds is None:
        return series.writers > 1
    # Steps that only rise are those of one training, which may have a seed for each episode.
    return series.first_step is None or not all(map(operator.lt, series.steps, series.steps[1:]))


def has_mixed_folds(series: Series) -> bool:
    """Whether it has several that are not whole curves, one after the other in a fixed order."""
    if not has_several_folds(series):
        return False
    if series.writers > 1 or series.first_step is None:
        return True
    folds = series.folds or ()
    has_one_point_each = len(set(folds)) == len(folds)
    return has_one_point_each or not goes_forwards(folds)


def last_values(a: Series, b: Series) -> tuple[float, float]:
    """Of one metric in two runs. If either has several folds, they are the means of all folds."""
    if has_several_folds(a) or has_several_folds(b):
        a, b = mean_of_folds(a), mean_of_folds(b)
    return a.values[-1], b.values[-1]


def mean_of_folds(series: Series) -> Series:
    """The mean at each step. A fold that has stopped early counts with its last value.

    A few points with no step and no fold are taken for scores, and become one point.
    """
    means = Series(series.evidence)
    if series.first_step is None and series.folds is None:
        if len(series) > max(series.writers, MAX_SCORES):
            return series
        means.add(None, _mean(series.values))
        return means
    folds = series.folds or _folds_by_nearness(series)
    steps = series.steps if series.first_step is not None else _counts_within(folds)
    points = sorted(zip(steps, folds, series.values, strict=True), key=lambda point: point[0])
    latest: dict[float, list[float]] = {}
    for step, at_step in itertools.groupby(points, lambda point: point[0]):
        new = defaultdict[float, list[float]](list)
        for _, fold, value in at_step:
            # A named fold comes to a step again in each epoch. A worker does so with a new task.
            new[fold] = [value] if series.has_named_folds else [*new[fold], value]
        latest |= new
        values = list(itertools.chain.from_iterable(latest.values()))
        means.add(None if series.first_step is None else step, _mean(values))
    return means


def _mean(values: Sequence[float]) -> float:
    return sum(sorted(values)) / len(values)  # Sorted, so that the sum is rounded alike.


def _counts_within(folds: Sequence[float]) -> list[float]:
    counters = defaultdict[float, Iterator[int]](itertools.count)
    return [next(counters[fold]) for fold in folds]


def _folds_by_nearness(series: Series) -> Sequence[float]:
    """If curves begin together and end apart, a point continues the curve that is nearest to it.

    Otherwise all count as one, which gives the plain mean at each step.
    """
    counts, folds = Counter(series.steps), array("d", bytes(8 * len(series)))
    if not max(counts.values()) == counts[min(counts)] > counts[max(counts)]:
        return folds
    in_order = sorted(range(len(series)), key=lambda n: (series.steps[n], series.values[n]))
    latest = dict(enumerate(series.values[n] for n in in_order[: counts[min(counts)]]))
    going_on = list(latest)
    for step, indexes in itertools.groupby(in_order, series.steps.__getitem__):
        free, going_on = going_on if counts[step] <= len(going_on) else list(latest), []
        for index in indexes:
            _, fold = min((abs(latest[one] - series.values[index]), one) for one in free)
            free.remove(fold)
            going_on.append(fold)
            folds[index], latest[fold] = fold, series.values[index]
    return folds


def in_the_order_of_folds(a: Series, b: Series) -> Series:
    """B, with its folds taking turns as they did in A. Both must have named folds."""
    assert a.folds
    assert b.folds
    waiting = defaultdict[float, deque[int]](deque)
    for index, fold in enumerate(b.folds):
        waiting[fold].append(index)
    order = [waiting[fold].popleft() for fold in a.folds if waiting[fold]]
    return b.in_order([*order, *sorted(itertools.chain.from_iterable(waiting.values()))])
