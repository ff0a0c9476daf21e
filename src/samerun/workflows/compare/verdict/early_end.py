"""Whether a curve ends early because its run did, or stops while the run goes on."""

import operator

from ....analysis.metrics.restarts import stretches_of
from ....analysis.results.weights import last_step
from ....model.metrics import Series
from ....model.named_tuple import NamedTuple
from ....model.result import Result

#: Of a shorter run, a curve that covers less than this share has stopped.
_MOST = 0.8


class CurveExtent(NamedTuple):
    """How far one metric of a run goes, and how far the run does."""

    #: Its last step, added up over the times that its steps start again.
    end: float = 0.0
    #: Its widest distance from one step to the next.
    stride: float = 0.0
    #: The ends of the run's other clocks, the most telling first. The optimizer's has no name.
    clocks: tuple[tuple[str, float], ...] = ()


def extent_of(run: Result, name: str) -> CurveExtent:
    """One fold is held only against the curves of that fold, since each may stop by itself."""
    series, fold = run.metrics[name], _fold_of(run, name)
    others = (
        (other, curve)
        for other, curve in run.metrics.items()
        if other != name and other not in run.metric_kinds and len(curve) > 1
        if curve.first_step is not None or len(curve) >= len(series)
        if fold is None or _fold_of(run, other) == fold
    )
    clocks = [(n, _end_of(curve)) for n, curve in sorted(others, key=lambda one: -len(one[1]))]
    if fold is None and (steps := last_step(run.weights.get(0, ()))):
        clocks.insert(0, ("", steps))
    stride = max(map(operator.sub, series.steps[1:], series.steps), default=0.0)
    return CurveExtent(_end_of(series), stride, tuple(clocks))


def _fold_of(run: Result, name: str) -> str | None:
    _, mark, number = name.partition("#")
    return number if mark or f"{name}#2" in run.metrics else None


def _end_of(series: Series) -> float:
    return sum(series.steps[stretch.stop - 1] for stretch in stretches_of(series))


def stops_short(ours: CurveExtent, theirs: CurveExtent) -> bool:
    """Whether ours lacks points at its end that theirs has, and its run came far enough for them.

    With no other clock, nothing tells that from a shorter run.
    """
    ends, stride = dict(ours.clocks), max(ours.stride, theirs.stride)
    shares = (ends[clock] / end for clock, end in theirs.clocks if clock in ends and end > 0)
    if (share := next(shares, None)) is None or ours.end >= theirs.end:
        return False
    if share >= 1:
        return ours.end + stride <= theirs.end
    # Two clocks tick at other times, and may count from 0 or from 1.
    return ours.end + 2 * stride < share * theirs.end and ours.end < _MOST * share * theirs.end
