"""Judges the Trials of a script that never repeats exactly, by the noise between its repeats."""

import math
from collections import defaultdict
from collections.abc import Iterator

from ...analysis.metrics.names import order_of_interest
from ...analysis.results.noise.judge import NoiseTest, Repeat, Request
from ...analysis.results.step_limit import steps_past
from ...model.result import Noise, Result
from ...runs import repeats
from ...runs.open import StoredRun
from ...store.store import Store
from ..noise import stored_repeats
from .criteria import Effect, ExactJudge
from .oracle import Grade, TrialOracle
from .space import SearchSpace, Variant

_Ends = tuple[Variant, Variant]


class NoiseJudge(ExactJudge):
    """Each question is a `NoiseTest` of two Trials, which runs repeats only where it must."""

    def __init__(self, space: SearchSpace, *, has_suspects: bool) -> None:
        super().__init__(space)
        self.meaning_of_bad = "it differs from the good run by more than the noise between repeats"
        self.is_coarse, self._has_suspects = False, has_suspects
        #: The runs of each variant, by its key and their folders.
        self._runs: dict[str, dict[str, tuple[repeats.Repeat, Result]]] = defaultdict(dict)
        self._answers: dict[tuple[frozenset[str], int | None], bool | None] = {}
        #: The side whose record differs from its own Trials only after the first steps.
        self.unlike_its_trials: int | None = None
        self._good_key = space.key({})
        self._stored = (
            []
            if space.options.fresh
            else list(stored_repeats(space.records, self._rules, space.scrape))
        )

    def _records_test(self, repeatable_sides: tuple[int, ...] = ()) -> NoiseTest:
        results = self._monitor_of(self._good, whole=True).results(self._bad)
        test = NoiseTest(
            *results,
            self._rules,
            has_suspects=self._has_suspects,
            repeatable_sides=repeatable_sides,
        )
        for side, result in self._stored if test.could_be_noise else ():
            test.add(side, result)
        return test

    def stored_noise(self) -> Noise | None:
        """What the repeats in the store say of the two records, if there are any."""
        test = self._records_test()
        return test.settle() if self._stored and test.could_be_noise else None

    def could_be_noise(self, a: StoredRun, b: StoredRun) -> bool:
        return self._test(a, b).could_be_noise

    def _test(
        self, a: StoredRun, b: StoredRun, repeatable_sides: tuple[int, ...] = ()
    ) -> NoiseTest:
        """Two variants can both be repeated, and a record cannot."""
        results = self._cached_monitor_of(a).results(b)
        has_suspects = len(repeatable_sides) == 2
        return NoiseTest(
            *results, self._rules, has_suspects=has_suspects, repeatable_sides=repeatable_sides
        )

    def _trial(self, oracle: TrialOracle, variant: Variant, repeat: int = 0) -> StoredRun | None:
        if stored := oracle.trial(variant, repeat).valid_run:
            self._remember(variant, stored)
        return stored

    def _remember(self, variant: Variant, stored: StoredRun) -> None:
        runs = self._runs[self._space.key(variant.edits)]
        if stored.folder not in runs:
            runs[stored.folder] = (
                repeats.Repeat(stored, self._steps),
                self.monitor.results(stored)[1],
            )

    def _known(self, key: str, but: StoredRun | None = None) -> list[Result]:
        return [result for run, result in self._runs[key].values() if run.stored != but]

    def _noise_of_good(self) -> list[Result]:
        return [*self._known(self._good_key), *(one for side, one in self._stored if side != 1)]

    def _repeater(
        self, oracle: TrialOracle, variants: _Ends, *, any_length: bool = False
    ) -> Repeat:
        """Unless `any_length`, all repeats are as long as the other Trials, and so serve again."""

        def repeat(request: Request) -> Iterator[tuple[int, Result]]:
            usual = self._steps
            if any_length:
                self.stop_after(request.steps)
                if self._steps != usual:
                    length = f"step {self._steps:,}" if self._steps else "the end"
                    oracle.progress.say(
                        f"The first steps do not settle it. Repeating up to {length}."
                    )
            try:
                sides = request.sides[: oracle.width]
                wanted = [
                    (variants[side], self._count(variants[side]) + sides[:n].count(side))
                    for n, side in enumerate(sides)
                ]
                oracle.prefetch(wanted)
                ran = [self._trial(oracle, *one) for one in wanted]
                found = [
                    (s, self.monitor.results(one)[1])
                    for s, one in zip(sides, ran, strict=True)
                    if one
                ]
            finally:
                self.stop_after(usual)
            return iter(found)

        return repeat

    def _count(self, variant: Variant) -> int:
        """Of its Trials that were stopped where Trials are stopped now."""
        runs = (run for run, _ in self._runs[self._space.key(variant.edits)].values())
        return sum(
            run.steps == self._steps and run.stored not in self._space.records for run in runs
        )

    def are_same(self, a: StoredRun, b: StoredRun) -> bool:
        return self._finding(a, b) == "within"

    def _finding(self, a: StoredRun, b: StoredRun) -> str:
        """By the noise of GOOD, with no more Trials."""
        if super().are_same(a, b):
            return "within"
        if not (test := self._test(a, b)).could_be_noise:
            return "beyond"
        test.add_other_setup(self._noise_of_good())
        return test.settle().finding

    def effect_between(self, a: StoredRun, b: StoredRun) -> Effect | None:
        """Noise moves every metric, so this is on the result that moves the most."""

        def size(one: Effect) -> tuple[bool, float]:
            share = abs(one.b - one.a) / (max(abs(one.a), abs(one.b)) or 1)
            return order_of_interest(one.metric) < 2, math.inf if math.isnan(share) else share

        effects = (Effect(*last) for last in self.judgement_between(a, b).last)
        return max(effects, key=size, default=None)

    def grade(self, stored: StoredRun) -> Grade:
        """The search may go on to repeat it, and only that settles a narrow case."""
        good, bad = (self._finding(record, stored) == "within" for record in self._space.records)
        if good or bad:
            return Grade(good, f"within the noise of {'GOOD' if good else 'BAD'}")
        is_measured = len(self._noise_of_good()) > 1
        return Grade(False, "unlike either so far" if is_measured else "measures the noise")

    def same(self, oracle: TrialOracle, variant: Variant, reference: Variant) -> bool | None:
        a = self._trial(oracle, reference)
        if not (a and (b := self._trial(oracle, variant))):
            return None
        question = frozenset((a.folder, b.folder)), self._steps
        if question not in self._answers:
            self._answers[question] = super().are_same(a, b) or self._settled(
                oracle, (reference, variant), (a, b)
            )
        return self._answers[question]

    def _settled(
        self, oracle: TrialOracle, variants: _Ends, runs: tuple[StoredRun, StoredRun]
    ) -> bool | None:
        if not (test := self._test(*runs, repeatable_sides=(0, 1))).could_be_noise:
            return False
        keys = [self._space.key(variant.edits) for variant in variants]
        for side, key in enumerate(keys):
            for result in self._known(key, but=runs[side]):
                test.add(side, result)
        if self._good_key not in keys:
            test.add_other_setup(self._noise_of_good())
        finding = test.settle(self._repeater(oracle, variants)).finding
        return None if finding in ("chance", "unsettled") else finding == "within"

    def reproduces(self, oracle: TrialOracle, ends: _Ends) -> tuple[int, bool] | None:
        """Each record must lie within the noise of its own Trials."""
        oracle.prefetch((end, 0) for end in ends)
        for side, (record, variant) in enumerate(zip(self._space.records, ends, strict=True)):
            if (first := self._trial(oracle, variant)) is None:
                return side, False
            if not super().are_same(record, first):
                if not (test := self._test(record, first, (1,))).could_be_noise:
                    second = self._trial(oracle, variant, 1)
                    return side, not (second and self.could_be_noise(first, second))
                for result in self._known(self._space.key(variant.edits), but=first):
                    test.add(1, result)
                if len(borrowed := self._noise_of_good()) > 2 and (side or self._stored):
                    test.add_other_setup(borrowed)
                finding = test.settle(self._repeater(oracle, (variant, variant))).finding
                if finding != "within":
                    return side, finding == "chance"
        return None

    def between_records(self, oracle: TrialOracle, ends: _Ends) -> Noise | None:
        """Whether GOOD and BAD differ by more than noise. None if that is plain at a glance."""
        test = self._records_test((0, 1))
        if not test.could_be_noise:
            return None
        for side, variant in enumerate(ends):
            if side == 0 or self._space.key(variant.edits) != self._good_key:
                for result in self._known(self._space.key(variant.edits)):
                    test.add(side, result)
        repeat = self._repeater(oracle, ends, any_length=True)
        noise = test.settle(repeat)
        if noise.finding == "within" and self._has_suspects:
            self.unlike_its_trials = next(
                (side for side in (0, 1) if test.is_unlike_its_repeats(side, repeat)), None
            )
        if noise.finding == "beyond" and not self._space.options.steps:
            self.stop_after(steps_past(noise.step or 0))
        return noise

    def adopt_records(self, ends: _Ends) -> None:
        """Each record is known to be one more repeat of its end, also for later commands."""
        for record, variant in zip(self._space.records, ends, strict=True):
            self._remember(variant, record)
            runs = self._runs[self._space.key(variant.edits)].values()
            own = [run._replace(steps=None) if run.stored is record else run for run, _ in runs]
            repeats.keep_repeats(Store(self._space.template.store), own)
