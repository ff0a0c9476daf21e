"""Merges the pieces of a metric, from a run's workers and attempts, into one curve."""

import bisect
import itertools
import math
import operator
from array import array
from collections import Counter
from collections.abc import Callable, Sequence

from ...model.metrics import Series, Summary
from ...model.named_tuple import NamedTuple

#: The first values of two runs of one training are at least this close.
_ROUNDING = 1e-4


def merge_workers(parts: list[Series]) -> Series:
    """The points that a process and its workers logged under one name, in order of step."""
    return parts[0] if len(parts) == 1 else in_a_fixed_order(parts, len(parts))


def merge_printed(mixed: Series, of_workers: list[Series]) -> Series | None:
    """What workers printed, with the other points of the log in which all output is mixed.

    None if those others are the greater part, as when workers only evaluate now and then.
    """
    if mixed.has_named_folds:
        return as_shared(mixed, len(of_workers))
    theirs = Counter(repr(value) for part in of_workers for value in part.values)
    others = Series("printed")
    for step, value in mixed:
        if theirs[repr(value)]:
            theirs[repr(value)] -= 1
        else:
            others.add(None if mixed.first_step is None else step, value)
    if len(others) > sum(map(len, of_workers)):
        return None
    return in_a_fixed_order([*of_workers, others], len(of_workers))


def as_shared(mixed: Series, writers: int) -> Series:
    """A curve that several processes printed to one log. Named folds need no other order."""
    if not mixed.has_named_folds:
        return in_a_fixed_order([mixed], writers)
    shared = mixed.first(len(mixed))
    shared.writers = writers
    return shared


def in_a_fixed_order(parts: list[Series], writers: int) -> Series:
    """Points that came in an order of chance, by step and value. Without steps, it has none."""
    merged = Series(parts[0].evidence)
    merged.writers = writers
    has_steps = any(part.first_step is not None for part in parts)
    points = [point for part in parts for point in part]
    order = sorted(range(len(points)), key=points.__getitem__) if has_steps else range(len(points))
    for step, value in map(points.__getitem__, order):
        merged.add(step if has_steps else None, value)
    if has_steps and len(parts) > 1 and (tasks := _tasks_of(parts)):
        merged.folds = array("d", map(tasks.__getitem__, order))
    return merged


def _tasks_of(parts: list[Series]) -> list[int] | None:
    """A number for each point. A worker has begun a new task where its steps go back.

    None if no two tasks begin at one step, as when workers take turns at evaluating one model.
    """
    tasks, first_steps = [], []
    for part in parts:
        for before, step in itertools.pairwise((math.inf, *part.steps)):
            if not step >= before:
                first_steps.append(step)
            tasks.append(len(first_steps))
    return tasks if len(set(first_steps)) < len(first_steps) else None


def merge_attempts(earlier: Series, later: Series, *, continues: bool = False) -> Series:
    """The curve of a resumed run. The later attempt replaces all from its first step on.

    Its points are appended instead if their steps do not say where it resumed: there are none, or
    they start again, with each epoch or with the attempt. `continues` says that the later attempt
    read a checkpoint of the earlier.
    """
    merged = Series(later.evidence)
    is_forwards = goes_forwards(earlier.steps)
    steps = () if is_forwards else itertools.pairwise(earlier.steps)
    has_epochs = any(b < a and b <= earlier.steps[0] for a, b in steps)
    is_appended = (
        later.first_step is None or has_epochs or _counts_again(earlier, later, continues=continues)
    )
    cut = math.inf if is_appended else later.first_step or 0
    if None not in (earlier.first_step, later.first_step) and is_forwards:
        kept = bisect.bisect_left(earlier.steps, cut)
        merged.steps = earlier.steps[:kept] + later.steps
        merged.values = earlier.values[:kept]
        merged.add_values(later.values)
        merged.first_step = merged.steps[0]
    else:
        for series, end in ((earlier, cut), (later, math.inf)):
            for step, value in series:
                if step < end:
                    merged.add(None if series.first_step is None else step, value)
    merged.appended_from = len(merged) - len(later) if is_appended else None
    return merged


def _counts_again(earlier: Series, later: Series, *, continues: bool) -> bool:
    """Whether the later steps start over, other than to repeat the same training from scratch."""
    if later.first_step is None or later.first_step > earlier.steps[0]:
        return False
    is_repeat = math.isclose(earlier.values[0], later.values[0], rel_tol=_ROUNDING)
    return not is_repeat or (continues and len(earlier) > 1)


def goes_forwards(steps: Sequence[float]) -> bool:
    """Whether the steps are finite and never decrease."""
    return math.isfinite(steps[-1] - steps[0]) and all(
        map(operator.le, steps, itertools.islice(steps, 1, None))
    )


class PieceSummary(NamedTuple):
    """What is known of one process's piece of a curve without reading all its points."""

    summary: Summary
    #: Reads the piece's first two steps, as they were logged. It returns none if that fails.
    first_steps: Callable[[], Sequence[float | None]] = tuple


def summary_of_pieces(attempts: list[list[PieceSummary]]) -> Summary | None:
    """The summary of the merged curve, or None if only reading its points can give it."""
    pieces = [piece for attempt in attempts for piece in attempt]
    last = pieces[-1].summary
    if len(pieces) == 1:
        return last
    if all(map(_has_no_steps, pieces)):
        count = sum(piece.summary.count for piece in pieces)
        return last._replace(count=count, step=count - 1)
    count, cut = 0, math.inf
    for attempt in reversed(attempts):
        firsts = []
        for piece in attempt:
            steps = _given_steps(piece)
            kept = _count_before(cut, steps, piece.summary) if steps else None
            if not kept:  # With none, the next attempt may count its steps from 0 again.
                return None
            count += kept
            firsts.append(steps[0])
        cut = min(cut, *firsts)
    ends = (piece.summary for piece in attempts[-1])
    return max(ends, key=lambda end: (end.step, end.last))._replace(count=count)


def _has_no_steps(piece: PieceSummary) -> bool:
    return piece.summary.step == piece.summary.count - 1 and set(piece.first_steps()) == {None}


def _given_steps(piece: PieceSummary) -> list[float]:
    steps = [step for step in piece.first_steps() if step is not None and math.isfinite(step)]
    return steps if len(steps) == len(piece.first_steps()) else []


def _count_before(cut: float, first_steps: list[float], summary: Summary) -> int | None:
    """How many of a piece's points come before step `cut`, or None if that is unknown.

    The steps are taken to be evenly spaced if their first stride leads exactly to the last step.
    """
    if cut == math.inf:
        return summary.count
    first, stride = first_steps[0], first_steps[-1] - first_steps[0]
    if summary.count == 1:
        return int(first < cut)
    if stride <= 0 or first + stride * (summary.count - 1) != summary.step:
        return None
    return bisect.bisect_left(range(summary.count), cut, key=lambda n: first + stride * n)
