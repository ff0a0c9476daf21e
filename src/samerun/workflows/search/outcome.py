"""How a search ended, whatever it was looking for."""

import contextlib
import shlex
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, TypeVar

from ...model.change import Change
from ...model.gap import Gap
from ...trials.validity import met_on_the_way
from .criteria import Judge
from .oracle import StaleError, TrialOracle, Tried
from .space import SearchSpace, State

SearchVerdict = Literal["found", "same", "flaky", "not-reproduced", "ambiguous"]
T = TypeVar("T")


class SearchOutcome(NamedTuple):
    verdict: SearchVerdict
    #: Why there is no answer, or only part of one, and what might help.
    problem: str | None = None
    fix: str | None = None
    unrestored: tuple[Change, ...] = ()
    #: How many Trials were run, and how many were found in the store.
    trials: int = 0
    cached: int = 0
    gaps: tuple[Gap, ...] = ()

    def closed(
        self, subject: SearchSpace, judge: Judge, bench: TrialOracle | None = None
    ) -> "SearchOutcome":
        gaps = (*self.gaps, *judge.gaps, *(bench.gaps if bench else ()), *subject.gaps)
        account = self._replace(gaps=tuple(dict.fromkeys(gaps)))
        if bench is None:
            return account
        return account._replace(trials=bench.trials_run, cached=bench.trials_cached)


FOUND = SearchOutcome("found")
OUT_OF_TRIALS = SearchOutcome(
    "ambiguous",
    "the search was stopped by --max-trials",
    "run it again, and it goes on where it stopped",
)


def up_to_date(
    bench: TrialOracle, search: Callable[[], tuple[SearchOutcome, T]]
) -> tuple[SearchOutcome, T]:
    """The search starts over without the store if that is stale, or may be what failed it."""
    with contextlib.suppress(StaleError):
        account, found = search()
        if not (bench.trials_cached and account.verdict in ("flaky", "not-reproduced")):
            return account, found
    bench.follower.tell("Trials from earlier may no longer hold, so they are run again.")
    bench.forget_store()
    return search()


def flaky(name: str, judge: Judge) -> SearchOutcome:
    return SearchOutcome("flaky", f"Trials of {name} give different results", judge.against_noise)


def not_reproduced(
    bench: TrialOracle, state: State, side: int, inapplicable: Iterable[Change] = ()
) -> SearchOutcome:
    """`state` should have given the result of that one of the subject's records."""
    subject, tried = bench.subject, bench.tried(state)
    unrestored = [change for change in tried.outcome.unrestored if change.suspect]
    if tried.stored:
        unrestored += met_on_the_way(subject.attempt(state.blend), tried.stored.run.last)
    named: dict[tuple[str, str], Change] = {}
    for change in (*unrestored, *inapplicable):
        named.setdefault((change.kind, change.name), change)
    why = tried.problem or f"its Trials, such as {tried.run_id}, agree on another result"
    problem = f"{state.label} does not reproduce: {why}"
    fix = tried.outcome.fix or _fix_for(subject, side, tried, named.values())
    return SearchOutcome("not-reproduced", problem, fix, tuple(named.values()))


def _fix_for(
    subject: SearchSpace, side: int, tried: Tried, unrestored: Iterable[Change]
) -> str | None:
    for change in unrestored:
        if change.kind == "input":
            option = shlex.quote(f"{change.name}=PLACE")
            if place := subject.mismatched.get(subject.good.setup.absolute(change.name)):
                problem = f"the hash of {place} is not that of {change.name} in either run"
                return f"{problem}; if you have another copy, give --input {option}"
            return f"if you have a copy of {change.name} as it was then, give --input {option}"
    if tried.result:
        command = shlex.join(("samerun", "diff", subject.reference(side), str(tried.run_id)))
        return f"`{command}` shows where they part"
    return tried.run_id and f"`samerun logs {tried.run_id}` shows what it printed"
