"""The facts about two Results that `compare.py` turns into a verdict."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal

from ...model.gap import of_kind
from ...model.metrics import Evidence, Series, int_if_whole
from ...model.result import ComparisonRules, Divergence, MetricKind, Result, Unjudged
from ..metrics.names import matches_any, suggests_result
from .crashes import crash_alike
from .outputs import OutputComparison, compare_outputs
from .points import CurveComparison, are_equal, compare_curves
from .weights import compare_weights


def metric_kind(name: str, results: Iterable[Result], rules: ComparisonRules) -> MetricKind:
    """Whether a metric is a result or a measurement. What one run shows of it holds for all."""
    if matches_any(name, rules.judge):
        return "result"
    kinds = {one.metric_kinds.get(name, "result") for one in results if name in one.metrics}
    if "measurement" in kinds:
        return "measurement"
    return "result" if "result" in kinds else "undecided"


class ResultDifferences:
    """How the metrics, weights and endings of Results A and B differ."""

    def __init__(self, a: Result, b: Result, rules: ComparisonRules) -> None:
        self.a, self.b = a, b
        self.is_running = "running" in (a.ending.status, b.ending.status)
        self.weights = compare_weights(a, b)
        #: The judged metrics that both runs have, with losses and the like first.
        self.curves: dict[str, CurveComparison] = {}
        #: The judged metrics that only one run has.
        self.only_in_a: list[str] = []
        self.only_in_b: list[str] = []
        #: The metrics that differ, and have no part in the verdict.
        self.unjudged: list[Unjudged] = []
        for name in sorted({**a.metrics, **b.metrics}, key=lambda name: not suggests_result(name)):
            self._add_metric(name, rules)
        self.outputs = OutputComparison()
        if not self.compared_metrics and not self.weights.compared:
            self.outputs = compare_outputs(a.outputs, b.outputs, rules.ignore)
            self.unjudged += (Unjudged(path, "ignored") for path in self.outputs.ignored)

    def _add_metric(self, name: str, rules: ComparisonRules) -> None:
        a, b = self.a.metrics.get(name), self.b.metrics.get(name)
        kind: MetricKind | Literal["ignored"] = metric_kind(name, (self.a, self.b), rules)
        if matches_any(name, rules.ignore):
            kind = "ignored"
        if kind != "result":
            if not (a and b and are_equal(a, b)):
                last_values = (series.values[-1] if series else None for series in (a, b))
                self.unjudged.append(Unjudged(name, kind, *last_values))
        elif a and b and a.evidence == b.evidence:
            self._add_curves(name, a, b, rules.rtol)
        elif not self.is_running:
            # If one run logs the metric and the other only prints it, the other lacks it.
            is_in_a = b is None or (a is not None and a.evidence == "logged")
            owner, other = (self.a, self.b) if is_in_a else (self.b, self.a)
            if owner.metrics[name].evidence == "printed" and of_kind(other.gaps, "excluded-log"):
                self.unjudged.append(Unjudged(name, "reporting"))
            else:
                (self.only_in_a if is_in_a else self.only_in_b).append(name)

    def _add_curves(self, name: str, a: Series, b: Series, rtol: float) -> None:
        """Curves that seem to differ only in their logging interval are not judged."""
        curve = compare_curves(name, a, b, rtol)
        end_alike = math.isfinite(a.values[-1]) == math.isfinite(b.values[-1])
        if (a.is_deduplicated or b.is_deduplicated) and not are_equal(a, b):
            self.unjudged.append(Unjudged(name, "deduplicated", a.values[-1], b.values[-1]))
            curve = CurveComparison(0)
        elif why := self._why_unjudged(name, curve):
            why = why if end_alike or curve.overlap == "covering" else "sparse"
            self.unjudged.append(Unjudged(name, why, a.values[-1], b.values[-1]))
            curve = CurveComparison(0 if curve.first_different else curve.points)
        self.curves[name] = curve

    def _why_unjudged(
        self, name: str, curve: CurveComparison
    ) -> Literal["timer", "interval", "sparse"] | None:
        weights, timers = self.weights, self.a.logged_on_a_timer
        differs = curve != CurveComparison(curve.points)
        is_equal_so_far = weights.are_all_equal or (
            self.a.is_partial and weights.compared > 0 and not weights.divergence
        )
        is_on_a_timer = name in timers and (timers[name] or not curve.first_different)
        if differs and is_on_a_timer and is_equal_so_far:
            return "timer"
        if curve.overlap:
            return "interval" if curve.overlap == "covering" or weights.are_all_equal else "sparse"
        if is_equal_so_far and curve.first_unpaired and not curve.first_different:
            # The steps are irregular. Equal weights leave the points between little to hide.
            return "interval" if weights.are_all_equal and curve.points > 1 else "sparse"
        return None

    @property
    def compared_metrics(self) -> list[str]:
        return [name for name, curve in self.curves.items() if curve.points]

    @property
    def metrics_beyond_tolerance(self) -> list[str]:
        return [name for name, curve in self.curves.items() if not curve.is_close]

    @property
    def training_curves(self) -> dict[str, CurveComparison]:
        """`curves` without the final scores, which are the metrics with one point in each run."""
        return {
            name: curve
            for name, curve in self.curves.items()
            if (len(self.a.metrics[name]), len(self.b.metrics[name])) != (1, 1)
        }

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        """What was compared: logged metrics, printed ones, weights, outputs. It may be nothing."""
        evidence = sorted({self.a.metrics[name].evidence for name in self.compared_metrics})
        if self.weights.compared:
            evidence.append("weights")
        if self.outputs.equal or self.outputs.different:
            evidence.append("outputs")
        return tuple(evidence)

    @property
    def have_same_ending(self) -> bool:
        """Whether both runs finished, both were stopped, or both crashed in the same way."""
        a, b = self.a.ending, self.b.ending
        return (a.status == "finished") == (b.status == "finished") and crash_alike(a, b)

    @property
    def longer_side(self) -> int | None:
        """0 if A goes on past the end of B, 1 if B goes on past the end of A, and else None.

        Optimizer steps decide if both runs' last ones are known. Otherwise the longest curve does.
        """
        if self.is_running or self.a.is_partial or self.b.is_partial:
            return None
        have_final_weights = self.a.has_final_weights and self.b.has_final_weights
        if self.weights.last_equal_step is not None and (have_final_weights or not self.curves):
            return self.weights.longer_side
        longest = max(self.curves, key=lambda name: self.curves[name].points, default=None)
        curve = None if longest is None else self.training_curves.get(longest)
        if not curve or not curve.first_extra:
            return None
        if curve.first_unpaired not in (None, curve.first_extra):  # An earlier point is missing.
            return None
        return 1 if curve.first_extra.a is None else 0

    def first_unjudged(self, why: str) -> str | None:
        return next((one.metric for one in self.unjudged if one.why == why), None)

    def first_difference(self) -> Divergence | None:
        """Where a metric first differs in any bit, and where the weights do."""
        # A single value with no step, such as a test score, may have been logged at any time.
        point = _earliest(
            curve.first_different
            for name, curve in self.curves.items()
            if len(self.a.metrics[name]) > 1 or self.a.metrics[name].first_step is not None
        ) or _earliest(curve.first_different for curve in self.curves.values())
        weights = self.weights.divergence
        if point and weights:
            return weights._replace(metric=point.metric, step=point.step, a=point.a, b=point.b)
        if point and self.weights.compared:
            return point._replace(first="metrics")
        return point or weights

    def first_extra_point(self) -> Divergence:
        """The longer run's first point past the other's end, and how far the weights are equal."""
        point = _earliest(curve.first_extra for curve in self.training_curves.values())
        last_equal_step = self.weights.last_equal_step
        return (point or Divergence())._replace(last_equal_optimizer_step=last_equal_step)

    def first_missing_point(self) -> Divergence | None:
        """The first point that only one run has: of a shared metric if any, else of its own."""
        point = _earliest(
            point
            for curve in self.curves.values()
            for point in (curve.first_unpaired, curve.first_extra)
        )
        return point or next(self._first_points_of_unshared_metrics(), None)

    def _first_points_of_unshared_metrics(self) -> Iterator[Divergence]:
        for name in self.only_in_a:
            series = self.a.metrics[name]
            yield Divergence(name, int_if_whole(series.steps[0]), a=series.values[0])
        for name in self.only_in_b:
            series = self.b.metrics[name]
            yield Divergence(name, int_if_whole(series.steps[0]), b=series.values[0])


def _earliest(points: Iterable[Divergence | None]) -> Divergence | None:
    return min(filter(None, points), key=lambda point: point.step or 0, default=None)
