"""Which Changes between two runs make their Results differ, as proven by Trials."""

from collections.abc import Iterable, Iterator, Sequence

from ...analysis.blind_spots import blind_spots
from ...analysis.changes import edits_of
from ...analysis.changes.data_folders import joined_by_folder
from ...analysis.results.crashes import crash_alike
from ...analysis.results.noise.judge import DEFAULT_REPEATS
from ...model.change import Change
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.progress import Progress
from ...model.result import FinalModel, Judgement, Unjudged
from ...runs.open import StoredRun
from ...trials.trial import TrialRunner
from ..search.binary import halvings
from ..search.criteria import CrashJudge, Effect, ExactJudge, Judge
from ..search.metric_judge import MetricJudge
from ..search.oracle import OutOfTrialsError, TrialOracle
from ..search.outcome import (
    FOUND,
    OUT_OF_TRIALS,
    SearchOutcome,
    flaky,
    not_reproduced,
    search_with_valid_cache,
)
from ..search.space import SearchOptions, SearchSpace, Variant
from .ends import NEAR_THE_NOISE, SIDES, WITHIN_NOISE, Ends, same_outcome
from .minimize import GOOD, CauseSearch, Mix, Proof, SearchHints
from .narrow.dispatch import narrowed
from .narrow.files import Checkouts
from .narrow.search import Blame, Narrowing
from .replay_hint import replay_command
from .resume import answer_from_records

_NAMED_CHANGES = 3
_REPEATS_OF_SEVERAL = 3
_HIDDEN_BY_UNTESTABLE = SearchOutcome("ambiguous", "untestable mixes hide a cause")
_SPARSE = SearchOutcome(
    "ambiguous",
    "the runs log at two intervals, with too little to compare",
    "record both with one logging interval",
)
_SEVERAL_GONE = SearchOutcome(
    "ambiguous",
    "the cause is among things that can no longer be restored",
    "if you have copies of the data as it was, give each with --input",
)
_STOPPED_EARLY = (
    "trials were stopped just past the first difference, so another cause that acts only later "
    "was not looked for; --steps N searches further"
)
_UNTESTED = (
    "no trial had the data that is gone, so something that is not on record could be the cause "
    "instead; --input with a copy would test it"
)


class Cause(NamedTuple):
    blame: Blame
    effect: Effect | None = None
    #: The other causes without which it has no effect.
    beside: tuple[str, ...] = ()
    #: The runs of the Trials without it and with it.
    before: str | None = None
    after: str | None = None
    replay: tuple[str, ...] = ()
    #: The exception with which the run crashes once it has the cause.
    error: str | None = None
    #: Whether the Trials without it and with it end as the same model.
    final_model: FinalModel | None = None
    #: The data that one run read is gone, so that run's own record stands in for a Trial.
    is_data_gone: bool = False


class Bisection(NamedTuple):
    good: StoredRun
    bad: StoredRun
    #: How many Changes were searched.
    changes: int
    outcome: SearchOutcome
    #: Of BAD against GOOD, and what differs between them that the search did not go by.
    judgement: Judgement
    unjudged: tuple[Unjudged, ...]
    causes: tuple[Cause, ...] = ()
    #: Changes among which there may be one more cause.
    undecided: tuple[Change, ...] = ()
    #: The step after which the search stopped its Trials.
    stop_step: int | None = None


class BisectPlan(NamedTuple):
    space: SearchSpace
    judge: Judge
    #: What Trials can apply, the likeliest cause first; and suspects that they cannot.
    changes: list[Change]
    inapplicable: list[Change]


def plan_bisection(
    good: StoredRun,
    bad: StoredRun,
    options: SearchOptions,
    metric: str | None,
    threshold: float | None,
) -> BisectPlan:
    """Raises for a mistake in the request. Nothing is run."""
    if threshold is not None and metric is None:
        raise SamerunError("--threshold needs --metric NAME, the metric that it is for")
    space = SearchSpace(good, bad, options)
    judge = _judge_for(space, metric, threshold)
    changes = joined_by_folder(space.changes(judge.judgement._replace(verdict="diverged")))
    fixed = ("package", "python") if options.current_env else ()
    applicable = [change for change in changes if change.all_edits and change.kind not in fixed]
    inapplicable = [change for change in changes if change.suspect and change not in applicable]
    return BisectPlan(space, judge, applicable, inapplicable)


