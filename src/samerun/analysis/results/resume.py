"""Whether one of two runs resumed from a checkpoint, and the two Results aligned by real step.

A run's own record shows a resume if its optimizer or its trainer begins with a count of steps, or
if it is a later attempt that carries on from an earlier one. Otherwise it must have read a
checkpoint that the other run did not, and go on where that run stood. Fine-tuning does not.
"""

from collections.abc import Iterator

from ...model.named_tuple import NamedTuple
from ...model.result import Divergence, Judgement, Result, Unjudged
from ...model.resume import RESTORED_PARTS, Checkpoint, LostState, Resumed
from .real_steps import (
    FIRST_OPTIMIZER,
    can_be_shifted,
    initial_fingerprints,
    shifted,
    steps_before,
)
from .resumed_curves import ResumePoint, begins_later, lined_up


class Alignment(NamedTuple):
    a: Result
    b: Result
    resumed: Resumed | None = None
    #: The metrics that were taken out, since a resume is bound to change or to lack them.
    unjudged: tuple[Unjudged, ...] = ()


def aligned(a: Result, b: Result) -> Alignment:
    """Two runs that begin alike are left as they are, and so count their steps from there."""
    if _begin_alike(a, b):
        start = a.start if a.start.is_resume else b.start
        path = next((one.path for one in start.checkpoints), None)
        both = Resumed("both", path, start.steps_before.get(FIRST_OPTIMIZER))
        return Alignment(a, b, both if start.is_resume else None)
    a, b = _with_real_steps(a), _with_real_steps(b)
    a, b = _as_resume_of(b, a), _as_resume_of(a, b)
    if not (a.start.is_resume or b.start.is_resume):
        return Alignment(a, b)
    is_b = _lateness(b) >= _lateness(a)
    whole, tail = (a, b) if is_b else (b, a)
    path = next((one.path for one in (*_unshared(tail, whole), *tail.start.checkpoints)), None)
    steps = tail.start.steps_before.get(FIRST_OPTIMIZER)
    resumed = Resumed("b" if is_b else "a", path, steps, tail.start.lost)
    aside = dict.fromkeys(_set_aside(whole, tail))
    unjudged = tuple(
        Unjudged(name, "resumed", *(_last_value(side, name) for side in (a, b))) for name in aside
    )
    whole, tail = _with_curves_lined_up(*(_without(side, aside) for side in (whole, tail)))
    return Alignment(*((whole, tail) if is_b else (tail, whole)), resumed, unjudged)


def with_resume(judgement: Judgement, resumed: Resumed | None) -> Judgement:
    """Runs that are equal up to the checkpoint, and no further, show what the resume lost."""
    if resumed and judgement.verdict == "identical":  # A part may differ to no effect.
        resumed = resumed._replace(lost=None)
    elif resumed and resumed.is_one_sided and not resumed.lost:
        resumed = resumed._replace(lost=_lost_state(judgement.divergence, resumed.steps_before))
    return judgement._replace(resumed=resumed)


def _lost_state(found: Divergence | None, before: int | None) -> LostState | None:
    if not (found and before and found.first_step) or found.first not in (
        *RESTORED_PARTS,
        "buffers",
    ):
        return None
    has_come_there = (found.last_equal_optimizer_step or 0) >= before
    return LostState(found.first, found.first_step) if found.first and has_come_there else None


def _begin_alike(a: Result, b: Result) -> bool:
    """Whether both are single attempts from one starting point, as a run and its replay are."""
    if a.start.has_beginning or b.start.has_beginning:
        return False
    of_a, of_b = (initial_fingerprints(side.weights).get(FIRST_OPTIMIZER) for side in (a, b))
    if of_a and of_b:
        return (of_a.sums, of_a.earlier_steps or 0) == (of_b.sums, of_b.earlier_steps or 0)
    return not _unshared(a, b) and not _unshared(b, a)


