"""One Trial of a recorded Setup, judged against its Result."""

import os
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ..analysis.blind_spots import blind_spots
from ..analysis.changes import find_changes
from ..analysis.relaunch import as_one_command
from ..analysis.variable_names import at_launch
from ..environments.pinning import requirement_name
from ..model.change import Change
from ..model.errors import SamerunError
from ..model.gap import Gap, of_kind
from ..model.paths import absolute, is_within, relative
from ..model.progress import Progress
from ..model.resources import ExecutorSettings
from ..model.result import ComparisonRules, Judgement
from ..model.run import Attempt, Ending
from ..probes.project import find_store, project_root
from ..redaction.redactor import Redactor
from ..runs.current_inputs import is_copy_of
from ..runs.open import StoredRun, read_run
from ..runs.result import used_code_of
from ..runs.timings import TimingClassifier
from ..trials.diagnosis import connection_gaps, likely_fix, refusals
from ..trials.monitor import TrialMonitor
from ..trials.pool import open_pool
from ..trials.resources import resources_of
from ..trials.sandbox.command import with_secrets
from ..trials.trial import Trial
from ..trials.validity import Doubt, hollowness, met_on_the_way, straying
from ..trials.worker.perform import Job, Outcome, Watch, perform
from .env.report import active_python

ReplayVerdict = Literal["identical", "close", "diverged", "failed", "unverified"]

_ONE_HOST_FIX = "record it on one host, with samerun outside the launcher"
_NO_METRIC_FIX = "log one, or name a printed number with --scrape NAME"
_DAMAGED_FIX = "restore the run's folder from a backup; --into DIR --no-run builds what is left"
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
    allow_network: bool = False
    steps: int | None = None
    rules: ComparisonRules = ComparisonRules()
    scrape: tuple[str, ...] = ()
    into: str | None = None
    runs: bool = True
    current_env: bool = False
    placement: ExecutorSettings = ExecutorSettings()


class Replay(NamedTuple):
    parent: StoredRun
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

    @property
    def is_unexplained(self) -> bool:
        is_explained = self.asked or any(change.could_explain for change in self.unrestored)
        return self.verdict in ("close", "diverged") and not is_explained


def plan_replay(parent: StoredRun, request: Request) -> Trial:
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
    rules = (rule for one in parent.run.attempts for rule in one.setup.scrape)
    scrape = tuple(dict.fromkeys((*rules, *request.scrape)))
    return Trial(
        attempt._replace(setup=attempt.setup._replace(scrape=scrape)),
        (parent.objects.path,),
        find_store().path,
        parent.run.info.id,
        request.requirements,
        request.variables,
        request.secrets,
        dict(input_given(text, attempt) for text in request.inputs),
        project_root(os.getcwd()),
        # The kernel can only allow what exists, so a new file takes its folder with it.
        tuple(
            p if os.path.exists(p) else os.path.dirname(os.path.abspath(p))
            for p in request.writable
        ),
        request.allow_network,
        python=active_python() if request.current_env else None,
    )


def input_given(text: str, attempt: Attempt) -> tuple[str, str]:
    """For an `--input`, the absolute path that the run knew, and where the data lies now.

    A relative path is one within the project, as `show` lists inputs. A copy under another name
    is known by its content.
    """
    name, equals, place = (text, "", "") if os.path.exists(text) else text.partition("=")
    place, here = os.path.abspath(place if equals else name), project_root(os.getcwd())
    if not name or not os.path.exists(place):
        raise SamerunError(f"--input {text}: there is no file or folder {place}")
    project = attempt.setup.project
    is_known = project is not None and is_within(place, project.path)
    path = attempt.setup.absolute(name if equals else place if is_known else relative(place, here))
    if any(is_within(source.path, path) for source in attempt.setup.sources):
        raise SamerunError(f"--input {text}: that holds the run's code; name the data within it")
    recorded = {attempt.setup.absolute(item.path): item for item in attempt.setup.inputs}
    if not equals and path not in recorded:
        copied = (known for known, i in recorded.items() if not i.kept and is_copy_of(i, place))
        path = next(copied, path)
    return absolute(path, "/"), place


def replay(parent: StoredRun, trial: Trial, request: Request, progress: Progress) -> Replay:
    repeats = TimingClassifier(request.rules, trial.attempt.setup.scrape)
    monitor = TrialMonitor(parent, trial.attempt, request.steps, request.rules, repeats)
    gaps = (*monitor.recorded.gaps, *_gaps_of(parent, trial.attempt))
    result = Replay(parent, trial.attempt, gaps=tuple(dict.fromkeys(gaps)))
    if request.runs and of_kind(gaps, "damaged"):
        problem = "the run's record is damaged, so there is nothing to judge a replay by"
        return result._replace(problem=problem, fix=_DAMAGED_FIX)
    if request.runs and monitor.is_endless:
        problem = "the run has no metric, so there is nothing to compare, and no step to stop at"
        return result._replace(problem=problem, fix=_NO_METRIC_FIX)
    try:
        trial = trial._replace(attempt=as_one_command(trial.attempt))
    except SamerunError as error:
        return result._replace(problem=str(error), fix=_ONE_HOST_FIX)
    job = Job(trial, name=f"replay {parent.run.label}", into=request.into, runs=request.runs)
    outcome = _performed(
        job, request.placement, progress, lambda folder: monitor.has_seen_enough(folder, progress)
    )
    if outcome.is_timed_out:
        problem = "it was stopped, since it took several times as long as the run"
        return _with_stock(result, outcome._replace(problem=problem), request)
    result = _with_stock(result, outcome, request)
    return _judged(result, monitor, outcome) if outcome.folder else result


