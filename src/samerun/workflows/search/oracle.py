"""Runs the Trial of a variant once, or finds it in the cache, and says whether it counts."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from ...analysis.results.crashes import crash_signature, has_crashed
from ...model.change import Change
from ...model.codec import dumps
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.manifest import hash_bytes
from ...model.progress import Progress, TrialStatus
from ...model.resources import Resources
from ...model.setup import Machine
from ...probes.host.machine import machine
from ...runs.open import StoredRun, read_run
from ...store.store import Store
from ...trials import cache
from ...trials.diagnosis import connection_gaps, refused_connection
from ...trials.hardware import Hardware, hardware_of
from ...trials.monitor import TrialMonitor
from ...trials.trial import TrialResult, TrialRunner
from ...trials.validity import find_problem
from .space import SearchSpace, Variant

#: How often a Trial is submitted, in the hope that it lands on hardware whose results are known.
_SUBMISSIONS = 3
#: A variant may be slower than either run, and its environment has no bytecode yet.
_SLOWDOWN, _SPARE_S = 10, 60
_SHOWN_CHARACTERS = 160

#: Given the run of a Trial that has not come to its end, it says whether that has shown enough.
StopEarly = Callable[[StoredRun], bool]


class SearchTrial(NamedTuple):
    """With a `problem` it is untestable. It has no run if it could not be built."""

    stored: StoredRun | None = None
    problem: str | None = None
    #: If not, it was stopped early, because it had shown enough.
    is_whole: bool = True
    result: TrialResult = TrialResult()

    @property
    def valid_run(self) -> StoredRun | None:
        return None if self.problem else self.stored

    @property
    def run_id(self) -> str | None:
        return self.stored and self.stored.run.info.id


class Grade(NamedTuple):
    """What a judge makes of one run by itself."""

    is_good: bool
    text: str


class OutOfTrialsError(Exception):
    """The search has run as many as the user allowed."""


class StaleCacheError(Exception):
    """A cached Trial gives another result today, so no cached one can be trusted."""


class Grader(Protocol):
    """What the oracle needs of a `Judge`."""

    #: It says where Trials of a run that was cut short are stopped.
    monitor: TrialMonitor

    def grade(self, stored: StoredRun) -> Grade: ...

    def are_same(self, a: StoredRun, b: StoredRun) -> bool | None: ...


class TrialOracle:
    def __init__(
        self,
        space: SearchSpace,
        judge: Grader,
        runner: TrialRunner,
        progress: Progress,
        failure_word: str = "untestable",
    ) -> None:
        """`failure_word` is how progress calls a Trial that ran and does not count."""
        self.space, self.progress = space, progress
        self._judge, self._runner, self._failure_word = judge, runner, failure_word
        #: GOOD and BAD. If their cached Trials still repeat, all other cached ones are trusted.
        self.ends: Sequence[Variant] = ()
        self._uses_cache = not space.options.fresh
        self._unchecked: list[tuple[Variant, str, SearchTrial]] = []
        self._from_cache: list[SearchTrial] = []
        self._budget = space.options.max_trials
        self._recorded_crashes = {crash_signature(attempt.ending) for attempt in space.attempts}
        self._here = _hardware(machine([]))
        self._known: dict[str, list[SearchTrial]] = {}
        #: That of the first Trial, and any other on which a Trial has given GOOD's result.
        self._trusted_hardware: list[Hardware] = []
        self.trials_run = 0
        #: How many more Trials the search expects to need.
        self.left = 0
        self.is_out_of_trials = False
        self.gaps: list[Gap] = []

    @property
    def trials_cached(self) -> int:
        return len(self._from_cache)

    def forget_cache(self) -> None:
        """From now on, only Trials that this search has run count."""
        for known in self._known.values():
            known[:] = (trial for trial in known if trial not in self._from_cache)
        self._uses_cache = self.is_out_of_trials = False
        self._from_cache, self._unchecked, self._trusted_hardware = [], [], []
        self.gaps = [gap for own in self._known.values() for one in own for gap in one.result.gaps]

    def trial(
        self, variant: Variant, repeat: int = 0, stop_early: StopEarly | None = None
    ) -> SearchTrial:
        """Without `stop_early`, it runs to its end. Each `repeat` is a Trial of its own."""
        if variant.problem:
            self.progress.warn(f"{variant.label} is untestable: {variant.problem}")
            return SearchTrial(problem=variant.problem)
        for submission in range(_SUBMISSIONS):
            name = dumps([self.space.key(variant.edits), self._here, repeat, submission])
            label = f"{variant.label}, again" if repeat or submission else variant.label
            key = f"bisect-{hash_bytes(name)[:32]}"
            trial = self._find_or_run(variant._replace(label=label), key, stop_early)
            if (hardware := self._untrusted_hardware(trial)) is None:
                return trial
            why = (
                f"it ran on {hardware}, where no trial has given GOOD's result, so it did not count"
            )
            self.gaps.append(Gap("trial", f"trial {trial.run_id}", why))
        return SearchTrial(problem="it kept landing on other hardware than the first trial")

    def _untrusted_hardware(self, trial: SearchTrial) -> str | None:
        """Its hardware, if that might be what made its result differ."""
        if (stored := trial.valid_run) is None:
            return None
        hardware = _hardware(stored.run.last.setup.machine)
        if hardware not in self._trusted_hardware:
            if self._trusted_hardware and not (
                trial.is_whole and self._judge.grade(stored).is_good
            ):
                return hardware.with_driver()
            self._trusted_hardware.append(hardware)
        return None

    def _find_or_run(self, variant: Variant, key: str, stop_early: StopEarly | None) -> SearchTrial:
        def is_enough(trial: SearchTrial) -> bool:
            return trial.is_whole or bool(stop_early and trial.stored and stop_early(trial.stored))

        if known := list(filter(is_enough, self._known.setdefault(key, []))):
            return known[-1]
        if cached := next(filter(is_enough, self._cached(variant, key)), None):
            self._from_cache.append(cached)
            if variant in self.ends:
                self._unchecked.append((variant, key, cached))
            return self._remember(variant, key, cached, is_cached=True)
        if self._budget == 0:
            self.is_out_of_trials = True
            raise OutOfTrialsError
        self._check_cache()
        if self._budget:
            self._budget -= 1
        return self._remember(variant, key, self._run(variant, key, stop_early))

    def _check_cache(self) -> None:
        """Before old Trials are mixed with new ones. Not all that they depend on is on record."""
        while self._unchecked:
            variant, key, old = self._unchecked.pop(0)
            again = variant._replace(label=f"{variant.label}, as a check of the cache")
            new = self._remember(again, key, self._run(variant, key, None))
            a, b = old.valid_run, new.valid_run
            if not (a and b and self._judge.are_same(a, b)) or _lacks(old) != _lacks(new):
                raise StaleCacheError

    def _remember(
        self, variant: Variant, key: str, trial: SearchTrial, *, is_cached: bool = False
    ) -> SearchTrial:
        self._known[key].append(trial)
        self.gaps += trial.result.gaps
        self.left = max(self.left - 1, 0)
        status = TrialStatus(
            variant.label,
            "bad",
            result="differs, stopped early",
            run_id=trial.run_id,
            is_cached=is_cached,
            number=self.trials_run + self.trials_cached,
            left=self.left,
        )
        if why := trial.problem:
            word = self._failure_word if trial.stored else "untestable"
            why = why if len(why) <= _SHOWN_CHARACTERS else f"{why[:_SHOWN_CHARACTERS]}…"
            status = status._replace(state="invalid", result=f"{word} ({why})")
        elif trial.stored and trial.is_whole:
            grade = self._judge.grade(trial.stored)
            status = status._replace(state="good" if grade.is_good else "bad", result=grade.text)
        self.progress.trial(status)
        return trial

    def _cached(self, variant: Variant, key: str) -> Iterator[SearchTrial]:
        """One that failed, or lacked its data, might go otherwise today, and is left out."""
        store = Store(self.space.template.store)
        for entry in cache.find(store, key) if self._uses_cache else ():
            if not any(map(_may_be_restorable_now, entry.outcome.unrestored)):
                try:
                    trial = self._checked(variant, entry.outcome, was_stopped=None)
                except SamerunError:
                    continue
                if trial.valid_run:
                    yield trial

    def _run(self, variant: Variant, key: str, stop_early: StopEarly | None) -> SearchTrial:
        self.trials_run += 1
        stopped: set[str] = set()

        def should_stop(folder: str) -> bool:
            if self._judge.monitor.should_stop(folder, self.progress, allow_overrun=True):
                return True
            if stop_early and stop_early(read_run(folder, with_files=False)):
                stopped.add(folder)
            return folder in stopped

        trial = self.space.trial(variant.edits)
        trial = trial._replace(name=variant.label, resources=self._resources(), cache_key=key)
        result = self._runner.run(trial, should_stop)
        return self._checked(variant, result, was_stopped=result.folder in stopped)

    def _resources(self) -> Resources:
        """Once a Trial has shown how long one takes here, one that hangs is given up sooner."""
        resources, trials = self.space.resources, itertools.chain(*self._known.values())
        whole = [trial.valid_run.run.last for trial in trials if trial.valid_run and trial.is_whole]
        if self.space.options.timeout_s or not whole:
            return resources
        attempts = (*whole, *self.space.attempts)
        longest_s = max((one.ending.time or 0) - (one.started or 0) for one in attempts)
        limit_s = _SLOWDOWN * max(longest_s, 0) + _SPARE_S
        return resources._replace(time_limit_s=min(limit_s, resources.time_limit_s or limit_s))

    def _checked(
        self, variant: Variant, result: TrialResult, *, was_stopped: bool | None
    ) -> SearchTrial:
        """Of a cached Trial it is not known whether it `was_stopped` early."""
        if result.folder is None:
            return SearchTrial(problem=result.problem, result=result)
        stored = read_run(result.folder, with_files=False)
        tried, ending = stored.run.last, stored.run.last.ending
        trial = SearchTrial(
            stored, result=result._replace(gaps=(*result.gaps, *connection_gaps(tried)))
        )
        problem = find_problem(
            result,
            stored,
            setup=self.space.setup(variant.edits),
            recorded=self.space.attempts,
            was_stopped=self._judge.monitor.has_reached(stored),
        )
        if problem is None or problem.kind != "failed":
            return trial._replace(problem=problem and problem.what)
        if has_crashed(ending) and crash_signature(ending) in self._recorded_crashes:
            return trial
        # A shell that sees its child being stopped fails.
        if was_stopped or (was_stopped is None and not has_crashed(ending)):
            return trial._replace(is_whole=False)
        if not ending.signal and (refusal := refused_connection(tried, result.tail)):
            return trial._replace(problem=f"{refusal}; --allow-network lets every trial do so")
        return trial._replace(problem=problem.error or problem.what)


def _may_be_restorable_now(missing: Change) -> bool:
    return missing.suspect and missing.kind in ("input", "file", "variable")


def _lacks(trial: SearchTrial) -> list[tuple[object, ...]]:
    """What could not be restored for it. Hardware is judged apart."""
    unrestored = (c for c in trial.result.unrestored if c.suspect and c.kind != "machine")
    return [(change.kind, change.name, change.a, change.b) for change in unrestored]


def _hardware(host: Machine) -> Hardware:
    """With one GPU of each model, since a variant may use any of them, or none."""
    return hardware_of(host, list({gpu.name: gpu for gpu in host.gpus}.values()))
