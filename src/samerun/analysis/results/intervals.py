"""Whether two curves are one and the same, logged at two intervals.

A script logs every so many steps either the latest value, or the mean or sum since it last logged.
So each point of the coarser curve must follow from a window of the finer one's, to its last digit.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Literal

from ...model.metrics import Series

#: A mean that was summed in float32, in another order, is about this far off.
_RELATIVE_ERROR = 1e-5
#: With more of the finer curve's points than this share, a curve has only lost some.
_MOST_POINTS = 0.75
_MOST_DECIMALS = 12
#: At most this share of a curve may come after the last point that the other one confirms.
_LONGEST_TAIL = 0.2
#: So many points, beside twice as many as it has, show how a curve went before its tail.
_FEWEST_BEFORE = 5

#: Whether the points that can be compared speak for all of both curves.
Overlap = Literal["covering", "sparse"]


def overlap_at_two_intervals(a: Series, b: Series, *, agree: bool) -> Overlap | None:
    """None if they cannot be one curve. `agree` says that they are equal at every shared step."""
    coarse, fine = sorted((a, b), key=len)
    if confirmed := _confirmed_by_windows(coarse, fine):
        return "covering" if _has_plain_tail(fine, confirmed) else "sparse"
    if not (agree and _are_evenly_spaced_apart(coarse, fine)):
        return None
    shared = set(a.steps) & set(b.steps)
    is_covered = len(shared) > 1 and all(
        _has_plain_tail(one, one.steps.index(max(shared)) + 1) for one in (a, b)
    )
    return "covering" if is_covered else "sparse"


def _has_plain_tail(series: Series, confirmed: int) -> bool:
    """Whether the points after the confirmed ones are few, and go on as those before them went."""
    if not (tail := series.values[confirmed:]):
        return True
    if len(tail) > _LONGEST_TAIL * len(series):
        return False
    before = series.values[max(confirmed - 2 * len(tail) - _FEWEST_BEFORE, 0) : confirmed]
    if not all(map(math.isfinite, itertools.chain(before, tail))):
        return all(repr(value) == repr(before[-1]) for value in tail)
    low, high = min(before), max(before)
    return low - (high - low) <= min(tail) and max(tail) <= high + (high - low)


def _confirmed_by_windows(coarse: Series, fine: Series) -> int:
    """How many of the finer curve's points the coarser one sums up; 0 if it does not."""
    if len(coarse) > _MOST_POINTS * len(fine):
        return 0
    ratio = len(fine) / len(coarse)
    widths = {math.floor(ratio), math.ceil(ratio), (len(fine) - 1) // max(len(coarse) - 1, 1)}
    rounding = _rounding_of(coarse, fine)
    return max((_follows(coarse, fine, n, rounding) for n in widths if n > 1), default=0)


def _are_evenly_spaced_apart(coarse: Series, fine: Series) -> bool:
    """As at intervals of 7 and 10, where no window of one is made of the other's."""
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
    fitting = (n for n in range(_MOST_DECIMALS) if all(round(v, n) == v for v in values))
    return 10.0 ** -next(fitting, _MOST_DECIMALS)


def _follows(coarse: Series, fine: Series, width: int, rounding: float) -> int:
    """How far it does. A window may be shorter, or leave points out, where an epoch ends.

    A single mean may fit by chance, and so proves nothing.
    """
    has_steps, done, means = None not in (coarse.first_step, fine.first_step), 0, 0
    for step, value in zip(coarse.steps, coarse.values, strict=True):
        others = range(done + 1, min(done + 2 * width, len(fine) + 1))
        for end in itertools.chain([done + width] if done + width in others else [], others):
            if has_steps and fine.steps[end - 1] != step:
                continue
            if _is_summary(value, fine.values[max(done, end - width) : end], rounding):
                done, means = end, means + (repr(value) != repr(fine.values[end - 1]))
                break
        else:
            return 0
    return done if len(fine) - done < width and means != 1 else 0


def _is_summary(value: float, window: Sequence[float], rounding: float) -> bool:
    """The window's last value, its mean or its sum; or, as for a perplexity, its geometric mean."""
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
    """Whether their steps show that they have one interval, though one may go on for longer."""
    shorter, longer = sorted((a.steps, b.steps), key=len)
    tells_time = a.first_step is not None and len(set(longer)) == len(longer)
    return shorter == longer[: len(shorter)] and (len(a) == len(b) or tells_time)
