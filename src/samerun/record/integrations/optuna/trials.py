"""Begins and ends a job for each of Optuna's trials, and records what the trial is told and tells.

In the Trial of such a job, it is told what the record has.
"""

import copy
import inspect
import math
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from ....model.events import Ended
from ....model.job import Job, Pruned, Suggested, Value
from ...core.channel import never_raising
from ...core.patching import call_after, wraps
from ...hooks.dispatcher import ActiveJob
from ...hooks.exit_status import ending_of
from ...hooks.inner_jobs import InnerJobs
from ...logs.config import without_addresses
from ...logs.metrics import flatten_numbers
from ...session.session import Session
from .. import RecorderApi

#: `ask` does this for deprecated kinds of distribution, for as long as Optuna has them.
_CONVERT = "_convert_old_distribution_to_new_distribution"
_FAILED = Ended(exit_code=1, error="Optuna was told that the trial failed")
_NO_VALUE = Ended(exit_code=1, error="the objective gave no number for each of its directions")


class _OpenTrial:
    def __init__(self, job: ActiveJob, wanted: Job | None) -> None:
        """In its Trial, `wanted` is what it must repeat."""
        self.job, self.session, self.wanted = job, job.session, wanted
        self.suggested: set[str] = set()
        self.checks, self.is_pruned = 0, False


