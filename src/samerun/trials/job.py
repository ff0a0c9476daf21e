"""A Trial from its description to its outcome. Wherever it is placed, this code does the work."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ..model.change import Change
from ..model.gap import Gap
from ..model.placement import Needs
from ..probes.redaction import Redactor
from ..probes.variables import inherited_variables
from . import landlock, running
from .prepare import Prepared, prepared
from .trial import Audience, Trial, UnbuildableError

_NO_LANDLOCK = "Landlock is not available, so only writes that Python makes are kept in its folder"

#: It is given the new run's folder from time to time, and says whether to stop the Trial.
Watch = Callable[[str], bool]


class Job(NamedTuple):
    trial: Trial
    needs: Needs = Needs()
    #: For people: the progress display and a cluster's queue show it.
    name: str = "trial"
    #: What to file the outcome under in the store, and plain data to file with it.
    key: str | None = None
    about: dict[str, Any] = {}  # noqa: RUF012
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


def perform(job: Job, audience: Audience, has_seen_enough: Watch) -> Outcome:
    outcome = Outcome()
    try:
        with prepared(job.trial, audience, job.into) as ready:
            outcome = _as_built(ready, is_confined=bool(landlock.version()) or not job.runs)
            for change in outcome.unrestored:
                if change.kind in ("input", "file", "variable") and change.suspect:
                    audience.warn(f"{change.kind} {change.name}: {change.detail}")
            if not job.runs:
                return outcome
            audience.progress("Running")
            timer = _Timer(job.needs.time_limit_s)
            ran = running.run(ready, lambda folder: timer.rings() or has_seen_enough(folder))
    except UnbuildableError as error:
        return unbuilt(error, outcome)
    return outcome._replace(folder=ran.folder, tail=ran.tail, is_timed_out=timer.has_rung)


def unbuilt(error: UnbuildableError, outcome: Outcome) -> Outcome:
    redactor = Redactor()
    redactor.variables(inherited_variables())
    return outcome._replace(problem=redactor.text(str(error)), fix=error.fix)


def _as_built(ready: Prepared, *, is_confined: bool) -> Outcome:
    unconfined = [] if is_confined else [Gap("trial", "writes by native code", _NO_LANDLOCK)]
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
