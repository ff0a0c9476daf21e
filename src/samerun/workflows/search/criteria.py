"""What makes a Trial good or bad. It is judged exactly, or by how it ends, unless it is noisy."""

import abc
import functools
import math

from ...analysis.metrics.names import suggests_result
from ...analysis.results.compare import FAILED_EARLY
from ...analysis.results.crashes import crash_alike, has_crashed
from ...analysis.results.intervals import are_logged_alike
from ...analysis.results.resume import aligned
from ...analysis.results.step_limit import first_step_of, judged_metrics, steps_past
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.metrics import Series
from ...model.named_tuple import NamedTuple
from ...model.result import ComparisonRules, Judgement, Unjudged
from ...model.run import Attempt
from ...runs.open import StoredRun
from ...runs.timings import TimingClassifier
from ...trials.monitor import TrialMonitor
from ..noise import is_worth_measuring
from .oracle import Grade, TrialOracle
from .space import SearchSpace, Variant

#: With fewer distinct values than this, an unseeded run can match its record by luck.
_FEW_VALUES, _POINTS_LOOKED_AT = 10, 1000
#: Without an optimizer to stop at, a run this short has ended before it can be stopped.
_BRIEF_S = 3


class Effect(NamedTuple):
    """A metric at the end, without a cause and with it."""

    metric: str
    a: float
    b: float


class Judge(abc.ABC):
    #: What `bad` means, for people.
    meaning_of_bad: str
    fix_for_noise = (
        "`samerun check RUN` finds what the script leaves to chance; "
        "`bisect --metric NAME` allows for it"
    )

    def __init__(self, space: SearchSpace) -> None:
        self._space, (self._good, self._bad) = space, space.records
        self.gaps: list[Gap] = []
        self._timings = TimingClassifier(space.rules, space.scrape)
        self._steps: int | None = None
        self._monitors: dict[tuple[str, int | None], TrialMonitor] = {}
        #: The metrics that GOOD and BAD report in other ways, where more than that differs.
        self._set_aside: tuple[str, ...] = ()
        #: No later step counts, since a run was cut short there, or the user said so.
        self._steps = self.bound = self._bound()
        whole = self._monitor_of(self._good)
        #: Of BAD against GOOD.
        self.judgement = whole.judge(self._bad)[0]
        results = aligned(whole.recorded, self._monitor_of(self._bad).recorded)[:2]
        good, bad = (judged_metrics(result, space.rules) for result in results)
        self._relogged = tuple(
            n for n in good if n in bad and not are_logged_alike(good[n], bad[n])
        )
        self._set_reporting_aside(good, bad)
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
    def monitor(self) -> TrialMonitor:
        """Trials are stopped where it says."""
        return self._cached_monitor_of(self._good)

    @property
    def stops_early(self) -> bool:
        """Whether Trials are stopped before `bound`, just past the first difference."""
        return self._steps != self.bound

    def stop_after(self, steps: int | None) -> None:
        """None lets Trials run to `bound`."""
        self._steps = steps if steps and steps < (self.bound or steps + 1) else self.bound

    @property
    def unjudged(self) -> tuple[Unjudged, ...]:
        """What differs between GOOD and BAD, and has no part in the search."""
        known = {one.metric for one in self.judgement.unjudged}
        aside = (Unjudged(name, "reporting") for name in self._set_aside if name not in known)
        return *self.judgement.unjudged, *aside

    def judge_again(self) -> None:
        """Trials of GOOD and of BAD are repeats, and may have shown a metric to be a timing."""
        monitor = self._monitor_of(self._good, self._space.rules, whole=True)
        self.judgement = monitor.judge(self._bad)[0]

    def _bound(self) -> int | None:
        given, common = self._space.options.steps, self._common_steps()
        ends = (self._monitor_of(stored).steps or 0 for stored in self._space.records)
        if given is None or given >= (common or (longest := max(ends))):
            if given and not (common or longest):
                raise SamerunError("--steps needs a metric or an optimizer to count the steps by")
            return common
        self.gaps[:] = [Gap("metric", f"what follows step {given:,}", "--steps stops there")]
        return given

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

    @property
    def _rules(self) -> ComparisonRules:
        given = self._space.rules
        return given._replace(ignore=(*given.ignore, *self._set_aside))

    def _monitor_of(
        self, stored: StoredRun, rules: ComparisonRules | None = None, *, whole: bool = False
    ) -> TrialMonitor:
        steps, scrape = self.bound if whole else self._steps, self._space.scrape
        return TrialMonitor(
            stored, stored.run.last, steps, rules or self._rules, self._timings, scrape
        )

    def _cached_monitor_of(self, stored: StoredRun) -> TrialMonitor:
        if (key := (stored.folder, self._steps)) not in self._monitors:
            self._monitors[key] = self._monitor_of(stored)
        return self._monitors[key]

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
        oracle.prefetch((end, 0) for end in ends)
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
        return self._monitor_of(a, self._space.rules).judge_metrics(b)


