"""Which Changes between two runs make their Results differ, as proven by Trials."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...analysis.blind_spots import blind_spots
from ...analysis.mixing.slots import Difference, differences
from ...analysis.results.crashes import has_crashed
from ...model.change import Change
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.resources import ExecutorSettings
from ...model.result import FinalModel, Judgement, Unjudged
from ...runs.open import StoredRun
from ...trials.pool import open_pool
from ...trials.validity import met_on_the_way
from ..search.binary import halvings
from ..search.criteria import Effect, Judge, judge_for
from ..search.oracle import Follower, OutOfTrialsError, TrialOracle
from ..search.outcome import FOUND, OUT_OF_TRIALS, SearchOutcome, flaky, not_reproduced, up_to_date
from ..search.space import Options, SearchSpace, State
from .minimize import GOOD, Clues, Finding, Mix, Search
from .narrow.dispatch import narrowed
from .narrow.files import Checkouts
from .narrow.search import Blame, Narrowing
from .replay_hint import replay_command

_SIDES = ("GOOD", "BAD")
_NAMED_CHANGES = 3
_REPEATS_OF_SEVERAL = 3
_HIDDEN = SearchOutcome("ambiguous", "untestable mixes hide a cause")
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
_UNTESTED = (
    "no Trial had the data that is gone, so something that is not on record could be the cause "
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
    account: SearchOutcome
    #: Of BAD against GOOD, and what differs between them that the search did not go by.
    judgement: Judgement
    unjudged: tuple[Unjudged, ...]
    causes: tuple[Cause, ...] = ()
    #: Changes among which there may be one more cause.
    undecided: tuple[Change, ...] = ()


class Plan(NamedTuple):
    subject: SearchSpace
    judge: Judge
    #: What Trials can apply, the likeliest cause first; and suspects that they cannot.
    differences: list[Difference]
    inapplicable: list[Change]


def plan_bisection(
    good: StoredRun, bad: StoredRun, options: Options, metric: str | None, threshold: float | None
) -> Plan:
    """Raises for a mistake in the request. Nothing is run."""
    if threshold is not None and metric is None:
        raise SamerunError("--threshold needs --metric NAME, the metric that it is for")
    subject = SearchSpace(good, bad, options)
    judge = judge_for(subject, metric, threshold)
    changes = subject.changes(judge.judgement._replace(verdict="diverged"))
    found = differences(subject.good, subject.bad, changes)
    if options.current_env:
        found = [one for one in found if one.change.kind not in ("package", "python")]
    applied = [one.change for one in found]
    return Plan(subject, judge, found, [c for c in changes if c.suspect and c not in applied])


def bisect(plan: Plan, placement: ExecutorSettings, follower: Follower) -> Bisection:
    subject, judge = plan.subject, plan.judge
    count = len(plan.differences)
    result = Bisection(
        *subject.records, count, SearchOutcome("same"), judge.judgement, judge.unjudged
    )
    if judge.are_same(*subject.records):
        return result._replace(account=_sameness(subject).closed(subject, judge))
    with open_pool(placement, follower) as pool:
        bench = TrialOracle(subject, pool, follower, judge)

        def search() -> tuple[SearchOutcome, Bisection]:
            found = _Bisector(plan, bench).run(result)
            return found.account, found

        account, found = up_to_date(bench, search)
    account = account.closed(subject, judge, bench)
    return found._replace(account=account, judgement=judge.judgement, unjudged=judge.unjudged)


def _sameness(subject: SearchSpace) -> SearchOutcome:
    """That a run was killed may be the very thing that the user is after."""
    cuts = []
    for side, stored in zip(_SIDES, subject.records, strict=True):
        if (ending := stored.run.last.ending).is_cut_short and not has_crashed(ending):
            how = "is still running" if ending.status == "running" else "was cut short"
            cuts.append(
                f"{side} {f'was killed by signal {ending.signal}' if ending.signal else how}"
            )
    if not cuts:
        return SearchOutcome("same")
    return SearchOutcome("same", f"but only as far as both came, since {' and '.join(cuts)}")


class _Bisector:
    def __init__(self, plan: Plan, bench: TrialOracle) -> None:
        self._plan, self._bench, self._judge = plan, bench, plan.judge
        self._differences = plan.differences
        self._all = Mix(range(len(plan.differences)))
        self._search = Search(len(self._all), self._same, self._clues(), self._watch)

    def _clues(self) -> Clues:
        groups: dict[object, list[int]] = {}
        with_history: dict[object, list[int]] = {}
        checkouts = Checkouts(self._plan.subject)
        for number, (change, blend) in enumerate(self._differences):
            source = change.name.partition("/")[0] if change.kind == "file" else None
            groups.setdefault((change.kind, source), []).append(number)
            if checkout := checkouts.holding(blend):
                with_history.setdefault(checkout, []).append(number)
        suspects = {number for number in self._all if self._differences[number].change.suspect}
        return Clues(suspects, list(groups.values()), list(with_history.values()))

    def _watch(self, candidates: int) -> None:
        self._bench.left = halvings(candidates) + 2

    def _same(self, mix: Mix, reference: Mix) -> bool | None:
        return self._judge.same(self._bench, self._state(mix), self._state(reference))

    def _changes(self, mix: Mix | Sequence[int]) -> tuple[Change, ...]:
        return tuple(self._differences[number].change for number in sorted(mix))

    def _state(self, mix: Mix) -> State:
        blend = {slot: v for number in mix for slot, v in self._differences[number].blend.items()}
        is_nearer_bad = len(self._all - mix) < len(mix)
        names = [change.name for change in self._changes(self._all - mix if is_nearer_bad else mix)]
        if len(names) > _NAMED_CHANGES:
            names = [f"{names[0]} and {len(names) - 1:,} more"]
        sign = "−" if is_nearer_bad else "+"
        return State(blend, _SIDES[is_nearer_bad] + f" {sign} {', '.join(names)}" * bool(names))

    def run(self, result: Bisection) -> Bisection:
        suspects = sum(change.suspect for change in self._changes(self._all))
        self._bench.left = (
            4 + (0 < suspects < len(self._all)) + halvings(suspects or len(self._all))
        )
        self._bench.follower.tell(
            f"Changes to search: {len(self._all):,}. Suspects, which come first: {suspects:,}.\n"
            f"That takes about {self._bench.left} Trials for one cause, and a few to narrow it.\n"
            f"A Trial is bad if {self._judge.sense}."
        )
        try:
            if answer := self._check(result):
                return answer
            if failure := self._search_and_confirm():
                return result._replace(account=failure)
        except OutOfTrialsError:
            # What has been found may yet turn out to cancel, so it is not named as a cause.
            undecided = self._changes(self._search.causes.union(self._search.undecided))
            return result._replace(account=OUT_OF_TRIALS, undecided=undecided)
        causes = tuple(one for finding in self._search.findings for one in self._causes(finding))
        if not causes and self._judge.judgement.is_sparse:
            return result._replace(account=_SPARSE)
        if failure := self._check_luck(causes):
            return result._replace(account=failure)
        undecided = self._changes(self._search.undecided)
        is_certain = not undecided and all(cause.blame.is_certain for cause in causes)
        account = (
            OUT_OF_TRIALS if self._bench.is_out_of_trials else FOUND if is_certain else _HIDDEN
        )
        return result._replace(account=account, causes=causes, undecided=undecided)

    def _check(self, result: Bisection) -> Bisection | None:
        """The answer, if the Trials of GOOD and of BAD themselves give it."""
        subject = self._plan.subject
        self._bench.ends = ends = self._state(GOOD), self._state(self._all)
        if (failure := self._judge.reproduces(self._bench, ends)) is None:
            self._judge.judge_again()
            is_same = self._judge.are_same(*subject.records)
            return result._replace(account=_sameness(subject)) if is_same else None
        side, is_flaky = failure
        if is_flaky:
            return result._replace(account=flaky(_SIDES[side], self._judge))
        if cause := self._data_that_is_gone(side, ends[side]):
            account = FOUND if cause.blame.is_certain else _SEVERAL_GONE
            names = ", ".join(change.name for change in cause.blame.changes)
            gaps = Gap("input", names, _UNTESTED), *blind_spots(subject.good, subject.bad)
            return result._replace(account=account._replace(gaps=gaps), causes=(cause,))
        end = ends[side]._replace(label=_SIDES[side])
        inapplicable = self._plan.inapplicable if side else ()
        return result._replace(account=not_reproduced(self._bench, end, side, inapplicable))

    def _data_that_is_gone(self, side: int, state: State) -> Cause | None:
        """One run's code, on today's data, gives the other run's result. So the data did it,
        unless something else in which the two differ could not be restored either."""
        subject, tried = self._plan.subject, self._bench.tried(state)
        if not (tried.result and self._judge.are_same(subject.records[1 - side], tried.result)):
            return None
        lost = [change for change in tried.outcome.unrestored if change.suspect]
        lost += met_on_the_way(subject.attempt(state.blend), tried.result.run.last)
        names = {(change.kind, change.name) for change in lost}
        paths = {subject.good.setup.absolute(name) for kind, name in names if kind == "input"}
        data = [
            change
            for change, blend in self._differences
            if change.suspect and change.kind in ("input", "file")
            if (change.kind, change.name) in names or any(slot.name in paths for slot in blend)
        ]
        if not data:
            return None
        others = [c for c in self._plan.inapplicable if (c.kind, c.name) in names]
        own = subject.records[side]
        before, after = (tried.result, own) if side else (own, tried.result)
        return Cause(
            Blame((), state, state).laid_on([*data, *others]),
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
        return self._unsteady(map(self._state, self._search.confirmation), times=1)

    def _check_luck(self, causes: Sequence[Cause]) -> SearchOutcome | None:
        """One lucky Trial makes an innocent change look like a cause, mostly beside a real one."""
        states = (state for cause in causes for state in (cause.blame.after, cause.blame.before))
        try:
            return self._unsteady(states, times=1 if len(causes) == 1 else _REPEATS_OF_SEVERAL)
        except OutOfTrialsError:
            return None

    def _unsteady(self, states: Iterable[State], times: int) -> SearchOutcome | None:
        unsteady = (s for s in states if not self._judge.repeats(self._bench, s, times))
        return next((flaky(state.label, self._judge) for state in unsteady), None)

    def _causes(self, finding: Finding) -> Iterator[Cause]:
        ends = self._state(finding.before), self._state(finding.after)
        whole = Blame((), *ends, self._changes(finding.needs)).laid_on(
            self._changes(finding.changes)
        )
        causes = self._search.causes
        beside = tuple(change.name for change in self._changes(causes & finding.before))
        own = list(self._state(Mix(finding.changes)).blend)
        held = self._state(causes.difference(finding.changes)).blend
        for blame in narrowed(Narrowing(self._bench, self._judge), whole, own, held):
            try:
                effect = self._judge.effect(self._bench, blame.before, blame.after)
                before, after = (self._bench.tried(s) for s in (blame.before, blame.after))
            except OutOfTrialsError:
                yield Cause(blame, beside=beside)
                continue
            is_from_good = bool(
                not finding.before and before.result and self._judge.read(before.result).is_good
            )
            command = replay_command(self._bench.subject, blame, (before, after), is_from_good)
            error = after.result and after.result.run.last.ending.error
            a, b = before.result, after.result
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
