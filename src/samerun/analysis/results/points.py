"""Two curves of one metric, point by point."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model.metrics import Series, int_if_whole
from ...model.result import Divergence
from .intervals import Overlap, overlap_at_two_intervals


class CurveComparison(NamedTuple):
    #: How many points were compared.
    points: int
    #: The first pair of values that differ in any bit, and whether all are within the tolerance.
    different: Divergence | None = None
    is_close: bool = True
    #: The first point past the other side's end, and the first that only one side has.
    beyond: Divergence | None = None
    unpaired: Divergence | None = None
    #: It is set if they may be one curve, logged at two intervals.
    overlap: Overlap | None = None


def are_equal(a: Series, b: Series) -> bool:
    return a.steps == b.steps and a.value_bytes() == b.value_bytes()


def compare_curves(name: str, a: Series, b: Series, rtol: float) -> CurveComparison:
    if a.unordered or b.unordered:
        a, b = _by_value(a), _by_value(b)
    if are_equal(a, b):
        return CurveComparison(len(a))
    steps, ours, theirs = _paired(a, b)
    different, is_close = None, True
    for step, x, y in zip(steps, ours, theirs, strict=False):
        if not _same_bits(x, y):
            different = different or Divergence(name, int_if_whole(step), x, y)
            if not (is_close := math.isclose(x, y, rel_tol=rtol)):
                break
    shorter, longer = sorted((a, b), key=len)
    is_prefix = longer.steps[: len(shorter)] == shorter.steps
    if (different or not is_prefix) and (
        overlap := overlap_at_two_intervals(a, b, agree=different is None)
    ):
        return CurveComparison(0 if different else len(steps), overlap=overlap)
    unpaired = None if is_prefix else _unpaired(name, a, b)
    return CurveComparison(len(steps), different, is_close, _beyond(name, a, b), unpaired)


def _by_value(series: Series) -> Series:
    ordered = Series(series.evidence)
    for value in sorted(series.values, key=lambda value: (value != value, value)):
        ordered.add(None, value)
    return ordered


def _same_bits(x: float, y: float) -> bool:
    return (x == y and math.copysign(1, x) == math.copysign(1, y)) or (x != x and y != y)


def _paired(a: Series, b: Series) -> tuple[Sequence[float], Sequence[float], Sequence[float]]:
    """The steps that both have, and each one's values there. A step that repeats pairs in order."""
    shorter, longer = sorted((a.steps, b.steps), key=len)
    if shorter == longer[: len(shorter)]:
        return shorter, a.values, b.values
    others, steps, ours, theirs = dict(_keyed(b)), array("d"), [], []
    for key, value in _keyed(a):
        if key in others:
            steps.append(key[0])
            ours.append(value)
            theirs.append(others[key])
    return steps, ours, theirs


def _keyed(series: Series) -> Iterator[tuple[tuple[float, int], float]]:
    seen: Counter[float] = Counter()
    for step, value in zip(series.steps, series.values, strict=True):
        seen[step] += 1
        yield (step, seen[step]), value


def _unpaired(name: str, a: Series, b: Series) -> Divergence | None:
    ours, theirs = dict(_keyed(a)), dict(_keyed(b))
    key = min(ours.keys() ^ theirs.keys(), default=None)
    return key and Divergence(name, int_if_whole(key[0]), ours.get(key), theirs.get(key))


def _beyond(name: str, a: Series, b: Series) -> Divergence | None:
    for longer, shorter in ((a, b), (b, a)):
        if len(longer) > len(shorter) and longer.steps[: len(shorter)] == shorter.steps:
            index: int | None = len(shorter)
        else:
            end = max(shorter.steps)
            index = next((i for i, step in enumerate(longer.steps) if step > end), None)
        if index is not None:
            step, value = int_if_whole(longer.steps[index]), longer.values[index]
            return Divergence(name, step, *((value, None) if longer is a else (None, value)))
    return None
