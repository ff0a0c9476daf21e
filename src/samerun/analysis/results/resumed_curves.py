"""Lines up a resumed run's curve with that of the run which went on without a break."""

import bisect
import math
from array import array

from ...model.metrics import Series
from ...model.named_tuple import NamedTuple
from ..metrics.merge import goes_forwards


class ResumePoint(NamedTuple):
    """Where in the whole run the other one resumed."""

    #: The share of the whole run's optimizer steps that lies before it, if that is known.
    share: float | None
    #: Both runs end at the same step, as far as anything shows.
    has_same_end: bool
    #: The resumed run has the points of its earlier attempts.
    has_beginning: bool


def begins_later(whole: Series, tail: Series) -> bool:
    """Whether the steps of `tail` carry on from some way into `whole`, at the same interval."""
    if None in (whole.first_step, tail.first_step) or min(len(whole), len(tail)) < 2:
        return False
    stride = tail.steps[-1] - tail.steps[-2]
    if stride != whole.steps[-1] - whole.steps[-2] or not goes_forwards(whole.steps):
        return False
    # One script may count from 0 and the other from 1, so a single point proves nothing by itself.
    is_second = (tail.steps[0], tail.values[0]) == (whole.steps[1], whole.values[1])
    return is_second or tail.steps[0] > whole.steps[1]


def lined_up(whole: Series, tail: Series, point: ResumePoint) -> tuple[Series, Series]:
    """The parts of the two that correspond, with the steps of `whole`."""
    if tail.appended_from is not None:
        count = min(len(whole), len(tail))
        if whole.first(count).value_bytes() == tail.first(count).value_bytes():
            return whole, _with_steps_of(whole, tail)
        tail = tail.after(tail.appended_from)  # The earlier attempt went on past its checkpoint.
    elif point.has_beginning:
        return whole, tail
    elif tail.first_step is not None and goes_forwards(whole.steps):
        skipped = bisect.bisect_left(whole.steps, tail.steps[0])
        if skipped:
            return whole.after(skipped) if skipped < len(whole) else whole, tail
    skipped = _points_before(len(whole), len(tail), point)
    if not 0 <= skipped < len(whole):
        return whole, tail
    return (rest := whole.after(skipped)), _with_steps_of(rest, tail)


def _points_before(whole: int, tail: int, point: ResumePoint) -> int:
    """For steps that say nothing: there are none, or they count from 0 again."""
    if point.share is None:
        return whole - tail if point.has_same_end else 0
    expected = whole * point.share
    is_plausible = point.has_same_end and abs(whole - tail - expected) < 2
    return whole - tail if is_plausible else math.floor(round(expected, 9))


def _with_steps_of(whole: Series, tail: Series) -> Series:
    renumbered = tail.first(len(tail))
    beyond = (whole.steps[-1] + number for number in range(1, len(tail) - len(whole) + 1))
    renumbered.steps = whole.steps[: len(tail)] + array("d", beyond)
    renumbered.first_step = whole.first_step
    return renumbered
