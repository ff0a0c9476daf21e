"""How a search ended, whatever it was looking for."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ...analysis.fidelity import met_on_the_way
from ...model.change import Change
from ...model.setup import Gap
from .bench import Bench
from .judges import Judge
from .subject import State, Subject

SearchVerdict = Literal["found", "same", "flaky", "not-reproduced", "ambiguous"]


class Account(NamedTuple):
    verdict: SearchVerdict
    #: Why there is no answer, or only part of one, and what might help.
    problem: str | None = None
    fix: str | None = None
    unrestored: tuple[Change, ...] = ()
    #: How many Trials were run, and how many were found in the store.
    trials: int = 0
    cached: int = 0
    gaps: tuple[Gap, ...] = ()

    def closed(self, subject: Subject, judge: Judge, bench: Bench | None = None) -> "Account":
        gaps = (*judge.gaps, *(bench.gaps if bench else ()), *subject.gaps)
        account = self._replace(gaps=tuple(dict.fromkeys(gaps)))
        if bench is None:
            return account
        return account._replace(trials=bench.trials_run, cached=bench.trials_cached)


FOUND = Account("found")
OUT_OF_TRIALS = Account(
    "ambiguous",
    "the search was stopped by --max-trials",
    "run it again, and it goes on where it stopped",
)


def flaky(name: str) -> Account:
    fix = "seed all that the script draws from the system; `bisect --metric NAME` allows for noise"
    return Account("flaky", f"Trials of {name} give different results", fix)


def not_reproduced(
    bench: Bench, state: State, side: int, inapplicable: Iterable[Change] = ()
) -> Account:
    """`state` should have given the result of that one of the subject's records."""
    subject, tried = bench.subject, bench.tried(state)
    unrestored = [change for change in tried.outcome.unrestored if change.suspect]
    if tried.stored:
        unrestored += met_on_the_way(subject.attempt(state.blend), tried.stored.run.last)
    named: dict[tuple[str, str], Change] = {}
    for change in (*unrestored, *inapplicable):
        named.setdefault((change.kind, change.name), change)
    why = tried.problem or f"its Trials, such as {tried.run_id}, agree on another result"
    return Account(
        "not-reproduced",
        f"{state.label} does not reproduce: {why}",
        tried.outcome.fix or f"`samerun replay {subject.reference(side)}` says more",
        tuple(named.values()),
    )