class TrialHooks:
    def __init__(self, recorder: RecorderApi, storage_files: set[str]) -> None:
        self._recorder, self._dispatcher = recorder, recorder.dispatcher
        self._storage_files = storage_files
        self._jobs: InnerJobs | None = None
        self._starting = threading.Lock()
        self._studies: dict[str, int] = {}
        self._open = weakref.WeakKeyDictionary[Any, _OpenTrial]()
        #: Those that wait for `tell`, by their study's name and their number.
        self._asked: dict[tuple[str, int], Any] = {}

    def patch(self, optuna: ModuleType) -> None:
        study, trial = optuna.Study, optuna.Trial
        study.optimize = self._optimizing(study.optimize)
        study.ask = self._asking(study.ask)
        study.tell = self._telling(study.tell)
        trial._suggest = self._suggesting(trial._suggest)
        trial.should_prune = self._pruning(trial.should_prune)
        trial.report = call_after(trial.report, self._on_report)

    def _jobs_if_split(self) -> InnerJobs | None:
        """None if the trials that begin now belong to the run that is under way."""
        dispatcher, session = self._dispatcher, self._dispatcher.session
        if session is None or self._recorder.starts or not session.is_open:
            return None
        if dispatcher.job and not self._asked:  # It is a study within an objective.
            return None
        with self._starting, dispatcher.paused(), never_raising():
            if self._jobs is None and InnerJobs.are_possible_in(session):
                self._recorder.follow_output()
                self._jobs = InnerJobs(
                    session,
                    dispatcher,
                    self._recorder.generators,
                    self._recorder.session_listeners,
                    self._storage_files,
                )
        return self._jobs if session.role == "process" else None

    def _optimizing(self, optimize: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(optimize)

        @wraps(optimize)
        def wrapper(study: Any, /, *arguments: Any, **options: Any) -> None:
            try:
                given = signature.bind(study, *arguments, **options).arguments
            except TypeError:  # Optuna's own error says more.
                given = None
            if given is None or (jobs := self._jobs_if_split()) is None:
                return optimize(study, *arguments, **options)
            is_main_thread = threading.current_thread() is threading.main_thread()
            is_concurrent = given.get("n_jobs", 1) != 1 or not is_main_thread
            call = jobs.next_call()
            func, late = given["func"], list[tuple[int, dict[str, Any]]]()

            def objective(trial: Any) -> Any:
                opened = self._begin(jobs, trial, call, is_concurrent=is_concurrent)
                try:
                    result = func(trial)
                except BaseException as error:
                    is_pruned = isinstance(error, sys.modules["optuna"].TrialPruned)
                    self._end(jobs, opened, ending_of(None if is_pruned else error), is_pruned)
                    raise
                values = _named_values(study, result)
                self._note(opened.session, "", values, None)
                self._end(jobs, opened, ending_of(None) if values else _NO_VALUE)
                if is_concurrent:
                    late.append((trial.number, values))
                else:
                    self._note_history(jobs, study, trial.number, values)
                return result

            if jobs.wanted and jobs.wanted.call == call:
                return optimize(study, objective, n_trials=1)
            try:
                if arguments:
                    return optimize(study, objective, *arguments[1:], **options)
                return optimize(study, **{**options, "func": objective})
            finally:
                for number, values in sorted(late, key=lambda one: one[0]):
                    self._note_history(jobs, study, number, values)

        return wrapper

    def _asking(self, ask: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(ask)
        def wrapper(study: Any, fixed_distributions: Any = None, *more: Any, **options: Any) -> Any:
            is_optunas_own = sys._getframe(1).f_globals.get("__name__") == "optuna.study._optimize"
            if is_optunas_own or (jobs := self._jobs_if_split()) is None:
                return ask(study, fixed_distributions, *more, **options)
            with self._dispatcher.within(None):
                trial = ask(study, None, *more, **options)
            self._begin(jobs, trial, jobs.next_call(), is_concurrent=False)
            self._asked[study.study_name, trial.number] = trial
            convert = getattr(sys.modules["optuna.distributions"], _CONVERT, lambda one: one)
            for name, distribution in (fixed_distributions or {}).items():
                trial._suggest(name, convert(distribution))
            return trial

        return wrapper

    def _telling(self, tell: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(tell)
        def wrapper(study: Any, /, *arguments: Any, **options: Any) -> Any:
            with self._dispatcher.within(None):
                told = tell(study, *arguments, **options)
            trial = self._asked.pop((study.study_name, told.number), None)
            if trial is not None and (jobs := self._jobs):
                opened, state = self._open[trial], told.state.name
                values = _named_values(study, told.values) if state == "COMPLETE" else {}
                self._note(opened.session, "", values, None)
                ended = _FAILED if state == "FAIL" else ending_of(None)
                self._end(jobs, opened, ended, state == "PRUNED")
                self._note_history(jobs, study, told.number, values)
            return told

        return wrapper

    def _begin(self, jobs: InnerJobs, trial: Any, call: int, *, is_concurrent: bool) -> _OpenTrial:
        study = trial.study
        place = self._studies.setdefault(study.study_name, len(self._studies) + 1)
        label = f"trial {trial.number}" if place == 1 else f"study {place} trial {trial.number}"
        directions = tuple(direction.name for direction in study.directions)
        job = Job(call, trial.number, directions, is_concurrent=is_concurrent)
        wanted = jobs.wanted if jobs.wanted and jobs.wanted.call == call else None
        if wanted:  # The study's own record of the trial must keep its number.
            trial._cached_frozen_trial = copy.copy(trial._cached_frozen_trial)
            trial._cached_frozen_trial.number = wanted.number
        opened = self._open[trial] = _OpenTrial(jobs.begin(job, label), wanted)
        return opened

    def _end(
        self, jobs: InnerJobs, opened: _OpenTrial, ended: Ended, is_pruned: bool = False
    ) -> None:
        session, opened.session = opened.session, None
        if session and is_pruned and not opened.wanted:
            session.join(None, ("pruned",), None)
        jobs.end(opened.job, ended)

    def _suggesting(self, suggest: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(suggest)
        def wrapper(trial: Any, name: str, distribution: Any) -> Any:
            if (opened := self._open.get(trial)) is None:
                return suggest(trial, name, distribution)
            session = opened.session
            if session and opened.wanted and name in opened.wanted.parameters:
                value = _repeated(session, name, opened.wanted.parameters[name], distribution)
                trial._fixed_params = {name: value}
            with self._dispatcher.within(None):  # The sampler's seed is the study's.
                value = suggest(trial, name, distribution)
            if session and name not in opened.suggested:
                opened.suggested.add(name)
                with self._dispatcher.paused(), never_raising():
                    stored = _stored(session, name, value)
                    session.writer.add(Suggested(name, stored))
                    session.config.note({name: stored}, given=False)
            return value

        return wrapper

    def _pruning(self, should_prune: Callable[..., bool]) -> Callable[..., bool]:
        @wraps(should_prune)
        def wrapper(trial: Any) -> bool:
            if (opened := self._open.get(trial)) is None:
                return should_prune(trial)
            opened.checks += 1
            if wanted := opened.wanted:
                answer = wanted.pruned_at is not None and opened.checks >= wanted.pruned_at
            else:
                answer = should_prune(trial)
            if answer and opened.session and not opened.is_pruned:
                opened.is_pruned = True
                with self._dispatcher.paused():
                    opened.session.writer.add(Pruned(opened.checks))
            return answer

        return wrapper

    def _on_report(self, trial: Any, value: Any, step: Any) -> None:
        if opened := self._open.get(trial):
            self._note(opened.session, "", {"intermediate_value": value}, step)

    def _note_history(self, jobs: InnerJobs, study: Any, number: int, values: Any) -> None:
        """The study's own run has each trial's value, with the trial's number as its step."""
        if not jobs.wanted:
            self._note(jobs.enclosing, str(self._studies[study.study_name]), values, number)

    def _note(self, session: Session | None, curve: str, values: Any, step: Any) -> None:
        if session and session.is_open and values:
            with (
                self._dispatcher.paused(),
                session.writer.gap_on_error("metric", "a trial's value"),
            ):
                self._recorder.metrics.record(session, ("Optuna", curve), values, step)


def _named_values(study: Any, result: Any) -> dict[str, Any]:
    """Empty if Optuna will take the trial for a failure."""
    values = list(result) if isinstance(result, Sequence) else [result]
    count = len(study.directions)
    names = ["value"] if count == 1 else [f"value_{number}" for number in range(count)]
    named = flatten_numbers(dict(zip(names, values, strict=False)), lambda *_: None)
    is_whole = len(named) == len(values) == count and not any(map(math.isnan, named.values()))
    return named if is_whole else {}


def _stored(session: Session, name: str, value: Any) -> Value:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    text = value if isinstance(value, str) else without_addresses(repr(value))
    return session.writer.redactor.setting(name, text)


def _repeated(session: Session, name: str, stored: Value, distribution: Any) -> Any:
    """The choice that was stored so, or else the stored value itself."""
    choices = getattr(distribution, "choices", ())
    return next((one for one in choices if _stored(session, name, one) == stored), stored)
