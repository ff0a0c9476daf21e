"""Judges a Trial by the last value of one metric, which may be noisy."""

import math
import statistics

from ...analysis.metrics.folds import has_several_folds, mean_of_folds
from ...analysis.metrics.names import siblings_of
from ...analysis.results.threshold import (
    MAX_REPEATS,
    MetricThreshold,
    check_threshold,
    estimate_threshold,
)
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.metrics import Series
from ...model.result import Unjudged
from ...runs.metrics import chosen_series, series_of
from ...runs.open import StoredRun
from .criteria import Effect, Judge
from .oracle import Grade, TrialOracle
from .space import SearchSpace, Variant

#: How many Trials of GOOD and of BAD gauge a noisy metric, beside the two records.
_NOISE_TRIALS = 3


class MetricJudge(Judge):
    def __init__(self, space: SearchSpace, metric: str, threshold: float | None) -> None:
        super().__init__(space)
        self._metric, self._threshold = metric, threshold
        own = [self._curves(stored) for stored in space.records]
        self._has_folds = any(has_several_folds(curve) for curves in own for curve in curves)
        #: Where Trials are stopped, the end is the last point that they come to.
        self._points = None if self.bound is None else min(len(curves[0]) for curves in own)
        if steps := space.options.steps:
            if not (early := self.monitor.results(self._good)[0].metrics.get(metric)):
                raise SamerunError(f"{metric} has no value by step {steps:,}; raise --steps")
            self._points = min(len(early), self._points or len(early))
        self._values: dict[str, float | None] = {}
        self._recorded = list(map(self._end_of, own))
        self._estimate = estimate_threshold(self._recorded[:1], self._recorded[1:], threshold)
        if threshold is not None and repr(self._recorded[0]) != repr(self._recorded[1]):
            check_threshold(self._estimate, metric)
        self.meaning_of_bad = _meaning_of_bad(metric, self._estimate)
        self.fix_for_noise = (
            f"the difference in {metric} lies within the noise; seed all that the script draws "
            "from the system, or judge by a steadier metric"
        )

    def _curves(self, stored: StoredRun) -> list[Series]:
        """The metric's own, and those of its other folds or writers."""
        rules, last = self._space.scrape, stored.run.last
        found = chosen_series(stored, [self._metric], [], also_scrape=rules, attempt=last.number)
        if self._metric not in found:
            raise SamerunError(f"--metric takes the name of one metric, not {self._metric!r}")
        every = series_of(stored, [], rules, [last])
        return [found[self._metric], *(every[name] for name in siblings_of(self._metric, every))]

    def _end_of(self, curves: list[Series]) -> float:
        parts = (curve.first(self._points or len(curve)) for curve in curves)
        means = (mean_of_folds(p) if self._has_folds or p.writers > 1 else p for p in parts)
        ends = [curve.values[-1] for curve in means]
        return ends[0] if len(ends) == 1 else sum(ends) / len(ends)

    def _value(self, stored: StoredRun | None) -> float | None:
        if stored and stored.folder not in self._values:
            try:
                self._values[stored.folder] = self._end_of(self._curves(stored))
            except SamerunError:
                self._values[stored.folder] = None
        return stored and self._values[stored.folder]

    def _is_bad(self, value: float | None) -> bool | None:
        return None if value is None else self._estimate.is_bad(value)

    def are_same(self, a: StoredRun, b: StoredRun) -> bool | None:
        x, y = self._value(a), self._value(b)
        return (x is not None and repr(x) == repr(y)) or _agree(self._is_bad(x), self._is_bad(y))

    def grade(self, stored: StoredRun) -> Grade:
        if (value := self._value(stored)) is None:
            return Grade(False, f"untestable: it has no {self._metric}")
        word = {True: "bad", False: "good", None: "untestable"}[self._is_bad(value)]
        return Grade(word == "good", f"{word}, {self._metric} {value:.6g}")

    def _mean(self, oracle: TrialOracle, variant: Variant) -> float | None:
        """Over as many Trials as it takes to tell its side. None if no number of them does."""
        values = []
        for repeat in range(MAX_REPEATS):
            if (value := self._value(oracle.trial(variant, repeat).valid_run)) is None:
                return None
            values.append(value)
            if self._estimate.is_settled(values):
                return statistics.fmean(values)
        why = f"its {self._metric} lies too near the threshold to tell, given the noise"
        self.gaps.append(Gap("metric", variant.label, why))
        return None

    def same(self, oracle: TrialOracle, variant: Variant, reference: Variant) -> bool | None:
        return _agree(*(self._is_bad(self._mean(oracle, one)) for one in (reference, variant)))

    def repeats(self, oracle: TrialOracle, variant: Variant, times: int = 1) -> bool:
        """A noisy metric has been repeated as often as it takes."""
        return bool(self._estimate.noise) or super().repeats(oracle, variant, times)

    def reproduces(
        self, oracle: TrialOracle, ends: tuple[Variant, Variant]
    ) -> tuple[int, bool] | None:
        """If the metric is noisy, its means must lie clearly apart."""

        def value(side: int, repeat: int) -> float | None:
            return self._value(oracle.trial(ends[side], repeat).valid_run)

        def is_noisy(side: int) -> bool:
            first = value(side, 0)
            is_new = first is not None and repr(first) != repr(self._recorded[side])
            return is_new and repr(value(side, 1)) != repr(first)

        self._estimate = estimate_threshold(self._recorded[:1], self._recorded[1:], self._threshold)
        oracle.prefetch((end, 0) for end in ends)
        if not any(map(is_noisy, (0, 1))):
            return super().reproduces(oracle, ends)
        samples = [[recorded] for recorded in self._recorded]
        for side, values in enumerate(samples):
            for repeat in range(_NOISE_TRIALS):
                oracle.prefetch((ends[side], later) for later in range(repeat, _NOISE_TRIALS))
                if (found := value(side, repeat)) is None:
                    return side, repeat > 0
                values.append(found)
        self._estimate = estimate_threshold(samples[0], samples[1], self._threshold)
        oracle.progress.say(
            f"{self._metric} varies by {self._estimate.noise:.3g} between equal runs, so trials "
            f"are repeated; bad now means that {_meaning_of_bad(self._metric, self._estimate)}"
        )
        for side, variant in enumerate(ends):
            is_clear = self._estimate.is_settled(samples[side])
            if not is_clear or self._is_bad(self._mean(oracle, variant)) is not bool(side):
                return side, True
        return None

    def effect(self, oracle: TrialOracle, before: Variant, after: Variant) -> Effect | None:
        a, b = (self._mean(oracle, variant) for variant in (before, after))
        return None if a is None or b is None else Effect(self._metric, a, b)

    def effect_between(self, a: StoredRun, b: StoredRun) -> Effect | None:
        x, y = self._value(a), self._value(b)
        return None if x is None or y is None else Effect(self._metric, x, y)

    @property
    def unjudged(self) -> tuple[Unjudged, ...]:
        """The user has said which metric counts."""
        return ()


def _agree(a: bool | None, b: bool | None) -> bool | None:
    return None if None in (a, b) else a == b


def _meaning_of_bad(metric: str, estimate: MetricThreshold) -> str:
    if not math.isfinite(estimate.threshold):
        return (
            f"{metric} ends as {'a finite number' if math.isfinite(estimate.bad) else estimate.bad}"
        )
    side = "above" if estimate.is_bad(math.inf) else "below"
    return f"{metric} ends {side} {estimate.threshold:.6g}"
