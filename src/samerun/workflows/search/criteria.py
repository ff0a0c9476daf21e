"""What makes a Trial good or bad. It is judged exactly, by a metric, or by how it ends."""

import abc
import functools
import math
import statistics
from typing import NamedTuple

from ...analysis.metrics.names import siblings_of, suggests_result
from ...analysis.results.crashes import crash_signature, has_crashed
from ...analysis.results.intervals import are_logged_alike
from ...analysis.results.step_limit import judged_metrics
from ...analysis.results.threshold import (
    MAX_REPEATS,
    MetricThreshold,
    check_threshold,
    estimate_threshold,
)
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.metrics import Series
from ...model.result import ComparisonRules, Judgement, Unjudged
from ...runs.metrics import chosen_series, series_of
from ...runs.open import StoredRun
from ...runs.timings import TimingClassifier
from ...trials.monitor import TrialMonitor
from .oracle import Grade, TrialOracle
from .space import SearchSpace, Variant

#: With fewer distinct values than this, an unseeded run can match its record by luck.
_FEW_VALUES, _POINTS_LOOKED_AT = 10, 1000
#: How many Trials of GOOD and of BAD gauge a noisy metric, beside the two records.
_NOISE_TRIALS = 3


class Effect(NamedTuple):
    """A metric at the end, without a cause and with it."""

    metric: str
    a: float
    b: float


