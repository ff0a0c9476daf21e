"""How far a Trial must run to be judged against a Result, and the part of each that counts."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

from ...model.gap import Gap
from ...model.metrics import Series
from ...model.result import ComparisonRules, Result
from ...model.run import FINISHED, Ending
from ..metrics.names import is_result, matches_any, suggests_measurement
from .compare import compare_results
from .differences import metric_kind

Metrics = Mapping[str, Series]


class StepLimit(NamedTuple):
    """The metric with the most points keeps the time, since others may count epochs."""

    lead_metric: str
    #: How many points of each metric lie within it.
    counts: dict[str, int]

    def is_reached(self, metrics: Metrics) -> bool:
        """Every metric has come that far, or the lead has gone further."""
        ahead = {name: len(metrics.get(name, ())) - count for name, count in self.counts.items()}
        return ahead[self.lead_metric] > 0 or min(ahead.values()) >= 0


def judged_metrics(result: Result, rules: ComparisonRules) -> dict[str, Series]:
    """Those that may have a part in a verdict."""
    return {
        name: series
        for name, series in result.metrics.items()
        if not matches_any(name, rules.ignore)
        and metric_kind(name, [result], rules) != "measurement"
    }


def to_logged_steps(results: Metrics, steps: int, last_optimizer_step: int) -> int:
    """How many logged steps go with so many of an optimizer's. They may be batches or epochs."""
    if not results:
        return 0
    clock = results[_lead_of(results)].steps
    ratio = max(clock[-1], len(clock)) / last_optimizer_step
    # A run that was cut short has its last fingerprint some way before its end.
    scaled = steps if 0.75 <= ratio <= 1.5 else int(steps * ratio)
    return scaled if scaled >= clock[0] else 0


def _lead_of(results: Metrics) -> str:
    return max(
        results,
        key=lambda name: (not suggests_measurement(name), len(results[name]), is_result(name)),
    )


def step_limit_of(results: Metrics, steps: int | None) -> StepLimit:
    """At the last recorded point, or after the first `steps` steps. There must be a metric."""
    lead_metric = _lead_of(results)
    if steps is None:
        return StepLimit(lead_metric, {name: len(series) for name, series in results.items()})
    clock = results[lead_metric].steps
    end = max(clock[0], steps - (clock[0] < 1))  # The first step is 0, or else 1.
    # Steps that start again with each epoch never pass `end`, so they are counted too.
    runs = itertools.islice(itertools.groupby(clock), steps)
    within = itertools.takewhile(lambda run: run[0] <= end, runs)
    share = (count := sum(len(list(points)) for _, points in within)) / len(clock)
    counts = {
        name: min(_count_up_to(series, end), math.ceil(share * len(series)))
        for name, series in results.items()
    }
    return StepLimit(lead_metric, {**{n: c for n, c in counts.items() if c}, lead_metric: count})


def _count_up_to(series: Series, end: float) -> int:
    return sum(1 for _ in itertools.takewhile(lambda step: step <= end, series.steps))


def truncate_results(
    recorded: Result, tried: Result, limit: StepLimit | None, *, is_reached: bool
) -> tuple[Result, Result]:
    """What lies within the horizon. If the Trial came that far, how it ended does not matter."""
    counts, gaps = dict(limit.counts if limit else {}), list(recorded.gaps)
    if limit and limit.is_reached(tried.metrics):
        for name in counts.keys() - tried.metrics.keys():
            gaps.append(
                Gap("metric", f"metric {name}", "it had no point yet, and was not compared")
            )
        counts = {n: min(c, len(tried.metrics[n])) for n, c in counts.items() if n in tried.metrics}
    return (
        _first(recorded, counts)._replace(ending=FINISHED, is_partial=is_reached, gaps=tuple(gaps)),
        _first(tried, counts)._replace(ending=FINISHED if is_reached else tried.ending),
    )


def _first(result: Result, counts: Mapping[str, int]) -> Result:
    metrics = {n: series.first(counts[n]) for n, series in result.metrics.items() if n in counts}
    return result._replace(metrics=metrics, has_final_weights=False)


def count_steps(results: Metrics) -> int:
    """How many steps to ask for to get all of them. There must be a metric."""
    clock = results[_lead_of(results)].steps
    return max(int(max(clock)) + (clock[0] < 1), sum(1 for _ in itertools.groupby(clock)))


def has_diverged(
    recorded: Result, tried: Result, rules: ComparisonRules, *, is_whole: bool
) -> bool:
    """Whether what a Trial has given so far rules out the recorded Result, which may be whole."""
    # A progress bar may yet redraw the last printed number, and workers log in any order.
    counts = {
        name: count
        for name, series in judged_metrics(tried, rules).items()
        if name in recorded.metrics and not series.unordered and not suggests_measurement(name)
        if (count := len(series) - (series.evidence == "printed"))
    }
    if is_whole and any(count > len(recorded.metrics[name]) for name, count in counts.items()):
        return True
    so_far = _first(tried, counts)._replace(ending=Ending("running"), gaps=())
    return compare_results(recorded, so_far, rules).divergence is not None
