"""How far a Trial must run to be judged against a Result, and the verdict on that much."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..model.change import Divergence, Judgement
from ..model.gap import Gap
from ..model.metrics import Series, whole
from ..model.run import FINISHED, Ending
from .divergence import judge
from .metric_names import is_measurement, is_result

Metrics = Mapping[str, Series]


class Horizon(NamedTuple):
    """The metric with the most points keeps the time, since others may count epochs."""

    lead: str
    #: How many points of each metric lie within it.
    counts: dict[str, int]

    def is_reached(self, metrics: Metrics) -> bool:
        """Every metric has come that far, or the lead has gone further."""
        ahead = {name: len(metrics.get(name, ())) - count for name, count in self.counts.items()}
        return ahead[self.lead] > 0 or min(ahead.values()) >= 0


def results_in(metrics: Metrics, ignore: Iterable[str]) -> dict[str, Series]:
    ignore = list(ignore)
    return {name: series for name, series in metrics.items() if not is_measurement(name, ignore)}


def logged_steps(results: Metrics, steps: int, last_optimizer_step: int) -> int:
    """How many logged steps go with so many of an optimizer's. They may be batches or epochs."""
    if not results:
        return 0
    clock = results[_lead_of(results)].steps
    ratio = max(clock[-1], len(clock)) / last_optimizer_step
    # A run that was cut short has its last fingerprint some way before its end.
    scaled = steps if 0.75 <= ratio <= 1.5 else int(steps * ratio)
    return scaled if scaled >= clock[0] else 0


def _lead_of(results: Metrics) -> str:
    return max(results, key=lambda name: (len(results[name]), is_result(name)))


def horizon_of(results: Metrics, steps: int | None) -> Horizon:
    """At the last recorded point, or after the first `steps` steps. There must be a metric."""
    lead = _lead_of(results)
    if steps is None:
        return Horizon(lead, {name: len(series) for name, series in results.items()})
    clock = results[lead].steps
    end = max(clock[0], steps - (clock[0] < 1))  # The first step is 0, or else 1.
    # Steps that start again with each epoch never pass `end`, so they are counted too.
    runs = itertools.islice(itertools.groupby(clock), steps)
    within = itertools.takewhile(lambda run: run[0] <= end, runs)
    share = (count := sum(len(list(points)) for _, points in within)) / len(clock)
    counts = {
        name: min(_count_up_to(series, end), math.ceil(share * len(series)))
        for name, series in results.items()
    }
    return Horizon(lead, {**{n: c for n, c in counts.items() if c}, lead: count})


def _count_up_to(series: Series, end: float) -> int:
    return sum(1 for _ in itertools.takewhile(lambda step: step <= end, series.steps))


def judge_trial(
    results: tuple[Metrics, Metrics],
    endings: tuple[Ending, Ending],
    horizon: Horizon | None,
    rtol: float,
) -> Judgement:
    """Stricter than a diff: a point that only the recorded run has is a divergence."""
    recorded, tried = results
    if horizon and horizon.is_reached(tried):
        shared = {n: min(c, len(tried[n])) for n, c in horizon.counts.items() if n in tried}
        judgement = judge((_cut(recorded, shared), _cut(tried, shared)), (FINISHED,) * 2, rtol)
        unmet = (n for n in horizon.counts if n not in shared)
        gaps = (
            Gap("metric", f"metric {name}", "it had no point yet, and was not compared")
            for name in unmet
        )
        return judgement._replace(gaps=(*judgement.gaps, *gaps))
    if horizon:
        recorded, endings = _cut(recorded, horizon.counts), (FINISHED, endings[1])
        tried = _cut(tried, horizon.counts)
    judgement = judge((recorded, tried), endings, rtol)
    lacking = [found for name in recorded if (found := _first_lacking(name, recorded[name], tried))]
    if lacking and (judgement.verdict != "diverged" or judgement.divergence is None):
        first = min(lacking, key=lambda found: found.step or 0)
        return judgement._replace(verdict="diverged", divergence=judgement.divergence or first)
    return judgement


def _cut(metrics: Metrics, counts: Mapping[str, int]) -> dict[str, Series]:
    cut = {}
    for name in (name for name in metrics if name in counts):
        series = cut[name] = Series(metrics[name].evidence)
        series.steps = metrics[name].steps[: counts[name]]
        series.values = metrics[name].values[: counts[name]]
        series.unordered = metrics[name].unordered
    return cut


def _first_lacking(name: str, recorded: Series, tried: Metrics) -> Divergence | None:
    found = tried.get(name)
    steps = found.steps if found is not None and found.evidence == recorded.evidence else ()
    if recorded.steps == steps or (recorded.unordered and len(recorded) == len(steps)):
        return None
    for (step, value), other in zip(recorded, itertools.chain(steps, [None]), strict=False):
        if step != other:
            return Divergence(name, whole(step), value, None)
    return None


def steps_in(results: Metrics) -> int:
    """How many steps to ask for to get all of them. There must be a metric."""
    clock = results[_lead_of(results)].steps
    return max(int(max(clock)) + (clock[0] < 1), sum(1 for _ in itertools.groupby(clock)))


def has_parted(recorded: Metrics, tried: Metrics, *, is_whole: bool) -> bool:
    """Whether what a Trial has given so far rules out the recorded Result, which may be whole."""
    # A progress bar may yet redraw the last printed number, and workers log in any order.
    counts = {n: len(s) - (s.evidence == "printed") for n, s in tried.items() if not s.unordered}
    counts = {name: count for name, count in counts.items() if count > 0 and name in recorded}
    if is_whole and any(count > len(recorded[name]) for name, count in counts.items()):
        return True
    running = Ending("running")
    return judge((recorded, _cut(tried, counts)), (running, running)).divergence is not None
