"""Compares two curves of one metric, point by point."""

import itertools
import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence

from ...model.metrics import Series, int_if_whole
from ...model.named_tuple import NamedTuple
from ...model.result import Divergence
from .intervals import Overlap, overlap_at_two_intervals


class CurveComparison(NamedTuple):
    #: How many points were compared.
    points: int
    #: The first pair of values that differ in any bit.
    first_different: Divergence | None = None
    #: Whether all pairs of values are within the tolerance.
    is_close: bool = True
    #: The first point of one curve past the end of the other.
    first_extra: Divergence | None = None
    #: The first point that only one curve has, unless that curve simply goes on for longer.
    first_unpaired: Divergence | None = None
    #: Set if the two may be one curve that was logged at two intervals.
    overlap: Overlap | None = None


def are_equal(a: Series, b: Series) -> bool:
    """Whether two curves have the same steps, and the same values bit for bit."""
    return a.steps == b.steps and a.value_bytes() == b.value_bytes()


def has_all_points_of(a: Sequence[Series], b: Sequence[Series]) -> bool:
    """Whether A's curves have each point of B's. Steps count only if the script gave them."""

    def points(series: Series) -> Iterator[tuple[float, str]]:
        steps = itertools.repeat(0.0) if series.first_step is None else series.steps
        return zip(steps, map(repr, series.values), strict=False)

    def of_all(curves: Sequence[Series]) -> Counter[tuple[float, str]]:
        return Counter(itertools.chain.from_iterable(map(points, curves)))

    return of_all(a) >= of_all(b)


def have_other_steps(a: Series, b: Series) -> bool:
    """Whether two curves have points at other steps, and one does not just go on for longer."""
    shorter, longer = sorted((a.steps, b.steps), key=len)
    return shorter != longer[: len(shorter)]


def compare_curves(name: str, a: Series, b: Series, rtol: float) -> CurveComparison:
    """Pair the points by step. Points that workers logged in no fixed order are paired by size."""
    if a.unordered or b.unordered:
        common = Counter(map(repr, a.values)) & Counter(map(repr, b.values))
        a, b = _sorted_by_value(a, common), _sorted_by_value(b, common)
    if are_equal(a, b):
        return CurveComparison(len(a))
    steps, values_a, values_b = _paired(a, b)
    different, is_close = None, True
    for index, (step, x, y) in enumerate(zip(steps, values_a, values_b, strict=False)):
        if not _same_bits(x, y):
            different = different or Divergence(
                name, int_if_whole(step), x, y, earlier_at_step=steps[:index].count(step)
            )
            if not (is_close := math.isclose(x, y, rel_tol=rtol)):
                break
    is_prefix = not have_other_steps(a, b)
    if (different or not is_prefix) and (
        overlap := overlap_at_two_intervals(a, b, agree=different is None)
    ):
        return CurveComparison(0 if different else len(steps), overlap=overlap)
    return CurveComparison(
        points=len(steps),
        first_different=different,
        is_close=is_close,
        first_extra=_first_extra(name, a, b),
        first_unpaired=None if is_prefix else _first_unpaired(name, a, b),
    )


def _sorted_by_value(series: Series, common: Counter[str]) -> Series:
    """The values that both runs have come first, so that no unchanged one seems to have changed."""
    left = common.copy()

    def key(value: float) -> tuple[bool, bool, float]:
        left[repr(value)] -= 1
        return left[repr(value)] < 0, value != value, value

    ordered = Series(series.evidence)
    for value in sorted(series.values, key=key):
        ordered.add(None, value)
    return ordered


def _same_bits(x: float, y: float) -> bool:
    return (x == y and math.copysign(1, x) == math.copysign(1, y)) or (x != x and y != y)


def _paired(a: Series, b: Series) -> tuple[Sequence[float], Sequence[float], Sequence[float]]:
    """The steps that both curves have, and each curve's values at those steps."""
    if not have_other_steps(a, b):
        return min(a.steps, b.steps, key=len), a.values, b.values
    points_b, steps, values_a, values_b = dict(_keyed(b)), array("d"), [], []
    for key, value in _keyed(a):
        if key in points_b:
            steps.append(key[0])
            values_a.append(value)
            values_b.append(points_b[key])
    return steps, values_a, values_b


def _keyed(series: Series) -> Iterator[tuple[tuple[float, int], float]]:
    """Each value with its step and which occurrence of that step it is, since steps may repeat."""
    seen: Counter[float] = Counter()
    for step, value in zip(series.steps, series.values, strict=True):
        seen[step] += 1
        yield (step, seen[step]), value


def _first_unpaired(name: str, a: Series, b: Series) -> Divergence | None:
    points_a, points_b = dict(_keyed(a)), dict(_keyed(b))
    key = min(points_a.keys() ^ points_b.keys(), default=None)
    if key is None:
        return None
    return Divergence(name, int_if_whole(key[0]), points_a.get(key), points_b.get(key))


def _first_extra(name: str, a: Series, b: Series) -> Divergence | None:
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