def _judge_for(space: SearchSpace, metric: str | None, threshold: float | None) -> Judge:
    if metric is not None:
        return MetricJudge(space, metric, threshold)
    good, bad = (stored.run.last.ending for stored in space.records)
    return ExactJudge(space) if crash_alike(good, bad) else CrashJudge(space)


def bisect(plan: BisectPlan, runner: TrialRunner, progress: Progress) -> Bisection:
    return search_for_causes(plan, TrialOracle(plan.space, plan.judge, runner, progress))


def search_for_causes(plan: BisectPlan, oracle: TrialOracle) -> Bisection:
    space, judge = plan.space, plan.judge
    count = len(plan.changes)
    result = Bisection(
        *space.records, count, SearchOutcome("same"), judge.judgement, judge.unjudged
    )
    if judge.are_same(*space.records):
        return result._replace(outcome=same_outcome(space, judge).with_totals(space, judge))
    if resume := answer_from_records(space, judge.judgement):
        ends = Variant({}, SIDES[0]), Variant(edits_of(resume.causes), SIDES[1])
        cause = Cause(Blame(resume.causes, *ends), judge.effect_between(*space.records))
        return result._replace(
            outcome=resume.outcome,
            judgement=resume.judgement,
            unjudged=resume.judgement.unjudged,
            causes=(cause,) if resume.causes else (),
        )

    def search() -> tuple[SearchOutcome, Bisection]:
        bisector = _Bisector(plan, oracle)
        found = bisector.finished(bisector.run(result))
        return found.outcome, found

    return search_with_valid_cache(oracle, search)[1]


