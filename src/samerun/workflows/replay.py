"""One Trial of a recorded Setup, judged against its Result."""

import os
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ..analysis.changes import inputs
from ..analysis.changes.pair import Pair, in_full
from ..analysis.diagnosis import likely_fix
from ..analysis.horizon import Horizon, horizon_of, judge_trial, results_in
from ..analysis.variable_names import at_launch
from ..model.change import DEFAULT_RTOL, Change, Judgement
from ..model.errors import SamerunError
from ..model.metrics import Series
from ..model.paths import absolute, is_within, relative
from ..model.run import Attempt, Ending
from ..model.setup import Gap
from ..probes.project import find_store, project_root
from ..probes.redaction import Redactor
from ..probes.variables import inherited_variables
from ..trials import landlock, running
from ..trials.invocation import with_secrets
from ..trials.pinning import requirement_name
from ..trials.prepare import Prepared, prepared
from ..trials.trial import Audience, Trial, UnbuildableError
from .environment import active_python
from .metrics import other_ranks, series_of
from .runs import Stored, read_run

ReplayVerdict = Literal["identical", "close", "diverged", "failed", "unverified"]

_NO_LANDLOCK = "Landlock is not available, so only writes that Python makes are kept in its folder"
_TAIL_LINES = 15


class Request(NamedTuple):
    """The options of `samerun replay`, as the user spelled them."""

    attempt: int | None = None
    requirements: tuple[str, ...] = ()
    variables: Mapping[str, str] = {}
    secrets: Mapping[str, str] = {}
    #: Each is `PATH` or `PATH=PLACE`.
    inputs: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    steps: int | None = None
    rtol: float = DEFAULT_RTOL
    scrape: tuple[str, ...] = ()
    ignore_metrics: tuple[str, ...] = ()
    into: str | None = None
    runs: bool = True
    current_env: bool = False


class Replay(NamedTuple):
    parent: Stored
    attempt: Attempt
    verdict: ReplayVerdict = "unverified"
    #: The new run, if it came to that, and how it ended.
    run_id: str | None = None
    ending: Ending | None = None
    judgement: Judgement = Judgement("unverified")
    #: It was stopped, on purpose, once it had come far enough.
    was_stopped: bool = False
    #: Why it is unverified, and what might help with that or with a failure.
    problem: str | None = None
    fix: str | None = None
    log: str | None = None
    asked: tuple[Change, ...] = ()
    unrestored: tuple[Change, ...] = ()
    #: The folder that was left for the user, and the command to run there.
    folder: str | None = None
    command: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()


def plan_replay(parent: Stored, request: Request) -> Trial:
    """Raises for a mistake in the request. Nothing is run or written."""
    attempt = parent.run.attempt(request.attempt)
    if request.current_env and request.requirements:
        raise SamerunError("--with needs an environment of its own; leave out --current-env")
    if not request.runs and not request.into:
        raise SamerunError("--no-run needs --into DIR, a folder to leave for you")
    for path in request.writable:
        if not os.path.exists(path) and not os.path.isdir(os.path.dirname(os.path.abspath(path))):
            raise SamerunError(f"--allow-write {path}: neither it nor its folder exists")
    list(map(requirement_name, request.requirements))
    with_secrets(attempt.setup.command, request.secrets)
    rules = (rule for one in parent.run.attempts for rule in one.scrape)
    return Trial(
        attempt._replace(scrape=tuple(dict.fromkeys((*rules, *request.scrape)))),
        (parent.objects.path,),
        find_store().path,
        parent.run.info.id,
        request.requirements,
        request.variables,
        request.secrets,
        dict(_input(text, attempt) for text in request.inputs),
        project_root(os.getcwd()),
        # The kernel can only allow what exists, so a new file takes its folder with it.
        tuple(
            p if os.path.exists(p) else os.path.dirname(os.path.abspath(p))
            for p in request.writable
        ),
        active_python() if request.current_env else None,
    )