class Judge(abc.ABC):
    #: What `bad` means, for people.
    meaning_of_bad: str
    fix_for_noise = (
        "seed all that the script draws from the system; `bisect --metric NAME` allows for noise"
    )

    def __init__(self, space: SearchSpace) -> None:
        self._space, (self._good, self._bad) = space, space.records
        self.gaps: list[Gap] = []
        self._timings = TimingClassifier(space.rules, space.scrape)
        self._steps: int | None = None
        #: The metrics that GOOD and BAD report in other ways, where more than that differs.
        self._set_aside: tuple[str, ...] = ()
        self._steps = self._common_steps()
        whole = self._monitor_of(self._good)
        #: Of BAD against GOOD.
        self.judgement = whole.judge(self._bad)[0]
        results = whole.recorded, self._monitor_of(self._bad).recorded
        good, bad = (judged_metrics(result, space.rules) for result in results)
        self._relogged = tuple(
            n for n in good if n in bad and not are_logged_alike(good[n], bad[n])
        )
        self._set_reporting_aside(good, bad)
        #: Trials are stopped where it says.
        self.monitor = self._monitor_of(self._good)
        last = (series.values[-_POINTS_LOOKED_AT:] for series in good.values())
        self.is_coarse = len({repr(value) for values in last for value in values}) < _FEW_VALUES

    def _set_reporting_aside(self, good: dict[str, Series], bad: dict[str, Series]) -> None:
        """Another logging interval, or one more metric, is no cause of a changed training."""
        kinds = [{(name, one.evidence) for name, one in side.items()} for side in (good, bad)]
        relogged = self._relogged if self.judgement.weights_differ else ()
        self._set_aside = (*sorted({name for name, _ in kinds[0] ^ kinds[1]}), *relogged)
        if self._set_aside and not self._monitor_of(self._good).judge(self._bad)[0].differs:
            self._set_aside = ()

    @property
    def unjudged(self) -> tuple[Unjudged, ...]:
        """What differs between GOOD and BAD, and has no part in the search."""
        known = {one.metric for one in self.judgement.unjudged}
        aside = (Unjudged(name, "reporting") for name in self._set_aside if name not in known)
        return *self.judgement.unjudged, *aside

    def judge_again(self) -> None:
        """Trials of GOOD and of BAD are repeats, and may have shown a metric to be a timing."""
        self.judgement = self.judgement_between(self._good, self._bad)

    def _common_steps(self) -> int | None:
        """Where a run was cut short, both count only that far."""
        endings = [stored.run.last.ending for stored in self._space.records]
        if not any(ending.is_cut_short and not has_crashed(ending) for ending in endings):
            return None
        whole = (s for s in self._space.records if not has_crashed(s.run.last.ending))
        steps = min(
            filter(None, (self._monitor_of(stored).steps for stored in whole)), default=None
        )
        if steps is None:
            raise SamerunError(
                "a run was cut short and has no metric, so nothing says when to stop"
            )
        self.gaps.append(Gap("metric", f"what follows step {steps:,}", "a run was cut short there"))
        return steps

    def _monitor_of(self, stored: StoredRun, rules: ComparisonRules | None = None) -> TrialMonitor:
        given = self._space.rules
        rules = rules or given._replace(ignore=(*given.ignore, *self._set_aside))
        return TrialMonitor(
            stored, stored.run.last, self._steps, rules, self._timings, self._space.scrape
        )

    @abc.abstractmethod
    def are_same(self, a: StoredRun, b: StoredRun) -> bool | None:
        """Of two runs that came to their end."""

    @abc.abstractmethod
    def grade(self, stored: StoredRun) -> Grade: ...

    def same(self, oracle: TrialOracle, variant: Variant, reference: Variant) -> bool | None:
        """The question that a search asks."""
        a = oracle.trial(reference).valid_run
        b = a and oracle.trial(variant).valid_run
        return self.are_same(a, b) if a and b else None

    def repeats(self, oracle: TrialOracle, variant: Variant, times: int = 1) -> bool:
        """Whether a coarse result, which may have come by luck, comes so many times more."""
        for repeat in range(1, times + 1) if self.is_coarse else ():
            first, again = (oracle.trial(variant, number).valid_run for number in (0, repeat))
            if not (first and again and self.are_same(first, again)):
                return False
        return True

    def reproduces(
        self, oracle: TrialOracle, ends: tuple[Variant, Variant]
    ) -> tuple[int, bool] | None:
        """None if both do. Else which does not, and whether that is because its Trials differ."""
        for side, (record, variant) in enumerate(zip(self._space.records, ends, strict=True)):
            first = oracle.trial(variant)
            if not (first.valid_run and self.are_same(record, first.valid_run)):
                second = oracle.trial(variant, repeat=1) if first.stored else first
                if first.valid_run and second.valid_run:
                    return side, self.are_same(first.valid_run, second.valid_run) is False
                return side, bool(first.valid_run or second.valid_run)
        return None

    def effect(self, oracle: TrialOracle, before: Variant, after: Variant) -> Effect | None:
        a, b = (oracle.trial(variant).valid_run for variant in (before, after))
        return self.effect_between(a, b) if a and b else None

    def effect_between(self, a: StoredRun, b: StoredRun) -> Effect | None:
        """On the first loss or its kin whose last value moves, or else on any metric."""
        last = self.judgement_between(a, b).last
        ranked = sorted(
            last, key=lambda item: (repr(item[1]) == repr(item[2]), not suggests_result(item[0]))
        )
        return Effect(*ranked[0]) if ranked else None

    def judgement_between(self, a: StoredRun, b: StoredRun) -> Judgement:
        """With nothing set aside but what the user asked for."""
        return self._monitor_of(a, self._space.rules).judge(b)[0]


