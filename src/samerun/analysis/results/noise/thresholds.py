"""When a distance counts as large. `rows` are the distances of two runs at all their samples."""

from ....model.named_tuple import NamedTuple
from ..step_limit import FIRST_STEPS
from .distances import Distances


class Limits(NamedTuple):
    #: The ratio from which a difference stands out: beside the noise at its own step, and beside
    #: that of later steps too.
    same_step: float
    later_steps: float
    #: A first difference of more than this share is no rounding error.
    rounding: float


#: One buffer or one stretch of a curve has far fewer numbers than a model, and so varies more.
_LIMITS = {"metrics": Limits(3, 10, 0.01), "buffers": Limits(3, 10, 0.2)}
_FOR_WEIGHTS = Limits(1.5, 3, 0.2)
#: One ReLU that rounding tips over often makes a smaller one.
_SMALLEST_JUMP = 1e-3
#: A first difference of weights that is this large, and so many times the noise, is no such jump.
_LARGE_START, _LARGE_START_RATIO = 1e-2, 10
#: A metric that ends further apart than this share stands out if it exceeds the noise at all.
_LARGE_FINAL_DIFFERENCE = 0.1


def limits_of(row: Distances) -> Limits:
    return _LIMITS.get(row.sample.part, _FOR_WEIGHTS)


def stands_out(row: Distances, rows: list[Distances]) -> bool:
    """The few numbers of a metric's stretch can agree by luck, where earlier ones did not."""
    earlier_noise = _noise_through(row.step, row, rows) if row.sample.metric else 0
    limit = 1 if _ends_far_apart(row, rows) else limits_of(row).same_step
    return row.ratio > limit and row.difference > earlier_noise


def _ends_far_apart(row: Distances, rows: list[Distances]) -> bool:
    """A change to the evaluation shows in nothing else, and a final score may have one point."""
    if not row.sample.metric or row.difference <= _LARGE_FINAL_DIFFERENCE:
        return False
    return row is [one for one in rows if one.sample.series == row.sample.series][-1]


def _noise_through(step: int, row: Distances, rows: list[Distances]) -> float:
    return max(r.noise for r in rows if r.sample.series == row.sample.series and r.step <= step)


def ratio_to_later_noise(row: Distances, rows: list[Distances]) -> float:
    noise = max(_noise_through(max(2 * row.step, FIRST_STEPS), row, rows), row.resolution)
    return min(row.ratio, row.difference / noise) if noise else row.ratio


def begins_far_apart(row: Distances, rows: list[Distances]) -> bool:
    """Whether the weights' first difference is large. Later noise may outgrow even a real one."""
    first = next((r for r in rows if r.sample.series == row.sample.series and r.difference), None)
    is_large = row.difference > _LARGE_START and row.ratio > _LARGE_START_RATIO
    return row is first and row.sample.part == "weights" and is_large


def is_left_to_chance(rows: list[Distances]) -> bool:
    """Whether repeats part at once by so much that they would hide any change."""
    noisy = (row for row in rows if row.noise > row.resolution)
    first = min(noisy, key=lambda row: (row.sample.part == "metrics", row.step), default=None)
    return first is not None and first.noise > limits_of(first).rounding


def is_jump(rows: list[Distances], index: int) -> bool:
    """Whether the difference grows a hundredfold or, as it nears 100%, passes its own cube root.

    A metric's first sample is held against the weights up to that step.
    """
    row = rows[index]
    earlier = [one for one in rows[:index] if one.sample.series == row.sample.series]
    earlier = earlier or [one for one in rows[:index] if one.step <= row.step]
    before = max([row.resolution, *(one.difference for one in earlier)])
    least = min(max(100 * before, _SMALLEST_JUMP), before ** (1 / 3))
    return bool(row.difference > max(least, 3 * before))