class _Bisector:
    def __init__(self, plan: BisectPlan, oracle: TrialOracle) -> None:
        self._plan, self._oracle = plan, oracle
        self._all = Mix(range(len(plan.changes)))
        self._search = CauseSearch(
            len(self._all), self._same, self._hints(), self._on_progress, self._prefetch
        )
        ends = self._variant(GOOD), self._variant(self._all)
        self._ends = Ends(plan.judge, oracle, ends, (*plan.changes, *plan.inapplicable))

    def _hints(self) -> SearchHints:
        groups: dict[object, list[int]] = {}
        with_history: dict[object, list[int]] = {}
        checkouts = Checkouts(self._plan.space)
        for number, change in enumerate(self._plan.changes):
            source = change.name.partition("/")[0] if change.kind == "file" else None
            groups.setdefault((change.kind, source), []).append(number)
            if checkout := checkouts.holding(change.all_edits):
                with_history.setdefault(checkout, []).append(number)
        suspects = {number for number in self._all if self._plan.changes[number].suspect}
        return SearchHints(suspects, list(groups.values()), list(with_history.values()))

    def _on_progress(self, candidates: int) -> None:
        self._oracle.left = halvings(candidates) + 2

    def _same(self, mix: Mix, reference: Mix) -> bool | None:
        return self._judge.same(self._oracle, self._variant(mix), self._variant(reference))

    def _prefetch(self, mixes: Iterator[Mix]) -> None:
        self._oracle.prefetch((self._variant(mix), 0) for mix in mixes)

    def _changes(self, mix: Mix | Sequence[int]) -> tuple[Change, ...]:
        return tuple(self._plan.changes[number] for number in sorted(mix))

    def _variant(self, mix: Mix) -> Variant:
        is_nearer_bad = len(self._all - mix) < len(mix)
        names = [change.name for change in self._changes(self._all - mix if is_nearer_bad else mix)]
        if len(names) > _NAMED_CHANGES:
            names = [f"{names[0]} and {len(names) - 1:,} more"]
        sign = "−" if is_nearer_bad else "+"
        end = "BAD" if is_nearer_bad else "GOOD"
        label = f"{end} {sign} {', '.join(names)}" if names else end
        return Variant(edits_of(self._changes(mix)), label)

    def finished(self, result: Bisection) -> Bisection:
        judge, outcome = self._judge, result.outcome
        stop_step = judge.monitor.stop_step if outcome.verdict != "within-noise" else None
        if (noise := self._ends.noise) and stop_step and stop_step >= noise.last_step > 0:
            stop_step = None  # The runs end before that.
        if judge.stops_early and stop_step:
            gap = Gap("metric", f"what follows step {stop_step:,}", _STOPPED_EARLY)
            outcome = outcome._replace(gaps=(gap, *outcome.gaps))
        return result._replace(
            outcome=outcome.with_totals(self._plan.space, judge, self._oracle),
            judgement=judge.judgement.with_noise(self._ends.noise),
            unjudged=judge.unjudged,
            stop_step=stop_step,
        )

    @property
    def _judge(self) -> Judge:
        return self._ends.judge

    def _say_plan(self) -> None:
        suspects = sum(change.suspect for change in self._changes(self._all))
        # Both ends and two confirmations, the halvings, and one to tell suspects from the rest.
        left = 4 + halvings(suspects or len(self._all)) + (0 < suspects < len(self._all))
        self._oracle.left = left = left + DEFAULT_REPEATS * self._ends.is_noisy
        say, monitor = self._oracle.progress.say, self._judge.monitor
        say(f"Changes to search: {len(self._all):,}. Suspects, which come first: {suspects:,}.")
        say(f"That takes about {left} trials for one cause, and a few to narrow it.")
        if steps := monitor.stop_step or monitor.steps:
            how = f"stops after step {steps:,}" if monitor.stop_step else "may run to the end"
            say(f"Each trial {how}, which makes about {left * steps:,} steps in all.")
        say(f"A trial is bad if {self._judge.meaning_of_bad}.")

    def run(self, result: Bisection) -> Bisection:
        if self._ends.noise:  # The repeats in the store have settled it.
            return result._replace(outcome=WITHIN_NOISE)
        self._say_plan()
        try:
            if answer := self._check(result):
                return answer
            if failure := self._search_and_confirm():
                return result._replace(outcome=failure)
        except OutOfTrialsError:
            # What has been found may yet turn out to cancel, so it is not named as a cause.
            undecided = self._changes(self._search.causes.union(self._search.undecided))
            return result._replace(outcome=OUT_OF_TRIALS, undecided=undecided)
        causes = tuple(one for proof in self._search.proofs for one in self._causes(proof))
        if not causes and self._judge.judgement.is_sparse:
            return result._replace(outcome=_SPARSE)
        if failure := self._check_luck(causes):
            return result._replace(outcome=failure)
        undecided = self._changes(self._search.undecided)
        is_certain = not undecided and all(cause.blame.is_certain for cause in causes)
        outcome = (
            OUT_OF_TRIALS
            if self._oracle.is_out_of_trials
            else FOUND
            if is_certain
            else _HIDDEN_BY_UNTESTABLE
        )
        return result._replace(outcome=outcome, causes=causes, undecided=undecided)

    def _check(self, result: Bisection) -> Bisection | None:
        """The answer, if the Trials of GOOD and of BAD themselves give it."""
        space, ends = self._plan.space, self._ends.variants
        if (failure := self._ends.check()) is None:
            return None
        if isinstance(failure, SearchOutcome):
            return result._replace(outcome=failure)
        side, is_flaky = failure
        if is_flaky:
            return result._replace(outcome=flaky(SIDES[side], self._judge))
        if cause := self._data_that_is_gone(side, ends[side]):
            outcome = FOUND if cause.blame.is_certain else _SEVERAL_GONE
            names = ", ".join(change.name for change in cause.blame.changes)
            gaps = Gap("input", names, _UNTESTED), *blind_spots(space.good, space.bad)
            return result._replace(outcome=outcome._replace(gaps=gaps), causes=(cause,))
        end = ends[side]._replace(label=SIDES[side])
        inapplicable = self._plan.inapplicable if side else ()
        return result._replace(outcome=not_reproduced(self._oracle, end, side, inapplicable))

    def _data_that_is_gone(self, side: int, variant: Variant) -> Cause | None:
        """One run's code, on today's data, gives the other run's result. So the data did it,
        unless something else in which the two differ could not be restored either."""
        space, trial = self._plan.space, self._oracle.trial(variant)
        if not (trial.valid_run and self._judge.are_same(space.records[1 - side], trial.valid_run)):
            return None
        lost = [change for change in trial.result.unrestored if change.suspect]
        lost += space.changes_while_running(variant.edits, trial.valid_run)
        names = {(change.kind, change.name) for change in lost}
        paths = {space.good.absolute(name) for kind, name in names if kind == "input"}
        data = [
            change
            for change in self._plan.changes
            if change.suspect and change.kind in ("input", "file")
            if (change.kind, change.name) in names
            or any(part.name in paths for part in change.all_edits)
        ]
        if not data:
            return None
        others = [c for c in self._plan.inapplicable if (c.kind, c.name) in names]
        own = space.records[side]
        before, after = (trial.valid_run, own) if side else (own, trial.valid_run)
        return Cause(
            Blame((), variant, variant).on_changes([*data, *others]),
            self._judge.effect_between(before, after),
            before=before.run.info.id,
            after=after.run.info.id,
            error=after.run.last.ending.error,
            final_model=self._judge.judgement_between(before, after).final_model,
            is_data_gone=True,
        )

    def _search_and_confirm(self) -> SearchOutcome | None:
        """A few numbers, or a crash, can come out alike by luck. So both ends are run once more."""
        self._search.run()
        return self._first_flaky(map(self._variant, self._search.confirmation), times=1)

    def _check_luck(self, causes: Sequence[Cause]) -> SearchOutcome | None:
        """One lucky Trial makes an innocent change look like a cause, mostly beside a real one."""
        variants = (
            variant for cause in causes for variant in (cause.blame.after, cause.blame.before)
        )
        try:
            if self._ends.is_noisy and not all(map(self._stands_out, causes)):
                return NEAR_THE_NOISE
            return self._first_flaky(variants, times=1 if len(causes) == 1 else _REPEATS_OF_SEVERAL)
        except OutOfTrialsError:
            return None

    def _stands_out(self, cause: Cause) -> bool:
        """Effects that are each within the noise can add up to one that is not."""
        return self._judge.same(self._oracle, cause.blame.after, cause.blame.before) is False

    def _first_flaky(self, variants: Iterable[Variant], times: int) -> SearchOutcome | None:
        unrepeated = (s for s in variants if not self._judge.repeats(self._oracle, s, times))
        return next((flaky(variant.label, self._judge) for variant in unrepeated), None)

    def _causes(self, proof: Proof) -> Iterator[Cause]:
        ends = self._variant(proof.before), self._variant(proof.after)
        whole = Blame((), *ends, self._changes(proof.needs)).on_changes(
            self._changes(proof.changes)
        )
        causes = self._search.causes
        beside = tuple(change.name for change in self._changes(causes & proof.before))
        own = list(self._variant(Mix(proof.changes)).edits)
        held = self._variant(causes.difference(proof.changes)).edits
        for blame in narrowed(Narrowing(self._oracle, self._judge), whole, own, held):
            try:
                effect = self._judge.effect(self._oracle, blame.before, blame.after)
                before, after = (self._oracle.trial(s) for s in (blame.before, blame.after))
            except OutOfTrialsError:
                yield Cause(blame, beside=beside)
                continue
            is_from_good = bool(
                not proof.before
                and before.valid_run
                and self._judge.grade(before.valid_run).is_good
            )
            command = replay_command(self._oracle.space, blame, (before, after), is_from_good)
            error = after.valid_run and after.valid_run.run.last.ending.error
            a, b = before.valid_run, after.valid_run
            yield Cause(
                blame,
                effect,
                beside,
                before=before.run_id,
                after=after.run_id,
                replay=command,
                error=error,
                final_model=self._judge.judgement_between(a, b).final_model if a and b else None,
            )
