"""Runs the Trial of a variant once, or finds it in the cache, and says whether it counts."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from ...analysis.results.crashes import crash_alike, has_crashed
from ...model.change import Change
from ...model.codec import dumps
from ...model.errors import SamerunError
from ...model.gap import Gap, of_kind
from ...model.manifest import hash_bytes
from ...model.named_tuple import NamedTuple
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
from ...trials.trial import Trial, TrialResult, TrialRunner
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


class _Job(NamedTuple):
    """A Trial to find or run. `key` is that of its cache entry."""

    variant: Variant
    key: str
    monitor: TrialMonitor
    stop_early: StopEarly | None = None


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

    @property
    def monitor(self) -> TrialMonitor:
        """It says where Trials are stopped."""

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
        self.judge, self._runner, self._failure_word = judge, runner, failure_word
        #: GOOD and BAD. If their cached Trials still repeat, all other cached ones are trusted.
        self.ends: Sequence[Variant] = ()
        self._uses_cache = not space.options.fresh
        self._unchecked: list[tuple[_Job, SearchTrial]] = []
        self._from_cache: list[SearchTrial] = []
        self._budget = space.options.max_trials
        self._recorded_endings = [attempt.ending for attempt in space.attempts]
        self._here = _hardware(machine([]))
        self._known: dict[str, list[SearchTrial]] = {}
        #: That of the first Trial, and any other on which a Trial has given GOOD's result.
        self._trusted_hardware: list[Hardware] = []
        self.trials_run = self.steps_run = 0
        #: How many more Trials the search expects to need.
        self.left = 0
        self.is_out_of_trials = False
        self.gaps: list[Gap] = []

    @property
    def trials_cached(self) -> int:
        return len(self._from_cache)

    @property
    def width(self) -> int:
        return self._runner.width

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
            trial = self._find_or_run(self._job(variant, repeat, submission, stop_early))
            if (hardware := self._untrusted_hardware(trial)) is None:
                return trial
            why = (
                f"it ran on {hardware}, where no trial has given GOOD's result, so it did not count"
            )
            self.gaps.append(Gap("trial", f"trial {trial.run_id}", why))
        return SearchTrial(problem="it kept landing on other hardware than the first trial")

    def adopt(self, variant: Variant, stored: StoredRun) -> None:
        """Takes a run that has just been made for the Trial of a variant."""
        self._known[self._job(variant, 0).key] = [SearchTrial(stored)]

    def prefetch(self, wanted: Iterable[tuple[Variant, int]]) -> None:
        """Runs Trials side by side, if the runner can. Each is a variant and a `repeat`.

        The first is needed now. The others may be, and run only if the first has to.
        """
        if self._runner.width == 1 or self._budget is not None:
            return
        jobs: dict[str, _Job] = {}
        for variant, repeat in wanted:
            job = self._job(variant, repeat)
            if not (variant.problem or self._known.get(job.key) or self._find(job)):
                jobs[job.key] = job
            if len(jobs) in (0, self._runner.width):
                break
        if len(jobs) > 1:
            self._check_cache()
            self._run(list(jobs.values()))

    def _job(
        self,
        variant: Variant,
        repeat: int,
        submission: int = 0,
        stop_early: StopEarly | None = None,
    ) -> _Job:
        monitor = self.judge.monitor
        name = [self.space.key(variant.edits), self._here, repeat, submission, monitor.stop_step]
        label = f"{variant.label}, again" if repeat or submission else variant.label
        key = f"bisect-{hash_bytes(dumps(name))[:32]}"
        return _Job(variant._replace(label=label), key, monitor, stop_early)

    def _untrusted_hardware(self, trial: SearchTrial) -> str | None:
        """Its hardware, if that might be what made its result differ."""
        if (stored := trial.valid_run) is None:
            return None
        hardware = _hardware(stored.run.last.setup.machine)
        if hardware not in self._trusted_hardware:
            if self._trusted_hardware and not (trial.is_whole and self.judge.grade(stored).is_good):
                return hardware.with_driver()
            self._trusted_hardware.append(hardware)
        return None

    def _find(self, job: _Job) -> SearchTrial | None:
        def is_enough(trial: SearchTrial) -> bool:
            stop_early = job.stop_early
            return trial.is_whole or bool(stop_early and trial.stored and stop_early(trial.stored))

        if known := list(filter(is_enough, self._known.get(job.key, ()))):
            return known[-1]
        if cached := next(filter(is_enough, self._cached(job)), None):
            self._from_cache.append(cached)
            if job.variant in self.ends:
                self._unchecked.append((job._replace(stop_early=None), cached))
            self._remember(job, cached, is_cached=True)
        return cached

    def _find_or_run(self, job: _Job) -> SearchTrial:
        if found := self._find(job):
            return found
        if self._budget == 0:
            self.is_out_of_trials = True
            raise OutOfTrialsError
        self._check_cache()
        if self._budget:
            self._budget -= 1
        return self._run([job])[0]

    def _check_cache(self) -> None:
        """Before old Trials are mixed with new ones. Not all that they depend on is on record."""
        while self._unchecked:
            job, old = self._unchecked.pop(0)
            label = f"{job.variant.label}, as a check of the cache"
            (new,) = self._run([job._replace(variant=job.variant._replace(label=label))])
            a, b = old.valid_run, new.valid_run
            if not (a and b and self.judge.are_same(a, b)) or _lacks(old) != _lacks(new):
                raise StaleCacheError

    def _remember(self, job: _Job, trial: SearchTrial, *, is_cached: bool = False) -> None:
        self._known.setdefault(job.key, []).append(trial)
        self.gaps += trial.result.gaps
        self.left = max(self.left - 1, 0)
        status = TrialStatus(
            job.variant.label,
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
            grade = self.judge.grade(trial.stored)
            status = status._replace(state="good" if grade.is_good else "bad", result=grade.text)
        self.progress.trial(status)

    def _cached(self, job: _Job) -> Iterator[SearchTrial]:
        """One that failed, or lacked its data, might go otherwise today, and is left out."""
        store = Store(self.space.template.store)
        for entry in cache.find(store, job.key) if self._uses_cache else ():
            if not any(map(_may_be_restorable_now, entry.outcome.unrestored)):
                try:
                    trial = self._checked(job, entry.outcome, was_stopped=None)
                except SamerunError:
                    continue
                if trial.valid_run:
                    yield trial

    def _run(self, jobs: Sequence[_Job]) -> list[SearchTrial]:
        """In the order in which they end."""
        stopped: set[str] = set()

        def should_stop(index: int, folder: str) -> bool:
            job = jobs[index]
            if job.monitor.should_stop(folder, self.progress, allow_overrun=True):
                return True
            if job.stop_early and job.stop_early(read_run(folder, with_files=False)):
                stopped.add(folder)
            return folder in stopped

        first, *more = trials = [self._trial_of(job) for job in jobs]
        results: Iterable[tuple[int, TrialResult]] = (
            self._runner.run_all(trials, should_stop)
            if more
            else [(0, self._runner.run(first, functools.partial(should_stop, 0)))]
        )
        ended = []
        for index, result in results:
            ended.append(self._checked(jobs[index], result, was_stopped=result.folder in stopped))
            self.trials_run += 1
            self.steps_run += jobs[index].monitor.steps_of(ran) if (ran := ended[-1].stored) else 0
            self._remember(jobs[index], ended[-1])
        return ended

    def _trial_of(self, job: _Job) -> Trial:
        resources = self._resources()
        if self._runner.executor == "local" and self._runner.width > 1:
            resources = resources._replace(cpus=1)  # As with make, --jobs has them share the cores.
        return self.space.trial(job.variant.edits)._replace(
            name=job.variant.label,
            resources=resources,
            cache_key=job.key,
            last_step=job.monitor.last_step,
        )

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

    def _checked(self, job: _Job, result: TrialResult, *, was_stopped: bool | None) -> SearchTrial:
        """Of a cached Trial it is not known whether it `was_stopped` early."""
        if result.folder is None:
            return SearchTrial(problem=result.problem, result=result)
        stored = read_run(result.folder, with_files=False)
        tried, ending = stored.run.last, stored.run.last.ending
        gaps = (*result.gaps, *connection_gaps(tried), *of_kind(tried.gaps, "trial"))
        trial = SearchTrial(stored, result=result._replace(gaps=gaps))
        problem = find_problem(
            result,
            stored,
            setup=self.space.setup(job.variant.edits),
            recorded=self.space.attempts,
            was_stopped=job.monitor.has_reached(stored),
        )
        if problem is None or problem.kind != "failed":
            return trial._replace(problem=problem and problem.what)
        if has_crashed(ending) and any(crash_alike(ending, one) for one in self._recorded_endings):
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