class ExactJudge(Judge):
    meaning_of_bad = "its metrics or weights differ from the good run's in any bit"

    def __init__(self, space: SearchSpace) -> None:
        super().__init__(space)
        self._monitors: dict[str, TrialMonitor] = {}
        judgement = self.judgement
        is_undecided = any(one.why in ("undecided", "sparse") for one in judgement.unjudged)
        if judgement.verdict == "unverified" and not judgement.evidence and not is_undecided:
            raise SamerunError(
                "there is no metric to compare; log one, or name a printed one with --scrape NAME"
            )
        if judgement.evidence == ("outputs",):
            self.meaning_of_bad = "the files that it writes differ from the good run's in any bit"
            self.fix_for_noise = (
                "log a metric, or leave out with --ignore-metric PATH each output that holds a "
                "time or a path; and seed all that the script draws from the system"
            )
        self.gaps += judgement.gaps
        self.is_coarse &= not judgement.fingerprints

    def _cached_monitor_of(self, stored: StoredRun) -> TrialMonitor:
        if stored.folder not in self._monitors:
            self._monitors[stored.folder] = self._monitor_of(stored)
        return self._monitors[stored.folder]

    def _judgement(self, reference: StoredRun, other: StoredRun) -> Judgement:
        return self._cached_monitor_of(reference).judge(other)[0]

    def are_same(self, a: StoredRun, b: StoredRun) -> bool:
        return a.folder == b.folder or self._judgement(a, b).verdict == "identical"

    def grade(self, stored: StoredRun) -> Grade:
        if self.are_same(self._good, stored):
            return Grade(True, "good")
        return Grade(False, "bad" if self.are_same(self._bad, stored) else "unlike either")

    def same(self, oracle: TrialOracle, variant: Variant, reference: Variant) -> bool | None:
        if (expected := oracle.trial(reference).valid_run) is None:
            return None
        has_diverged = functools.partial(
            self._cached_monitor_of(expected).has_diverged, unsure=self._relogged
        )
        trial = oracle.trial(variant, stop_early=has_diverged)
        if not (trial.valid_run and trial.is_whole):
            return trial.valid_run and trial.is_whole
        if expected.folder == trial.valid_run.folder:
            return True
        judgement = self._judgement(expected, trial.valid_run)
        # Another logging interval alone shows no difference, so it is not blamed.
        return judgement.verdict == "identical" or judgement.is_sparse


class CrashJudge(Judge):
    def __init__(self, space: SearchSpace) -> None:
        super().__init__(space)
        self._crash = crash_signature(self._bad.run.last.ending)
        self.meaning_of_bad = (
            "it crashes as BAD did" if self._crash else "it does not crash in the way that GOOD did"
        )
        self.is_coarse = True

    def _is_bad(self, stored: StoredRun) -> bool:
        return crash_signature(stored.run.last.ending) == self._crash

    def are_same(self, a: StoredRun, b: StoredRun) -> bool:
        return self._is_bad(a) == self._is_bad(b)

    def grade(self, stored: StoredRun) -> Grade:
        return Grade(not (is_bad := self._is_bad(stored)), "bad" if is_bad else "good")

    def effect(self, oracle: TrialOracle, before: Variant, after: Variant) -> None:
        """The crash is its effect."""

    @property
    def unjudged(self) -> tuple[Unjudged, ...]:
        return ()


class SuccessJudge(Judge):
    """A Trial that fails is untestable to the oracle, so all that come here are good."""

    meaning_of_bad = "it fails"

    def are_same(self, a: StoredRun, b: StoredRun) -> bool:
        return True

    def grade(self, stored: StoredRun) -> Grade:
        return Grade(True, "good")


class MetricJudge(Judge):
    def __init__(self, space: SearchSpace, metric: str, threshold: float | None) -> None:
        super().__init__(space)
        self._metric, self._threshold = metric, threshold
        own = [self._curves(stored) for stored in space.records]
        #: Of a run that was cut short, the end is the last point that both have.
        self._points = None if self._steps is None else min(len(curves[0]) for curves in own)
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
        ends = [curve.values[: self._points][-1] for curve in curves]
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
        if not any(map(is_noisy, (0, 1))):
            return super().reproduces(oracle, ends)
        samples = [[recorded] for recorded in self._recorded]
        for side, values in enumerate(samples):
            for repeat in range(_NOISE_TRIALS):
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


def judge_for(space: SearchSpace, metric: str | None, threshold: float | None) -> Judge:
    if metric is not None:
        return MetricJudge(space, metric, threshold)
    crashes = {crash_signature(stored.run.last.ending) for stored in space.records}
    return CrashJudge(space) if len(crashes) > 1 else ExactJudge(space)
