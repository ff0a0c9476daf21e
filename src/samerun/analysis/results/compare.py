"""The one comparison of two Results. docs/concepts/verdicts.md gives its rules for users."""

import math
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from ...model.gap import Gap, of_kind
from ...model.metrics import Series, int_if_whole
from ...model.result import (
    ComparisonRules,
    DifferenceKind,
    Divergence,
    Judgement,
    MetricKind,
    Result,
    Unjudged,
    Verdict,
)
from ..metrics.names import is_result, matches_any
from .crashes import crash_signature
from .points import CurveComparison, are_equal, compare_curves
from .weights import WeightsComparison, compare_weights

_NO_METRIC = "the runs share no metric; log one, or name a printed one with --scrape"
_ROUNDED = Gap(
    "precision",
    "precision",
    "only printed numbers were compared, and rounding can hide a difference",
)
_UNMEASURED = Gap(
    "precision",
    "how far apart the weights are",
    "only a loss shows that, and a weight that hardly moves it may differ by much more",
)


class _Found(NamedTuple):
    verdict: Verdict
    finding: DifferenceKind | None = None
    divergence: Divergence | None = None
    problem: str | None = None


def compare_results(a: Result, b: Result, rules: ComparisonRules) -> Judgement:
    gaps = tuple(dict.fromkeys((*a.gaps, *b.gaps)))
    if of_kind(gaps, "damaged"):
        return Judgement("unverified", problem="a record is damaged", gaps=gaps)
    return _Comparison(a, b, rules).judgement(gaps)


def metric_kind(name: str, results: Iterable[Result], rules: ComparisonRules) -> MetricKind:
    """What either run's record shows holds for both."""
    metric_kinds = {one.metric_kinds.get(name, "result") for one in results if name in one.metrics}
    if matches_any(name, rules.judge):
        return "result"
    if "measurement" in metric_kinds:
        return "measurement"
    return "result" if "result" in metric_kinds else "undecided"


