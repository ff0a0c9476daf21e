"""Runs the Trial of a state once, or finds it in the store, and says whether it counts."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from ...analysis.results.crashes import crash_signature, has_crashed
from ...model.change import Change
from ...model.codec import dumps
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.manifest import hash_bytes
from ...model.progress import Progress
from ...model.resources import Resources
from ...model.run import Attempt
from ...model.setup import Machine
from ...probes.host.machine import machine
from ...runs.open import StoredRun, read_run
from ...store.store import Store
from ...trials import cache
from ...trials.diagnosis import connection_gaps, refused_connection
from ...trials.monitor import TrialMonitor
from ...trials.pool import Pool
from ...trials.validity import hollowness, straying
from ...trials.worker.perform import Job, Outcome
from .space import SearchSpace, State

#: How often a Trial is placed, in the hope that it lands on hardware whose results are known.
_PLACEMENTS = 3
#: A mix may be slower than either run, and its environment has no bytecode yet.
_SLOWDOWN, _SPARE_S = 10, 60

#: Given a Trial that has not come to its end, it says whether that has shown enough.
Enough = Callable[[StoredRun], bool]


class Tried(NamedTuple):
    """With a `problem` it is untestable. It has no run if it could not be built."""

    stored: StoredRun | None = None
    problem: str | None = None
    #: If not, it was stopped because it had shown enough.
    is_whole: bool = True
    outcome: Outcome = Outcome()

    @property
    def result(self) -> StoredRun | None:
        return None if self.problem else self.stored

    @property
    def run_id(self) -> str | None:
        return self.stored and self.stored.run.info.id


class Reading(NamedTuple):
    """What a judge makes of one Trial by itself."""

    is_good: bool
    words: str


class TrialReport(NamedTuple):
    """Of a Trial that has ended, or was found in the store."""

    number: int
    label: str
    tried: Tried
    reading: Reading | None
    is_cached: bool
    #: How many more are likely to follow.
    left: int


class Follower(Progress, Protocol):
    def tell(self, news: str) -> None:
        """Of the plan, or of a turn that the search takes."""

    def report(self, report: TrialReport) -> None: ...


class OutOfTrialsError(Exception):
    """The search has had as many as the user allowed."""


class StaleError(Exception):
    """A Trial from the store goes otherwise today, so none from there can be trusted."""


class Reader(Protocol):
    """What the bench needs of a judge."""

    #: It says where Trials of an endless run are stopped.
    pace: TrialMonitor

    def read(self, stored: StoredRun) -> Reading: ...

    def are_same(self, a: StoredRun, b: StoredRun) -> bool | None: ...


class TrialOracle:
    def __init__(self, subject: SearchSpace, pool: Pool, follower: Follower, judge: Reader) -> None:
        self.subject, self.follower = subject, follower
        self._pool, self._judge, self._pace, self._read = pool, judge, judge.pace, judge.read
        self._uses_store = not subject.options.fresh
        #: The states of the records. Their Trials from the store vouch for all others from there.
        self.ends: Sequence[State] = ()
        self._unchecked: list[tuple[State, str, Tried]] = []
        self._from_store: list[Tried] = []
        self._allowance = subject.options.max_trials
        self._manners = {crash_signature(stored.run.last.ending) for stored in subject.records}
        self._here = _hardware(machine([]))
        self._known: dict[str, list[Tried]] = {}
        #: That of the first Trial, and any other on which a Trial has given GOOD's result.
        self._hardware: list[str] = []
        self.trials_run = 0
        self.left, self.is_out_of_trials = 0, False
        self.gaps: list[Gap] = []

    @property
    def trials_cached(self) -> int:
        return len(self._from_store)

    def forget_store(self) -> None:
        """From now on, only Trials that this search has run count."""
        for known in self._known.values():
            known[:] = (tried for tried in known if tried not in self._from_store)
        self._uses_store, self._from_store, self._unchecked, self._hardware = False, [], [], []
        self.gaps = [gap for own in self._known.values() for one in own for gap in one.outcome.gaps]
        self.is_out_of_trials = False

    def tried(self, state: State, repeat: int = 0, enough: Enough | None = None) -> Tried:
        """Without `enough`, it runs to its end. Each `repeat` is a Trial of its own."""
        if state.problem:
            self.follower.warn(f"{state.label} is untestable: {state.problem}")
            return Tried(problem=state.problem)
        for placement in range(_PLACEMENTS):
            name = dumps([self.subject.key(state.blend), self._here, repeat, placement])
            again = state._replace(label=state.label + ", again" * bool(repeat or placement))
            tried = self._tried(again, f"bisect-{hash_bytes(name)[:32]}", enough)
            if tried.result is None or (strange := self._strange(tried.result, tried)) is None:
                return tried
            why = (
                f"it ran on {strange}, where no Trial has given GOOD's result, so it did not count"
            )
            self.gaps.append(Gap("trial", f"Trial {tried.run_id}", why))
        return Tried(problem="it kept landing on other hardware than the first Trial")

    def _strange(self, stored: StoredRun, tried: Tried) -> str | None:
        """Its hardware, if that might be what made its result differ."""
        hardware = _hardware(stored.run.last.setup.machine)
        if hardware not in self._hardware:
            if self._hardware and not (tried.is_whole and self._read(stored).is_good):
                return hardware
            self._hardware.append(hardware)
        return None

    def _tried(self, state: State, key: str, enough: Enough | None) -> Tried:
        def will_do(tried: Tried) -> bool:
            return tried.is_whole or bool(enough and tried.stored and enough(tried.stored))

        known = self._known.setdefault(key, [])
        if usable := [tried for tried in known if will_do(tried)]:
            return usable[-1]
        if cached := next(filter(will_do, self._filed(state, key)), None):
            self._from_store.append(cached)
            if state in self.ends:
                self._unchecked.append((state, key, cached))
            return self._noted(state, key, cached, is_cached=True)
        if self._allowance == 0:
            self.is_out_of_trials = True
            raise OutOfTrialsError
        self._check_store()
        self._allowance = self._allowance and self._allowance - 1
        return self._noted(state, key, self._run(state, key, enough))

    def _check_store(self) -> None:
        """Before old Trials are mixed with new ones. Not all that they depend on is on record."""
        while self._unchecked:
            state, key, old = self._unchecked.pop(0)
            again = state._replace(label=f"{state.label}, as a check of the store")
            new = self._noted(again, key, self._run(state, key, None))
            is_alike = old.result and new.result and self._judge.are_same(old.result, new.result)
            if not is_alike or _lacks(old) != _lacks(new):
                raise StaleError

    def _noted(self, state: State, key: str, tried: Tried, *, is_cached: bool = False) -> Tried:
        self._known[key].append(tried)
        self.gaps += tried.outcome.gaps
        reading = self._read(tried.result) if tried.result and tried.is_whole else None
        number, self.left = self.trials_run + self.trials_cached, max(self.left - 1, 0)
        self.follower.report(TrialReport(number, state.label, tried, reading, is_cached, self.left))
        return tried

    def _filed(self, state: State, key: str) -> Iterator[Tried]:
        """One that failed, or lacked its data, might go otherwise today."""
        store = Store(self.subject.template.store)
        for entry in cache.find(store, key) if self._uses_store else ():
            if not any(map(_may_be_mended, entry.outcome.unrestored)):
                try:
                    tried = self._as_tried(state, entry.outcome, was_stopped=None)
                except SamerunError:
                    continue
                yield from [tried] if tried.result else []

    def _run(self, state: State, key: str, enough: Enough | None) -> Tried:
        self.trials_run += 1
        stopped: set[str] = set()

        def has_seen_enough(folder: str) -> bool:
            if self._pace.has_seen_enough(folder, self.follower, may_go_on=True):
                return True
            if enough and enough(read_run(folder, with_files=False)):
                stopped.add(folder)
            return folder in stopped

        job = Job(self.subject.trial(state.blend), self._needs(), state.label, key)
        outcome = self._pool.run(job, has_seen_enough)
        return self._as_tried(state, outcome, was_stopped=outcome.folder in stopped)

    def _needs(self) -> Resources:
        """Once a Trial has shown how long one takes here, one that hangs is given up sooner."""
        resources, results = self.subject.resources, itertools.chain(*self._known.values())
        runs = [tried.result for tried in results if tried.result and tried.is_whole]
        if self.subject.options.timeout_s or not runs:
            return resources
        attempts = (stored.run.last for stored in (*runs, *self.subject.records))
        longest_s = max((one.ending.time or 0) - (one.started or 0) for one in attempts)
        limit_s = _SLOWDOWN * max(longest_s, 0) + _SPARE_S
        return resources._replace(time_limit_s=min(limit_s, resources.time_limit_s or limit_s))

    def _as_tried(self, state: State, outcome: Outcome, *, was_stopped: bool | None) -> Tried:
        """Of a Trial from the store it is not known whether it `was_stopped` on purpose."""
        if outcome.folder is None:
            return Tried(problem=outcome.problem, outcome=outcome)
        stored = read_run(outcome.folder, with_files=False)
        outcome = outcome._replace(gaps=(*outcome.gaps, *connection_gaps(stored.run.last)))
        tried, ending = Tried(stored, outcome=outcome), stored.run.last.ending
        if doubt := straying(stored.run.last, outcome.prefix):
            return tried._replace(problem=doubt.problem)
        if not self._pace.has_reached(stored):
            if outcome.is_timed_out:
                return tried._replace(problem="it ran past its time limit")
            if has_crashed(ending) and crash_signature(ending) in self._manners:
                return tried
            if ending.is_cut_short or has_crashed(ending):
                # A shell that sees its child being stopped fails.
                if was_stopped or (was_stopped is None and not has_crashed(ending)):
                    return tried._replace(is_whole=False)
                return tried._replace(problem=_failure(stored.run.last, outcome.tail))
        doubt = hollowness(self.subject.attempt(state.blend), stored.run.last, is_whole=False)
        return tried._replace(problem=doubt and doubt.problem)


def _failure(attempt: Attempt, tail: str) -> str:
    ending = attempt.ending
    if ending.signal:
        return f"it was killed by signal {ending.signal}"
    if refusal := refused_connection(attempt, tail):
        return f"{refusal}; --allow-network lets every Trial do so"
    said = itertools.chain([ending.error], map(str.strip, reversed(tail.splitlines())))
    words = next(filter(None, said), f"it failed with exit code {ending.exit_code}")
    return re.sub(r"/[^\s'\"]*/site-packages/", "", words)


def _may_be_mended(change: Change) -> bool:
    return change.suspect and change.kind in ("input", "file", "variable")


def _lacks(tried: Tried) -> list[Change]:
    """Hardware is judged apart."""
    return [c for c in tried.outcome.unrestored if c.suspect and c.kind != "machine"]


def _hardware(found: Machine) -> str:
    gpus = sorted({gpu.name for gpu in found.gpus})
    return ", ".join(filter(None, (found.cpu or found.architecture, *gpus, found.gpu_driver)))
