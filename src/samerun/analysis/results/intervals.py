"""Whether two curves are the same curve, logged at two intervals.

Every so many steps, a script logs either the latest value, or the mean or sum since it last logged.
So each point of the coarse curve must follow from a window of the fine curve, to its last digit.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Literal

from ...model.metrics import Series

#: A mean that was summed in float32, in another order, is about this far off.
_RELATIVE_ERROR = 1e-5
#: A curve with more than this share of the other's points has lost some, and has no other interval.
_MAX_COARSE_SHARE = 0.75
_MAX_DECIMALS = 12
#: The tail of a curve comes after the last point that the other curve confirms.
_MAX_TAIL_SHARE = 0.2
#: A tail is compared with the points before it: twice as many as it has, plus this many.
_POINTS_BEFORE_TAIL = 5

#: Whether the points that can be compared cover both curves, or are too sparse to tell.
Overlap = Literal["covering", "sparse"]


def overlap_at_two_intervals(a: Series, b: Series, *, agree: bool) -> Overlap | None:
    """How well the curves overlap, or None if they cannot be the same curve.

    `agree` says that they are equal at every step that both have.
    """
    coarse, fine = sorted((a, b), key=len)
    if confirmed := _confirmed_by_windows(coarse, fine):
        return "covering" if _tail_continues_curve(fine, confirmed) else "sparse"
    if not (agree and _have_different_even_strides(coarse, fine)):
        return None
    shared = set(a.steps) & set(b.steps)
    is_covered = len(shared) > 1 and all(
        _tail_continues_curve(one, one.steps.index(max(shared)) + 1) for one in (a, b)
    )
    return "covering" if is_covered else "sparse"


def _tail_continues_curve(series: Series, confirmed: int) -> bool:
    """Whether the points after the first `confirmed` are few, and have no jump or new NaN."""
    if not (tail := series.values[confirmed:]):
        return True
    if len(tail) > _MAX_TAIL_SHARE * len(series):
        return False
    before = series.values[max(confirmed - 2 * len(tail) - _POINTS_BEFORE_TAIL, 0) : confirmed]
    if not all(map(math.isfinite, itertools.chain(before, tail))):
        return all(repr(value) == repr(before[-1]) for value in tail)
    low, high = min(before), max(before)
    return low - (high - low) <= min(tail) and max(tail) <= high + (high - low)


def _confirmed_by_windows(coarse: Series, fine: Series) -> int:
    """How many points of the fine curve the coarse one summarizes; 0 if it is no summary."""
    if len(coarse) > _MAX_COARSE_SHARE * len(fine):
        return 0
    ratio = len(fine) / len(coarse)
    widths = {math.floor(ratio), math.ceil(ratio), (len(fine) - 1) // max(len(coarse) - 1, 1)}
    rounding = _rounding_of(coarse, fine)
    return max((_points_summarized(coarse, fine, n, rounding) for n in widths if n > 1), default=0)


def _have_different_even_strides(coarse: Series, fine: Series) -> bool:
    """Whether the curves span the same steps at even strides that differ, such as 7 and 10."""
    strides = [set(map(operator.sub, s.steps[1:], s.steps)) for s in (coarse, fine)]
    if any(len(found) != 1 for found in strides) or strides[0] == strides[1]:
        return False
    widest = max(*strides[0], *strides[1])
    return all(abs(coarse.steps[end] - fine.steps[end]) < widest for end in (0, -1))


def _rounding_of(coarse: Series, fine: Series) -> float:
    """The unit of the last digit that was printed."""
    if fine.evidence != "printed":
        return 0.0
    values = list(filter(math.isfinite, itertools.chain(coarse.values[:100], fine.values[:100])))
    fitting = (n for n in range(_MAX_DECIMALS) if all(round(v, n) == v for v in values))
    return 10.0 ** -next(fitting, _MAX_DECIMALS)


def _points_summarized(coarse: Series, fine: Series, width: int, rounding: float) -> int:
    """How many points of the fine curve the coarse one summarizes, in windows of `width`.

    At the end of an epoch, a window may be shorter or skip points. The answer is 0 if a point fits
    no window, or if only one point is a mean, since that could fit by chance.
    """
    has_steps, done, means = None not in (coarse.first_step, fine.first_step), 0, 0
    for step, value in zip(coarse.steps, coarse.values, strict=True):
        ends = range(done + 1, min(done + 2 * width, len(fine) + 1))
        for end in itertools.chain([done + width] if done + width in ends else [], ends):
            if has_steps and fine.steps[end - 1] != step:
                continue
            if _is_summary(value, fine.values[max(done, end - width) : end], rounding):
                done, means = end, means + (repr(value) != repr(fine.values[end - 1]))
                break
        else:
            return 0
    return done if len(fine) - done < width and means != 1 else 0


def _is_summary(value: float, window: Sequence[float], rounding: float) -> bool:
    """Whether a value is the window's last value, mean, sum or (as for a perplexity) geomean."""
    if repr(value) == repr(window[-1]):
        return True
    if len(window) == 1 or not math.isfinite(total := sum(window)):
        return False
    summaries = [(total / len(window), rounding), (total, rounding * (len(window) + 1) / 2)]
    if min(window) > 0:
        geometric = math.exp(sum(map(math.log, window)) / len(window))
        summaries.append((geometric, rounding * (1 + geometric / min(window)) / 2))
    return any(
        abs(value - summary) <= error + _RELATIVE_ERROR * abs(value) for summary, error in summaries
    )


def are_logged_alike(a: Series, b: Series) -> bool:
    """Whether the steps of two curves show the same logging interval. One may be longer."""
    shorter, longer = sorted((a.steps, b.steps), key=len)
    has_unique_steps = a.first_step is not None and len(set(longer)) == len(longer)
    return shorter == longer[: len(shorter)] and (len(a) == len(b) or has_unique_steps)