def _input(text: str, attempt: Attempt) -> tuple[str, str]:
    """A relative path is one within the project, as `show` lists inputs."""
    name, equals, place = (text, "", "") if os.path.exists(text) else text.partition("=")
    place, here = os.path.abspath(place if equals else name), project_root(os.getcwd())
    if not name or not os.path.exists(place):
        raise SamerunError(f"--input {text}: there is no file or folder {place}")
    project = attempt.setup.project
    is_known = project is not None and is_within(place, project.path)
    path = in_full(attempt, name if equals else place if is_known else relative(place, here))
    if any(is_within(source.path, path) for source in attempt.setup.sources):
        raise SamerunError(f"--input {text}: that holds the run's code; name the data within it")
    return absolute(path, "/"), place


def replay(parent: Stored, trial: Trial, request: Request, audience: Audience) -> Replay:
    judge = _Judge(parent, trial, request, audience)
    result = Replay(parent, trial.attempt, gaps=judge.gaps())
    if request.runs and (problem := judge.impossibility()):
        return result._replace(problem=problem, fix="name a printed number with --scrape NAME")
    try:
        with prepared(trial, audience, request.into) as ready:
            result = _with_stock(result, ready, request)
            for change in result.unrestored:
                if change.kind in ("input", "file", "variable") and change.suspect:
                    audience.warn(f"{change.kind} {change.name}: {change.detail}")
            if not request.runs:
                return result
            audience.progress("Running")
            ran = running.run(ready, judge.has_seen_enough)
    except UnbuildableError as error:
        redactor = Redactor()
        redactor.variables(inherited_variables())
        return result._replace(problem=redactor.text(str(error)), fix=error.fix)
    return judge.verdict(result, ran, ready)


def _with_stock(result: Replay, ready: Prepared, request: Request) -> Replay:
    recorded, redactor = at_launch(result.attempt.setup), Redactor()
    given = redactor.variables(request.variables).items()
    asked = (Change("variable", name, recorded.get(name), value) for name, value in given)
    is_confined = landlock.version() or not request.runs
    unconfined = [] if is_confined else [Gap("writes by native code", _NO_LANDLOCK)]
    return result._replace(
        asked=(*ready.asked, *asked),
        unrestored=tuple(ready.unrestored),
        folder=ready.stage.folder if request.into else None,
        command=redactor.command(_without(request.secrets, ready.command)),
        gaps=(*result.gaps, *ready.gaps, *unconfined),
    )


def _without(secrets: Mapping[str, str], command: tuple[str, ...]) -> Iterator[str]:
    for word in command:
        held = next((secret for secret in secrets.values() if secret and word.endswith(secret)), "")
        yield word.removesuffix(held) + "<redacted>" * bool(held)


