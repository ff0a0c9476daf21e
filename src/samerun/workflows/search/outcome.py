"""How a search ended, whatever it was looking for."""

import contextlib
import shlex
from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

from ...analysis.blind_spots import autotuning_gaps, cache_gaps, earlier_job_gaps
from ...model.change import Change
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from .criteria import Judge
from .oracle import SearchTrial, StaleCacheError, TrialOracle
from .space import SearchSpace, Variant

SearchVerdict = Literal["found", "same", "within-noise", "flaky", "not-reproduced", "ambiguous"]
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
    #: The steps of all the Trials that were run.
    steps: int = 0
    gaps: tuple[Gap, ...] = ()

    def with_totals(
        self, space: SearchSpace, judge: Judge, oracle: TrialOracle | None = None
    ) -> "SearchOutcome":
        gaps = (*self.gaps, *judge.gaps, *(oracle.gaps if oracle else ()), *space.gaps)
        if self.verdict in ("flaky", "not-reproduced"):
            gaps = (*autotuning_gaps(space.good, space.bad), *gaps)
        outcome = self._replace(gaps=tuple(dict.fromkeys(gaps)))
        if oracle is None:
            return outcome
        return outcome._replace(
            trials=oracle.trials_run, cached=oracle.trials_cached, steps=oracle.steps_run
        )


FOUND = SearchOutcome("found")
OUT_OF_TRIALS = SearchOutcome(
    "ambiguous",
    "the search was stopped by --max-trials",
    "run it again, and it goes on where it stopped",
)


def search_with_valid_cache(
    oracle: TrialOracle, search: Callable[[], tuple[SearchOutcome, T]]
) -> tuple[SearchOutcome, T]:
    """The search starts over without the cache if that is stale, or may be what failed it."""
    with contextlib.suppress(StaleCacheError):
        outcome, found = search()
        if not (oracle.trials_cached and outcome.verdict in ("flaky", "not-reproduced")):
            return outcome, found
    oracle.progress.say("Cached trials may no longer hold, so they are run again.")
    oracle.forget_cache()
    return search()


def flaky(name: str, judge: Judge) -> SearchOutcome:
    return SearchOutcome("flaky", f"trials of {name} give different results", judge.fix_for_noise)


def not_reproduced(
    oracle: TrialOracle, variant: Variant, side: int, inapplicable: Iterable[Change] = ()
) -> SearchOutcome:
    """`variant` should have given the result of that one of the two records."""
    space, trial = oracle.space, oracle.trial(variant)
    unrestored = [change for change in trial.result.unrestored if change.suspect]
    if trial.stored:
        unrestored += space.changes_while_running(variant.edits, trial.stored)
    named: dict[tuple[str, str], Change] = {}
    for change in (*unrestored, *inapplicable):
        named.setdefault((change.kind, change.name), change)
    why = trial.problem or f"its trials, such as {trial.run_id}, agree on another result"
    problem = f"{variant.label} does not reproduce: {why}"
    fix = trial.result.fix or _fix_for(space, side, trial, named.values())
    outcome = SearchOutcome("not-reproduced", problem, fix, tuple(named.values()))
    setup = space.attempts[side].setup
    return outcome._replace(gaps=(*cache_gaps(setup), *earlier_job_gaps(setup)))


def _fix_for(
    space: SearchSpace, side: int, trial: SearchTrial, unrestored: Iterable[Change]
) -> str | None:
    for change in unrestored:
        if change.kind == "input":
            option = shlex.quote(f"{change.name}=PLACE")
            if place := space.mismatched.get(space.good.absolute(change.name)):
                problem = f"the hash of {place} is not that of {change.name} in either run"
                return f"{problem}; if you have another copy, give --input {option}"
            return f"if you have a copy of {change.name} as it was then, give --input {option}"
    if trial.valid_run:
        command = shlex.join(("samerun", "diff", space.reference(side), str(trial.run_id)))
        return f"`{command}` shows where they part"
    return trial.run_id and f"`samerun logs {trial.run_id}` shows what it printed"
