"""A Trial from its description to its outcome. Wherever it is placed, this code does the work."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ...model.change import Change
from ...model.errors import BuildError
from ...model.gap import Gap
from ...model.progress import Progress
from ...model.resources import Resources
from ...probes.process.variables import inherited_variables
from ...redaction.redactor import Redactor
from ...store import cleaning
from ...store.cache import workspace
from ..sandbox.build import Prepared, prepared
from ..sandbox.isolation import landlock
from ..sandbox.isolation.prepared_files import written_files
from ..trial import Trial
from . import supervise
from .downloads import HiddenEntries

_NO_LANDLOCK = "Landlock is not available, so only writes that Python makes are kept in its folder"
_NO_NAMESPACES = "user namespaces are not available, so only those that Python makes are refused"

#: It is given the new run's folder from time to time, and says whether to stop the Trial.
Watch = Callable[[str], bool]


class Job(NamedTuple):
    trial: Trial
    resources: Resources = Resources()
    #: For people: the progress display and a cluster's queue show it.
    name: str = "trial"
    #: What to file the outcome under in the store, and plain data to file with it.
    key: str | None = None
    about: dict[str, Any] = {}
    #: The names of variables that must not reach it.
    hidden: tuple[str, ...] = ()
    #: A folder to build in and keep, and whether to go on and run it.
    into: str | None = None
    runs: bool = True


class Outcome(NamedTuple):
    #: The new run's folder, and the end of all that it printed.
    folder: str | None = None
    tail: str = ""
    #: Why there is no run, and what might help.
    problem: str | None = None
    fix: str | None = None
    is_timed_out: bool = False
    #: How it differed from the Setup, because that was asked for or could not be helped.
    asked: tuple[Change, ...] = ()
    unrestored: tuple[Change, ...] = ()
    gaps: tuple[Gap, ...] = ()
    #: Its command less any secret, and its environment's prefix as its record spells that.
    command: tuple[str, ...] = ()
    prefix: str = ""
    #: Of one whose folder is kept: where each file lies that it wrote to its view.
    written: dict[str, str] = {}


def perform(job: Job, progress: Progress, has_seen_enough: Watch) -> Outcome:
    """A Trial that lacked a download starts over with it, as a new run in the first one's place."""
    outcome, missed = _perform_once(job, progress, has_seen_enough)
    while outcome.folder and not set(missed).issubset(job.trial.downloads):
        cleaning.remove(outcome.folder)
        if job.into:
            workspace.empty_folder(job.into)
        job = job._replace(trial=job.trial._replace(downloads=(*job.trial.downloads, *missed)))
        outcome, missed = _perform_once(job, progress, has_seen_enough)
    return outcome


def _perform_once(job: Job, progress: Progress, watch: Watch) -> tuple[Outcome, list[str]]:
    outcome = Outcome()
    try:
        with prepared(job.trial, progress, job.into) as ready:
            outcome = _as_built(ready, _open_ends(ready) if job.runs else ())
            for change in outcome.unrestored if not job.trial.downloads else ():
                if change.kind in ("input", "file", "variable") and change.suspect:
                    progress.warn(f"{change.kind} {change.name}: {change.detail}")
            if not job.runs:
                return outcome, []
            progress.update("Running")
            timer, began = _Timer(job.resources.time_limit_s), time.monotonic()
            ran = supervise.run(ready, lambda folder: timer.rings() or watch(folder))
            duration_s, hidden = time.monotonic() - began, HiddenEntries(ready, ran)
            missed = [] if timer.has_rung else hidden.missed(duration_s)
            outcome = outcome._replace(gaps=(*outcome.gaps, *hidden.gaps()))
            if job.into:
                outcome = outcome._replace(written=written_files(ready.view, ready.stage))
    except BuildError as error:
        return unbuilt(error, outcome), []
    return outcome._replace(folder=ran.folder, tail=ran.tail, is_timed_out=timer.has_rung), missed


def unbuilt(error: BuildError, outcome: Outcome) -> Outcome:
    redactor = Redactor()
    redactor.variables(inherited_variables())
    return outcome._replace(problem=redactor.text(str(error)), fix=error.fix)


def _open_ends(ready: Prepared) -> Iterator[Gap]:
    """What this machine's kernel cannot keep a Trial from."""
    if not landlock.version():
        yield Gap("trial", "writes by native code", _NO_LANDLOCK)
    if ready.stage.is_offline and not ready.view.has_namespaces:
        yield Gap("trial", "connections by native code and other programs", _NO_NAMESPACES)


def _as_built(ready: Prepared, unconfined: Iterable[Gap]) -> Outcome:
    return Outcome(
        asked=tuple(ready.asked),
        unrestored=tuple(ready.unrestored),
        gaps=(*ready.gaps, *unconfined),
        command=Redactor().invocation(ready.command, ready.variables)[0],
        prefix=ready.stage.prefix.removeprefix(ready.stage.root),
    )


class _Timer:
    def __init__(self, limit_s: float | None) -> None:
        self._due = None if limit_s is None else time.monotonic() + limit_s
        self.has_rung = False

    def rings(self) -> bool:
        self.has_rung = self._due is not None and time.monotonic() > self._due
        return self.has_rung
