"""How far a Trial must run to be compared with a recorded Result, and which points count."""

import itertools
import math
from collections.abc import Mapping

from ...model.gap import Gap
from ...model.metrics import Series
from ...model.named_tuple import NamedTuple
from ...model.result import ComparisonRules, Divergence, Result
from ...model.run import FINISHED, Ending
from ..metrics.names import matches_any, suggests_measurement, suggests_result
from .compare import compare_results
from .differences import metric_kind
from .points import have_other_steps
from .weights import last_step

Metrics = Mapping[str, Series]

#: No Trial is stopped sooner by default. Later, noise has often grown enough to hide a change.
FIRST_STEPS = 32


class StepLimit(NamedTuple):
    """Where to stop a Trial, as a number of points for each metric."""

    #: The metric with the most points. It measures progress, since others may count epochs.
    lead_metric: str
    #: How many points of each metric lie within the limit.
    counts: dict[str, int]

    def is_reached(self, metrics: Metrics) -> bool:
        """Whether every metric has reached the limit, or the lead metric has passed it."""
        ahead = {name: len(metrics.get(name, ())) - count for name, count in self.counts.items()}
        return ahead[self.lead_metric] > 0 or min(ahead.values()) >= 0


def judged_metrics(result: Result, rules: ComparisonRules) -> dict[str, Series]:
    """The metrics that are neither ignored nor known to measure time or memory."""
    return {
        name: series
        for name, series in result.metrics.items()
        if not matches_any(name, rules.ignore)
        and metric_kind(name, [result], rules) != "measurement"
    }


def to_logged_steps(metrics: Metrics, steps: int, last_optimizer_step: int) -> int:
    """Convert optimizer steps to the steps that the run logs, which may be batches or epochs."""
    if not metrics:
        return 0
    lead_steps = metrics[_lead_metric(metrics)].steps
    ratio = max(lead_steps[-1], len(lead_steps)) / last_optimizer_step
    # A run that was cut short has its last fingerprint some way before its end.
    scaled = steps if 0.75 <= ratio <= 1.5 else int(steps * ratio)
    return scaled if scaled >= lead_steps[0] else 0


def _lead_metric(metrics: Metrics) -> str:
    return max(
        metrics,
        key=lambda name: (
            not suggests_measurement(name),
            len(metrics[name]),
            suggests_result(name),
        ),
    )


def step_limit_of(metrics: Metrics, steps: int | None) -> StepLimit:
    """The limit after `steps` steps, or at the last point if None. There must be a metric."""
    lead_metric = _lead_metric(metrics)
    if steps is None:
        return StepLimit(lead_metric, {name: len(series) for name, series in metrics.items()})
    lead_steps = metrics[lead_metric].steps
    end = max(
        lead_steps[0], steps - 1 if lead_steps[0] < 1 else steps
    )  # Steps count from 0 or from 1.
    # Steps that start again with each epoch never pass `end`, so they are counted too.
    groups = itertools.islice(itertools.groupby(lead_steps), steps)
    within = itertools.takewhile(lambda group: group[0] <= end, groups)
    count = sum(len(list(points)) for _, points in within)
    share = count / len(lead_steps)
    counts = {
        name: min(_count_up_to(series, end), math.ceil(share * len(series)))
        for name, series in metrics.items()
    }
    return StepLimit(lead_metric, {**{n: c for n, c in counts.items() if c}, lead_metric: count})


def _count_up_to(series: Series, end: float) -> int:
    return sum(1 for _ in itertools.takewhile(lambda step: step <= end, series.steps))


def truncate_results(
    recorded: Result, trial: Result, limit: StepLimit | None, *, is_reached: bool
) -> tuple[Result, Result]:
    """Cut both Results off at the limit. If the Trial reached it, its ending does not count."""
    counts, gaps = dict(limit.counts if limit else {}), list(recorded.gaps)
    if limit and (is_reached or limit.is_reached(trial.metrics)):
        for name in counts.keys() - trial.metrics.keys():
            why = "the trial had not reported it when it was stopped, so it was not compared"
            gaps.append(Gap("metric", f"metric {name}", why))
        counts = {n: min(c, len(trial.metrics[n])) for n, c in counts.items() if n in trial.metrics}
    return (
        _first_points(recorded, counts)._replace(
            ending=FINISHED, is_partial=is_reached, gaps=tuple(gaps)
        ),
        _first_points(trial, counts)._replace(ending=FINISHED if is_reached else trial.ending),
    )


def _first_points(result: Result, counts: Mapping[str, int]) -> Result:
    metrics = {n: series.first(counts[n]) for n, series in result.metrics.items() if n in counts}
    return result._replace(metrics=metrics, has_final_weights=False, outputs={})


def count_steps(metrics: Metrics) -> int:
    """The number of steps whose limit includes every point. There must be a metric."""
    lead_steps = metrics[_lead_metric(metrics)].steps
    by_number = int(max(lead_steps)) + 1 if lead_steps[0] < 1 else int(max(lead_steps))
    return max(by_number, sum(1 for _ in itertools.groupby(lead_steps)))


def steps_of(result: Result) -> int:
    """Those of its optimizer if it has fingerprints, and else those that it logged."""
    steps = max((last_step(own) or 0 for own in result.weights.values()), default=0)
    return steps or (count_steps(result.metrics) if result.metrics else 0)


def steps_past(step: int) -> int:
    """Where to stop a Trial that must show a step: where a sample ends, at 32, 48, 64, 96, …."""
    start = 1 << max(step, FIRST_STEPS).bit_length() - 1
    return next(end for end in (start, start + start // 2, 2 * start) if end >= step)


def first_step_of(divergence: Divergence, result: Result) -> int:
    """In the unit of `steps_of`. A metric's step is estimated from the share of its points."""
    steps = [steps_of(result), divergence.optimizer_step]
    curve = result.metrics.get(divergence.metric or "")
    if curve and divergence.step is not None and divergence.step in curve.steps:
        points = curve.steps.index(divergence.step) + 1
        steps.append(math.ceil(steps_of(result) * points / len(curve)))
    return min(step for step in steps if step is not None)


def has_diverged(
    recorded: Result, trial: Result, rules: ComparisonRules, *, is_whole: bool
) -> bool:
    """Whether a running Trial's points so far already differ from the recorded Result.

    `is_whole` says that the recorded run came to its end, so that extra points are a difference.
    """
    # A progress bar may yet redraw the last printed number, and workers log in any order.
    counts = {
        name: count
        for name, series in judged_metrics(trial, rules).items()
        if name in recorded.metrics and not series.unordered and not suggests_measurement(name)
        if (count := len(series) - 1 if series.evidence == "printed" else len(series))
    }
    longer = (name for name, count in counts.items() if count > len(recorded.metrics[name]))
    # What is logged on a timer has more points on a slower machine, at other steps.
    if is_whole and not all(
        have_other_steps(recorded.metrics[n], trial.metrics[n]) for n in longer
    ):
        return True
    so_far = _first_points(trial, counts)._replace(ending=Ending("running"), gaps=())
    return compare_results(recorded, so_far, rules).divergence is not None