class _Judge:
    def __init__(self, parent: Stored, trial: Trial, request: Request, audience: Audience) -> None:
        self._parent, self._attempt = parent, trial.attempt
        self._request, self._audience = request, audience
        self._gaps: list[Gap] = []
        self._recorded = self._results(parent, trial.attempt, self._gaps)
        self._is_partial = request.steps is not None or trial.attempt.ending.is_cut_short
        self._horizon: Horizon | None = None
        if self._recorded:
            self._horizon = horizon_of(self._recorded, request.steps)

    def _results(self, stored: Stored, attempt: Attempt, gaps: list[Gap]) -> dict[str, Series]:
        metrics = series_of(stored, gaps, self._attempt.scrape, [attempt])
        return results_in(metrics, self._request.ignore_metrics)

    def gaps(self) -> tuple[Gap, ...]:
        gaps, attempt = [*self._gaps, *other_ranks(self._parent)], self._attempt
        if len(self._parent.run.attempts) > 1:
            why = f"only attempt {attempt.number} is replayed; --attempt chooses another"
            gaps.append(Gap("the other attempts", why))
        for item in attempt.setup.inputs:
            if item.sampled:
                gaps.append(Gap(f"input {item.path}", "it is large, so only samples were checked"))
        return (*gaps, *attempt.gaps)

    def impossibility(self) -> str | None:
        if self._is_partial and self._horizon is None:
            return "the run has no metric, so there is nothing to compare, and no step to stop at"
        return None

    def has_seen_enough(self, folder: str) -> bool:
        stored = read_run(folder, with_files=False)
        attempt, horizon = stored.run.last, self._horizon
        if attempt.strayed or attempt.ending.time:  # A sweep has ended once its job has.
            return True
        if horizon is None:
            return False
        metrics = self._results(stored, attempt, [])
        total = horizon.counts[horizon.lead]
        self._audience.progress("Running", min(len(metrics.get(horizon.lead, ())), total), total)
        return self._is_partial and horizon.is_reached(metrics)

    def verdict(self, result: Replay, ran: running.Ran, ready: Prepared) -> Replay:
        stored, gaps = read_run(ran.folder), list[Gap]()
        tried, horizon = stored.run.last, self._horizon if self._is_partial else None
        metrics = self._results(stored, tried, gaps)
        judgement = judge_trial(
            (self._recorded, metrics),
            (self._attempt.ending, tried.ending),
            horizon,
            self._request.rtol,
        )
        gaps += (Gap(f"writing to {p}", "refused; --allow-write lets it") for p in tried.refused)
        if judgement.verdict in ("diverged", "close"):
            gaps += _unknown_chance(self._attempt)
        result = result._replace(
            verdict=judgement.verdict,
            run_id=stored.run.info.id,
            ending=tried.ending,
            judgement=judgement,
            was_stopped=horizon is not None and horizon.is_reached(metrics),
            unrestored=(*result.unrestored, *_read_in_place(self._attempt, tried, result)),
            gaps=tuple(dict.fromkeys((*judgement.gaps, *gaps, *result.gaps))),
        )
        if strayed := tried.strayed or _other_environment(tried, ready):
            fix = "make the script's paths relative, and choose the environment outside it"
            unjudged = Judgement("unverified")
            return result._replace(
                verdict="unverified", judgement=unjudged, problem=strayed, fix=fix
            )
        if tried.ending.status != "finished" and not result.was_stopped:
            log = "\n".join(ran.tail.splitlines()[-_TAIL_LINES:])
            fix = likely_fix(self._attempt, tried, ran.tail, result.unrestored, os.path.exists)
            return result._replace(verdict="failed", log=log, fix=fix)
        if not self._recorded:
            problem = "it ran, but the run has no metric to compare"
            fix = "log one, or name a printed number with --scrape NAME"
            return result._replace(verdict="unverified", problem=problem, fix=fix)
        return result


def _other_environment(tried: Attempt, ready: Prepared) -> str | None:
    """The recorder's own check cannot work in a Python that it could not enter."""
    python, stage = tried.setup.python, ready.stage
    if python is None:
        is_clean = tried.ending.status == "finished"
        return "no Python of the rebuilt environment was seen to run" if is_clean else None
    is_own = python.prefix == stage.prefix.removeprefix(stage.root)
    is_trainer = tried.processes[0].runs_own_code or not tried.watched
    return (
        None
        if is_own or not is_trainer
        else f"the command chose another environment, {python.prefix}"
    )


def _read_in_place(recorded: Attempt, tried: Attempt, result: Replay) -> Iterator[Change]:
    """Inputs that had changed, and that the script reached by an absolute path of its own."""
    told = {change.name for change in result.unrestored}
    for _, change in inputs.changes(Pair(recorded, tried, lambda *_: None)):
        if None not in (change.a, change.b) and change.name not in told:
            yield change


def _unknown_chance(attempt: Attempt) -> Iterator[Gap]:
    if attempt.start_number and attempt.setup.seeds["hash"].value is None:
        why = "the hash seed, and what was drawn before `samerun.start`, are not on record"
        yield Gap("chance", f"{why}; `samerun run` records them")