def _performed(job: Job, placement: ExecutorSettings, progress: Progress, watch: Watch) -> Outcome:
    if placement.executor == "local" or not job.runs:
        return perform(job, progress, watch)
    resources = resources_of(job.trial.attempt)
    with open_pool(placement, progress) as pool:
        return pool.run(
            job._replace(resources=resources, into=job.into and os.path.abspath(job.into)), watch
        )


def _gaps_of(parent: StoredRun, attempt: Attempt) -> Iterator[Gap]:
    if len(parent.run.attempts) > 1:
        why = f"only attempt {attempt.number} is replayed; --attempt chooses another"
        yield Gap("trial", "the other attempts", why)
    for item in attempt.setup.inputs:
        if item.sampled:
            yield Gap("input", f"input {item.path}", "it is large, so only samples were checked")
    yield from attempt.gaps


def _judged(result: Replay, monitor: TrialMonitor, ran: Outcome) -> Replay:
    stored, recorded = read_run(str(ran.folder)), result.attempt
    tried, (judgement, was_stopped) = stored.run.last, monitor.judge(stored)
    gaps = [
        Gap("trial", f"writing to {p}", "refused; --allow-write lets it")
        for p in refusals(tried, ran.tail)
    ]
    gaps += connection_gaps(tried)
    result = result._replace(
        verdict=judgement.verdict,
        run_id=stored.run.info.id,
        ending=tried.ending,
        judgement=judgement,
        was_stopped=was_stopped,
        unrestored=_unrestored(result, stored, judgement),
        gaps=tuple(dict.fromkeys((*judgement.gaps, *gaps, *result.gaps))),
    )
    log = "\n".join(ran.tail.splitlines()[-_TAIL_LINES:])
    fix = likely_fix(recorded, tried, ran.tail, result.unrestored, os.path.exists)
    doubt = straying(tried, ran.prefix)
    if not doubt and tried.ending.status != "finished" and not was_stopped:
        return result._replace(verdict="failed", log=log, fix=fix)
    if not doubt and (doubt := hollowness(recorded, tried, is_whole=not was_stopped)):
        result, doubt = result._replace(log=log), doubt._replace(fix=fix)
    if not doubt and not monitor.has_evidence:
        doubt = Doubt("it ran, but the run has no metric to compare", _NO_METRIC_FIX)
    if doubt:
        unjudged = Judgement("unverified")
        return result._replace(
            verdict="unverified", judgement=unjudged, problem=doubt.problem, fix=doubt.fix
        )
    if result.is_unexplained:
        gaps = [*result.gaps, *blind_spots(recorded, tried)]
        return result._replace(gaps=tuple(sorted(gaps, key=lambda g: not g.could_hide_a_change)))
    return result._replace(problem=judgement.problem)


def _unrestored(result: Replay, stored: StoredRun, judgement: Judgement) -> tuple[Change, ...]:
    """What the build could not restore, and the suspects that `diff` finds in the two records.

    Where the results are identical, a time or a port that the command works out anew is no news.
    """
    recorded, tried = as_one_command(result.attempt), stored.run.last
    met = list(met_on_the_way(recorded, tried))
    if judgement.verdict != "identical":
        code = (used_code_of(result.parent, recorded),)
        met += (
            c for c in find_changes(recorded, tried, code=code, judgement=judgement) if c.suspect
        )
    if result.asked:  # Then what the command works out for itself may well follow from that.
        met = [change for change in met if change.kind == "input" and change.a and change.b]
    told = {change.name for change in result.unrestored}
    return *result.unrestored, *{c.name: c for c in met if c.name not in told}.values()


def _with_stock(result: Replay, outcome: Outcome, request: Request) -> Replay:
    result = result._replace(problem=outcome.problem, fix=outcome.fix)
    if not outcome.command:  # It was never built.
        return result
    recorded = at_launch(result.attempt.setup)
    given = Redactor().variables(request.variables).items()
    asked = (Change("variable", name, recorded.get(name), value) for name, value in given)
    return result._replace(
        asked=(*outcome.asked, *asked),
        unrestored=outcome.unrestored,
        folder=request.into and os.path.realpath(request.into),
        command=outcome.command,
        gaps=(*result.gaps, *outcome.gaps),
    )