class _Comparison:
    def __init__(self, a: Result, b: Result, rules: ComparisonRules) -> None:
        self._sides = a, b
        self._is_running = "running" in (a.ending.status, b.ending.status)
        self._weights: WeightsComparison = compare_weights(a, b)
        self._is_training_same = (
            self._weights.final_model == "identical"
            and self._weights.divergence is None
            and self._weights.longer is None
        )
        self._curves: dict[str, CurveComparison] = {}
        self._only_in: tuple[list[str], list[str]] = [], []
        self._unjudged: list[Unjudged] = []
        for name in sorted({**a.metrics, **b.metrics}, key=lambda name: not is_result(name)):
            self._take(name, rules)

    def _take(self, name: str, rules: ComparisonRules) -> None:
        ours, theirs = (side.metrics.get(name) for side in self._sides)
        last = [series.values[-1] if series else None for series in (ours, theirs)]
        kind = metric_kind(name, self._sides, rules)
        why: MetricKind | Literal["ignored"] = (
            "ignored" if matches_any(name, rules.ignore) else kind
        )
        if why != "result":
            if not (ours and theirs and are_equal(ours, theirs)):
                self._unjudged.append(Unjudged(name, why, *last))
        elif ours and theirs and ours.evidence == theirs.evidence:
            curve = self._curves[name] = compare_curves(name, ours, theirs, rules.rtol)
            # A script may log when a clock says so. Equal weights leave little for that to hide.
            is_irregular = curve.unpaired and curve.points > 1 and not curve.different
            if curve.overlap or (is_irregular and self._is_training_same):
                self._curves[name] = CurveComparison(curve.points)
                end_alike = math.isfinite(ours.values[-1]) == math.isfinite(theirs.values[-1])
                is_shown = curve.overlap == "covering" or (self._is_training_same and end_alike)
                self._unjudged.append(Unjudged(name, "interval" if is_shown else "sparse", *last))
        elif not self._is_running:  # One that is only printed now is no longer logged.
            is_ours = theirs is None or (ours is not None and ours.evidence == "logged")
            self._only_in[0 if is_ours else 1].append(name)

    def judgement(self, gaps: tuple[Gap, ...]) -> Judgement:
        (a, b), weights = self._sides, self._weights
        names = [name for name, curve in self._curves.items() if curve.points]
        evidence = tuple(sorted({a.metrics[name].evidence for name in names}))
        evidence += ("weights",) if weights.compared else ()
        found = self._difference() or self._doubt(bool(evidence)) or self._sameness()
        is_rounded = evidence == ("printed",) and found.verdict in ("identical", "close")
        return Judgement(
            found.verdict,
            found.finding,
            found.divergence,
            found.problem,
            evidence,
            final_model=weights.final_model,
            is_training_same=self._is_training_same,
            longer=self._longer(),
            only_in=(tuple(self._only_in[0]), tuple(self._only_in[1])),
            unjudged=tuple(self._unjudged),
            last=tuple((n, a.metrics[n].values[-1], b.metrics[n].values[-1]) for n in names),
            points=sum(curve.points for curve in self._curves.values()),
            fingerprints=weights.compared,
            gaps=(*([_ROUNDED] if is_rounded else []), *self._caveats(found), *weights.gaps, *gaps),
        )

    def _caveats(self, found: _Found) -> Iterator[Gap]:
        if found.verdict == "close" and self._weights.divergence:
            yield _UNMEASURED
        moved = [name for name, curve in self._curves.items() if not curve.is_close]
        possible_timings = self._sides[0].possible_timings | self._sides[1].possible_timings
        for name in (
            moved if possible_timings.issuperset(moved) and not self._weights.divergence else ()
        ):
            why = "a clock may have a part in it; if it is a timing, leave it out with"
            yield Gap("metric", f"metric {name}", f"{why} --ignore-metric {shlex.quote(name)}")

    def _difference(self) -> _Found | None:
        """What makes it `diverged`, the most telling first."""
        curves, weights = self._curves, self._weights.divergence
        timed = {name: curve for name, curve in curves.items() if not self._is_final_score(name)}
        # A final score must differ if training went on. That tells of no other cause.
        if self._longer() is not None and not weights and not _first_different(timed):
            beyond = _earliest(curve.beyond for curve in timed.values()) or Divergence()
            beyond = beyond._replace(last_equal_optimizer_step=self._weights.last_equal_step)
            return _Found("diverged", "longer" if self._have_ended_alike() else "ending", beyond)
        if not all(curve.is_close for curve in curves.values()):
            return _Found("diverged", "value", self._first_point())
        if weights and not self._is_closeness_shown():
            return _Found("diverged", "weights", self._first_point())
        if self._is_running:
            return None
        missing = _earliest(self._missing_points()) or next(self._missing_metrics(), None)
        if not self._have_ended_alike():
            return _Found("diverged", "ending", missing)
        return _Found("diverged", "missing", missing) if missing else None

    def _have_ended_alike(self) -> bool:
        endings = (side.ending for side in self._sides)
        return (
            len({(ending.status == "finished", crash_signature(ending)) for ending in endings}) == 1
        )

    def _doubt(self, has_evidence: bool) -> _Found | None:
        undecided = [one.metric for one in self._unjudged if one.why == "undecided"]
        if self._is_running:
            return _Found("unverified", None, self._first_point(), "a run is still running")
        if sparse := [one.metric for one in self._unjudged if one.why == "sparse"]:
            problem = (
                f"{sparse[0]} is logged at two intervals, and the points that can be compared "
                "do not show that the rest agrees"
            )
            return _Found("unverified", problem=problem)
        if not has_evidence:
            return _Found("unverified", problem=_NO_METRIC)
        if undecided:
            problem = (
                f"{undecided[0]} differs, and nothing shows whether it measures time or memory"
            )
            return _Found("unverified", problem=problem)
        return None

    def _sameness(self) -> _Found:
        point = self._first_point()
        return _Found("close", "value", point) if point else _Found("identical")

    def _is_closeness_shown(self) -> bool:
        """A checksum cannot tell how far apart weights are. A loss can, if it responds to them.

        One that is equal throughout may be too coarse to show anything.
        """
        moved = (name for name, curve in self._curves.items() if curve.different)
        return any(is_result(name) and self._curves[name].points > 1 for name in moved)

    def _is_final_score(self, name: str) -> bool:
        return all(len(side.metrics[name]) == 1 for side in self._sides)

    def _first_point(self) -> Divergence | None:
        """A single value with no step, as a final test gives, may have come at any time."""
        metrics, weights = self._sides[0].metrics, self._weights.divergence
        timed = {n: c for n, c in self._curves.items() if _has_times(metrics[n])}
        point = _first_different(timed) or _first_different(self._curves)
        if point and weights:
            return weights._replace(metric=point.metric, step=point.step, a=point.a, b=point.b)
        return point or weights

    def _longer(self) -> int | None:
        """The optimizer's steps tell, if both runs have their last. Else the longest curve does."""
        (a, b), weights = self._sides, self._weights
        if self._is_running or a.is_partial or b.is_partial:
            return None
        has_ends = a.has_final_weights and b.has_final_weights
        if weights.last_equal_step is not None and (has_ends or not self._curves):
            return weights.longer
        lead_metric = max(self._curves, key=lambda name: self._curves[name].points, default=None)
        if (
            lead_metric is None
            or self._is_final_score(lead_metric)
            or not (found := self._curves[lead_metric].beyond)
        ):
            return None
        unpaired = self._curves[lead_metric].unpaired
        return int(found.a is None) if unpaired in (None, found) else None

    def _missing_points(self) -> Iterator[Divergence | None]:
        for curve in self._curves.values():
            yield from (curve.unpaired, curve.beyond)

    def _missing_metrics(self) -> Iterator[Divergence]:
        for side, names in enumerate(self._only_in):
            for name in names:
                series = self._sides[side].metrics[name]
                values = (series.values[0], None) if side == 0 else (None, series.values[0])
                yield Divergence(name, int_if_whole(series.steps[0]), *values)


def _has_times(series: Series) -> bool:
    return len(series) > 1 or series.first_step is not None


def _first_different(curves: Mapping[str, CurveComparison]) -> Divergence | None:
    return _earliest(curve.different for curve in curves.values())


def _earliest(candidates: Iterable[Divergence | None]) -> Divergence | None:
    return min(filter(None, candidates), key=lambda found: found.step or 0, default=None)
