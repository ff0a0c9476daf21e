"""One curve per metric, from the pieces that a run's workers and attempts each hold."""

import bisect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...model.metrics import Series, Summary


def merge_workers(parts: list[Series]) -> Series:
    """The points that a process and its workers logged under one name, in order of step."""
    if len(parts) == 1:
        return parts[0]
    whole = Series(parts[0].evidence)
    whole.unordered = all(part.first_step is None for part in parts)
    points = [point for part in parts for point in part]
    for step, value in points if whole.unordered else sorted(points):
        whole.add(None if whole.unordered else step, value)
    return whole


def merge_attempts(earlier: Series, later: Series) -> Series:
    """The history that led to the later attempt's end: it replaces all from its first step on.

    A count, or a step that starts again with each epoch, cannot say where the later attempt
    resumed. Its points then follow on.
    """
    whole = Series(later.evidence)
    if None not in (earlier.first_step, later.first_step) and goes_forwards(earlier.steps):
        kept = bisect.bisect_left(earlier.steps, later.first_step or 0)
        whole.steps = earlier.steps[:kept] + later.steps
        whole.values = earlier.values[:kept]
        whole.add_values(later.values)
        whole.first_step = whole.steps[0]
        return whole
    restarts = any(b < a and b <= earlier.steps[0] for a, b in itertools.pairwise(earlier.steps))
    cut = math.inf if later.first_step is None or restarts else later.first_step
    for series, end in ((earlier, cut), (later, math.inf)):
        for step, value in series:
            if step < end:
                whole.add(None if series.first_step is None else step, value)
    return whole


def goes_forwards(steps: Sequence[float]) -> bool:
    return math.isfinite(steps[-1] - steps[0]) and all(
        map(operator.le, steps, itertools.islice(steps, 1, None))
    )


class PieceSummary(NamedTuple):
    """What can be known of a piece without reading it all."""

    summary: Summary
    #: Gives its first two steps as the user gave them, or nothing if they are not to be had.
    opening: Callable[[], Sequence[float | None]] = tuple


def summary_of_pieces(attempts: list[list[PieceSummary]]) -> Summary | None:
    """The summary of the merged curve, or None if only reading its points can give it."""
    pieces = [piece for attempt in attempts for piece in attempt]
    last = pieces[-1].summary
    if len(pieces) == 1:
        return last
    if all(map(_is_counted, pieces)):
        count = sum(piece.summary.count for piece in pieces)
        return last._replace(count=count, step=count - 1)
    count, cut = 0, math.inf
    for attempt in reversed(attempts):
        firsts = []
        for piece in attempt:
            steps = _given_steps(piece)
            kept = _count_before(cut, steps, piece.summary) if steps else None
            if kept is None:
                return None
            count += kept
            firsts.append(steps[0])
        cut = min(cut, *firsts)
    ends = (piece.summary for piece in attempts[-1])
    return max(ends, key=lambda end: (end.step, end.last))._replace(count=count)


def _is_counted(piece: PieceSummary) -> bool:
    return piece.summary.step == piece.summary.count - 1 and set(piece.opening()) == {None}


def _given_steps(piece: PieceSummary) -> list[float]:
    steps = [step for step in piece.opening() if step is not None and math.isfinite(step)]
    return steps if len(steps) == len(piece.opening()) else []


def _count_before(cut: float, opening: list[float], summary: Summary) -> int | None:
    """Steps are taken to be evenly spaced if their first stride leads exactly to the last one."""
    if cut == math.inf:
        return summary.count
    first, stride = opening[0], opening[-1] - opening[0]
    if summary.count == 1:
        return int(first < cut)
    if stride <= 0 or first + stride * (summary.count - 1) != summary.step:
        return None
    return bisect.bisect_left(range(summary.count), cut, key=lambda n: first + stride * n)