class ExactJudge(Judge):
    meaning_of_bad = "its metrics or weights differ from the good run's in any bit"

    def __init__(self, space: SearchSpace) -> None:
        super().__init__(space)
        judgement = self.judgement
        is_undecided = any(
            one.why in ("undecided", "sparse", "deduplicated") for one in judgement.unjudged
        )
        if judgement.problem == FAILED_EARLY:
            raise SamerunError(f"{FAILED_EARLY}, so there is nothing to compare")
        if judgement.verdict == "unverified" and not judgement.evidence and not is_undecided:
            raise SamerunError(
                "there is no metric to compare; log one, or name a printed one with --scrape NAME"
            )
        if judgement.problem and self._judgement(self._good, self._bad).verdict == "identical":
            raise SamerunError(f"the runs' metrics are equal, but {judgement.problem}")
        if judgement.evidence == ("outputs",):
            self.meaning_of_bad = "the files that it writes differ from the good run's in any bit"
            self.fix_for_noise = (
                "log a metric, or leave out with --ignore-metric PATH each output that holds a "
                "time or a path; and seed all that the script draws from the system"
            )
        self.gaps += judgement.gaps
        self.is_coarse &= not judgement.fingerprints

    def stop_past_first_difference(self) -> None:
        """Unless that saves little. Trials then still show in which way the two records differ."""
        self.stop_after(None)
        whole, divergence = self.monitor, self.judgement.divergence
        if self._space.options.steps or not divergence or not is_worth_measuring(self.judgement):
            return
        if self.judgement.resumed and self.judgement.resumed.is_one_sided:
            return  # A Trial counts its steps from its own start, which differs between them.
        if not self.judgement.fingerprints and all(map(_is_brief, self._space.attempts)):
            return
        steps = steps_past(first_step_of(divergence, whole.recorded))
        while 2 * steps < (whole.steps or 0):
            self.stop_after(steps)
            if self._judgement(self._good, self._bad).differs:
                return
            steps = steps_past(steps + 1)
        self.stop_after(None)

    def _judgement(self, reference: StoredRun, other: StoredRun) -> Judgement:
        """A search between two records is for what moved their metrics, and for nothing else."""
        monitor = self._cached_monitor_of(reference)
        has_one_record = self._good.folder == self._bad.folder
        return monitor.judge(other)[0] if has_one_record else monitor.judge_metrics(other)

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


def _is_brief(attempt: Attempt) -> bool:
    return (attempt.ending.time or math.inf) - (attempt.started or 0) < _BRIEF_S


class CrashJudge(Judge):
    def __init__(self, space: SearchSpace) -> None:
        super().__init__(space)
        self._ending = self._bad.run.last.ending
        self.meaning_of_bad = (
            "it crashes as BAD did"
            if has_crashed(self._ending)
            else "it does not crash in the way that GOOD did"
        )
        self.is_coarse = True

    def _is_bad(self, stored: StoredRun) -> bool:
        return crash_alike(stored.run.last.ending, self._ending)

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
