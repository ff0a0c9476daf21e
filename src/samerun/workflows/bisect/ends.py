"""The two ends of a bisection: whether they repeat, exactly or within noise, and really differ."""

import functools
from collections.abc import Sequence

from ...analysis.results.crashes import has_crashed
from ...analysis.results.noise.judge import DEFAULT_REPEATS
from ...model.change import Change
from ...model.result import Noise
from ..noise import could_act_later
from ..search.criteria import ExactJudge, Judge
from ..search.noise_judge import NoiseJudge
from ..search.oracle import TrialOracle
from ..search.outcome import SearchOutcome
from ..search.space import SearchSpace, Variant

SIDES = ("GOOD", "BAD")
WITHIN_NOISE = SearchOutcome("within-noise")
NEAR_THE_NOISE = SearchOutcome(
    "flaky",
    "the difference is too near the noise for trials to tell",
    "`samerun check RUN` finds where the noise comes from, and how to turn it off",
)

#: A side that does not give its recorded result, and whether that is because its Trials differ.
Failure = tuple[int, bool]


class Ends:
    """`judge` is the one that the search is to go on with."""

    def __init__(
        self,
        judge: Judge,
        oracle: TrialOracle,
        variants: tuple[Variant, Variant],
        changes: Sequence[Change],
    ) -> None:
        self._first_judge, self._oracle, self._space = judge, oracle, oracle.space
        self.variants, self._changes = variants, changes
        #: Of BAD against GOOD.
        self.noise: Noise | None = None
        self._use(judge)
        if isinstance(judge, ExactJudge):
            judge.stop_past_first_difference()
        stored = self._noise_judge.stored_noise() if self._may_be_noisy else None
        is_unsettled = stored and stored.finding == "unsettled" and stored.size
        if stored and (is_unsettled or stored.finding in ("within", "beyond")):
            self._use(self._noise_judge)
            self.noise = stored if stored.finding == "within" else None

    @property
    def is_noisy(self) -> bool:
        return isinstance(self.judge, NoiseJudge)

    def _use(self, judge: Judge) -> None:
        self.judge = self._oracle.judge = judge

    @property
    def _may_be_noisy(self) -> bool:
        """Outputs are compared by their hashes, which cannot say how far apart they are."""
        judge = self._first_judge
        return isinstance(judge, ExactJudge) and judge.judgement.evidence != ("outputs",)

    @functools.cached_property
    def _noise_judge(self) -> NoiseJudge:
        judge = NoiseJudge(self._space, has_suspects=could_act_later(self._changes))
        judge.stop_after(self._first_judge.monitor.stop_step)
        return judge

    def check(self) -> SearchOutcome | Failure | None:
        """None if there is a difference to search for."""
        self._oracle.ends = self.variants
        if failure := self._reproduce():
            return failure
        self.judge.judge_again()
        if isinstance(self.judge, NoiseJudge):
            if answer := self._measure_noise(self.judge):
                return answer
        elif self.judge.are_same(*self._space.records):
            return same_outcome(self._space, self.judge)
        # Steps are those of the first optimizer, and the difference may be in a later one's.
        if self.judge.stops_early and self._are_alike():
            self.judge.stop_after(None)
            self._oracle.progress.say("GOOD and BAD are alike that far, so trials run to the end.")
            if failure := self._reproduce():
                return failure
        return NEAR_THE_NOISE if self.is_noisy and self._are_alike() is not False else None

    def _are_alike(self) -> bool | None:
        return self.judge.same(self._oracle, self.variants[1], self.variants[0])

    def _reproduce(self) -> Failure | None:
        """Goes on to judge by noise if a Trial differs from its record only as by rounding."""
        failure = self.judge.reproduces(self._oracle, self.variants)
        if failure is None or self.is_noisy or not self._may_be_noisy:
            return failure
        side = failure[0]
        records, tried = self._space.records, self._oracle.trial(self.variants[side])
        if not (trial := tried.valid_run):
            return failure
        lacks_data = any(c.suspect and c.kind == "input" for c in tried.result.unrestored)
        is_explained = lacks_data and self.judge.are_same(records[1 - side], trial)
        if is_explained or not self._noise_judge.could_be_noise(records[side], trial):
            return failure
        self._use(self._noise_judge)
        self._oracle.left += DEFAULT_REPEATS
        self._oracle.progress.say(
            f"{SIDES[side]} does not repeat exactly, so about {DEFAULT_REPEATS} more trials "
            f"measure the noise. A trial is now bad if {self.judge.meaning_of_bad}."
        )
        return self.judge.reproduces(self._oracle, self.variants)

    def _measure_noise(self, judge: NoiseJudge) -> SearchOutcome | Failure | None:
        planned = judge.monitor.stop_step
        noise = judge.between_records(self._oracle, self.variants)
        if noise and noise.finding == "beyond" and (steps := judge.monitor.stop_step) != planned:
            length = f"stop after step {steps:,}" if steps else "run to the end"
            self._oracle.progress.say(
                f"The difference stands out by step {noise.step}, so trials now {length}."
            )
        if judge.unlike_its_trials is not None:
            return judge.unlike_its_trials, False
        self.noise = noise
        judge.adopt_records(self.variants)
        if noise is None or noise.finding == "beyond":
            return None
        return WITHIN_NOISE if noise.finding == "within" else NEAR_THE_NOISE


def same_outcome(space: SearchSpace, judge: Judge) -> SearchOutcome:
    """That a run was killed may be the very thing that the user is after."""
    cuts = []
    for side, stored in zip(SIDES, space.records, strict=True):
        if (ending := stored.run.last.ending).is_cut_short and not has_crashed(ending):
            how = "is still running" if ending.status == "running" else "was cut short"
            cuts.append(
                f"{side} {f'was killed by signal {ending.signal}' if ending.signal else how}"
            )
    if judge.bound and judge.bound == space.options.steps:
        return SearchOutcome("same", f"but only through step {judge.bound:,}, as --steps says")
    if not cuts:
        return SearchOutcome("same")
    return SearchOutcome("same", f"but only as far as both came, since {' and '.join(cuts)}")