def _unshared(ours: Result, theirs: Result) -> list[Checkpoint]:
    """What both runs read is their data, or their pretrained weights."""
    known = {one.identity for one in theirs.start.checkpoints}
    return [one for one in ours.start.checkpoints if one.identity not in known]


def _with_real_steps(result: Result) -> Result:
    start = result.start
    if start.has_real_steps or not start.is_resume:
        return result
    if not can_be_shifted(result.weights, start.steps_before):
        return result._replace(is_resumed=True)
    weights = shifted(result.weights, start.steps_before)
    return result._replace(weights=weights, start=start._replace(has_real_steps=True))


def _as_resume_of(whole: Result, tail: Result) -> Result:
    """`tail`, with what `whole` shows of whether and where it resumed."""
    start, checkpoints = tail.start, _unshared(tail, whole)
    if start.has_real_steps or not (start.is_resume or checkpoints):
        return tail
    before = steps_before(tail.weights, {} if whole.is_resumed else whole.weights, {})
    before = {**before, **start.steps_before}
    if not start.is_resume:
        steps, end = before.get(FIRST_OPTIMIZER), _last_step(whole)
        is_rest = steps and (
            steps + _last_step(tail) == end or (steps < end and checkpoints[0].is_own)
        )
        if steps == 0 or not (is_rest or _carries_on(whole, tail)):
            return tail
    start = start._replace(is_resume=True, steps_before=before)
    return _with_real_steps(tail._replace(start=start, is_resumed=False))


def _carries_on(whole: Result, tail: Result) -> bool:
    shared = [name for name in whole.metrics if name in tail.metrics]
    longest = max(shared, key=lambda name: len(whole.metrics[name]), default=None)
    return longest is not None and begins_later(whole.metrics[longest], tail.metrics[longest])


def _lateness(result: Result) -> tuple[bool, bool, int]:
    """Of two resumed runs, the one whose record begins later is held against the other."""
    start = result.start
    lacks_beginning = start.is_resume and not start.has_beginning
    return start.is_resume, lacks_beginning, start.steps_before.get(FIRST_OPTIMIZER, 0)


def _steps(result: Result) -> list[int]:
    return [one.step for one in result.weights.get(0, ()) if one.of == FIRST_OPTIMIZER]


def _last_step(result: Result) -> int:
    return max(_steps(result), default=0)


def _set_aside(whole: Result, tail: Result) -> Iterator[str]:
    partial = (*tail.start.partial_metrics, *whole.start.partial_metrics)
    for name, series in whole.metrics.items():
        if name.partition(" (rank ")[0] in partial:
            yield name
        elif name not in tail.metrics and not tail.start.has_beginning:
            first = min(
                (one.steps[0] for one in tail.metrics.values() if one.first_step), default=0
            )
            if series.steps[-1] <= first:
                yield name


def _last_value(result: Result, name: str) -> float | None:
    return result.metrics[name].values[-1] if name in result.metrics else None


def _without(result: Result, names: dict[str, None]) -> Result:
    return result._replace(metrics={n: one for n, one in result.metrics.items() if n not in names})


def _with_curves_lined_up(whole: Result, tail: Result) -> tuple[Result, Result]:
    share, has_same_end = None, whole.ending.status == tail.ending.status == "finished"
    steps, before = _steps(whole), tail.start.steps_before.get(FIRST_OPTIMIZER)
    if before and tail.start.has_real_steps and not whole.is_resumed and len(set(steps)) > 1:
        share = (before - min(steps)) / (max(steps) - min(steps))
        has_same_end = _last_step(tail) == max(steps)
    point = ResumePoint(share, has_same_end, tail.start.has_beginning)
    of_whole, of_tail = dict(whole.metrics), dict(tail.metrics)
    for name in of_whole.keys() & of_tail.keys():
        of_whole[name], of_tail[name] = lined_up(of_whole[name], of_tail[name], point)
    return whole._replace(metrics=of_whole), tail._replace(metrics=of_tail)
