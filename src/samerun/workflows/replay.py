"""One Trial of a recorded Setup, judged against its Result."""

import os
from collections.abc import Iterator, Mapping
from typing import Literal

from ..analysis.blind_spots import blind_spots, earlier_job_gaps
from ..analysis.changes import find_changes
from ..analysis.changes.pair import SetupPair
from ..analysis.changes.rebuilt import changes_while_running, could_follow_from_a_failure
from ..analysis.relaunch import runnable_setup
from ..analysis.results.noise.judge import DEFAULT_REPEATS, NoiseTest
from ..analysis.variable_names import at_launch
from ..environments.active import active_python
from ..environments.pinning import requirement_name
from ..model.cells import why_inexact
from ..model.change import Change
from ..model.errors import SamerunError
from ..model.gap import Gap, of_kind
from ..model.named_tuple import NamedTuple
from ..model.paths import absolute, is_within, relative
from ..model.progress import Progress
from ..model.result import ComparisonRules, Judgement, Noise, Verdict
from ..model.run import Attempt, Ending
from ..model.setup import Setup
from ..probes.project import find_store, project_root
from ..redaction.redactor import Redactor
from ..runs.cache_inputs import files_behind_inputs
from ..runs.current_inputs import is_copy_of
from ..runs.open import StoredRun, read_run
from ..runs.repeats import Repeat, keep_repeats
from ..runs.result import used_code_of
from ..runs.timings import TimingClassifier
from ..store.store import Store
from ..trials.diagnosis import connection_gaps, last_lines, likely_fix, refusals
from ..trials.monitor import TrialMonitor
from ..trials.resources import resources_of, with_gpus_of
from ..trials.sandbox.command import with_secrets
from ..trials.trial import Trial, TrialResult, TrialRunner
from ..trials.validity import find_problem
from .noise import RepeatTrials, could_act_later, is_worth_measuring

ReplayVerdict = Verdict | Literal["failed"]

_LAUNCHER_FIX = "record it under torchrun, or on one host with samerun outside the launcher"
_NO_METRIC_FIX = "log one, or name a printed number with --scrape NAME"
_DAMAGED_FIX = "restore the run's folder from a backup; --into DIR --no-run builds what is left"
_CELLS_FIX = "restart the kernel and run the cells again, with any secret in a variable"
_ALONE = "run alone, the trial gives another result; it may depend on the study's other trials"
_ALONE_FIX = "have the objective set its own seeds, and build its own model and generators"


class ReplayOptions(NamedTuple):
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
    #: How many repeats measure the noise.
    repeat: int | None = None
    rules: ComparisonRules = ComparisonRules()
    scrape: tuple[str, ...] = ()
    into: str | None = None
    runs: bool = True
    current_env: bool = False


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


def plan_replay(parent: StoredRun, options: ReplayOptions) -> Trial:
    """Raises for a mistake in the options. Nothing is run or written."""
    replayed, into = parent.run.attempt(options.attempt), options.into
    setup = replayed.setup
    if options.current_env and options.requirements:
        raise SamerunError("--with needs an environment of its own; leave out --current-env")
    if not options.runs and not into:
        raise SamerunError("--no-run needs --into DIR, a folder to leave for you")
    if into and os.path.lexists(into) and (not os.path.isdir(into) or os.listdir(into)):
        raise SamerunError(f"--into {into}: give a folder that is new or empty")
    for requirement in options.requirements:
        requirement_name(requirement)
    with_secrets(setup.command, options.secrets)
    rules = (rule for attempt in parent.run.attempts for rule in attempt.setup.scrape)
    return Trial(
        setup._replace(scrape=tuple(dict.fromkeys((*rules, *options.scrape)))),
        objects=(parent.objects.path,),
        store=find_store().path,
        parent=parent.run.info.id,
        name=f"replay {parent.run.label}",
        requirements=options.requirements,
        variables=options.variables,
        secrets=options.secrets,
        inputs=dict(input_given(text, setup) for text in options.inputs),
        unread_files_before=_time_of_unread_files(setup),
        files_behind_inputs=files_behind_inputs(parent, replayed),
        project_now=project_root(os.getcwd()),
        python=active_python() if options.current_env else None,
        writable=tuple(map(_writable_path, options.writable)),
        allow_network=options.allow_network,
        is_local=not options.runs,
        into=into and os.path.realpath(into),
        runs=options.runs,
    )


def _time_of_unread_files(setup: Setup) -> float | None:
    """A Trial saw only those that it was given. Before `samerun.start`, a script may write some."""
    if setup.sandbox_variables:
        return setup.unread_files_before
    return None if setup.start_number else setup.time


def replay(
    parent: StoredRun, trial: Trial, options: ReplayOptions, runner: TrialRunner, progress: Progress
) -> Replay:
    """Runs the Trial that `plan_replay` gave, and judges it."""
    recorded, scrape = parent.run.attempt(options.attempt), trial.setup.scrape
    timings = TimingClassifier(options.rules, scrape)

    def monitor_for(steps: int | None) -> TrialMonitor:
        return TrialMonitor(
            parent, recorded, steps or options.steps, options.rules, timings, scrape
        )

    monitor = monitor_for(None)
    gaps = (*monitor.recorded.gaps, *_gaps_of(parent, recorded))
    answer = Replay(parent, recorded, gaps=tuple(dict.fromkeys(gaps)))
    if options.runs and of_kind(gaps, "damaged"):
        problem = "the run's record is damaged, so there is nothing to judge a replay by"
        return answer._replace(problem=problem, fix=_DAMAGED_FIX)
    if options.runs and monitor.lacks_stop_point:
        problem = "the run has no metric, so there is nothing to compare, and no step to stop at"
        return answer._replace(problem=problem, fix=_NO_METRIC_FIX)
    try:
        trial = trial._replace(setup=runnable_setup(recorded)._replace(scrape=scrape))
    except SamerunError as error:
        return answer._replace(problem=str(error), fix=_LAUNCHER_FIX if recorded.ranks else None)
    trial = trial._replace(last_step=monitor.last_step)
    if runner.executor == "local":
        resources = with_gpus_of(trial.resources, recorded)
        resources = resources if options.runs else resources._replace(gpus=0, gpu_numbers=())
        trial = trial._replace(keeps_cancelled_run=True, resources=resources)
    elif options.runs:
        trial = trial._replace(resources=resources_of(recorded))
    result = runner.run(trial, lambda folder: monitor.should_stop(folder, progress))
    answer = _with_build(answer, trial, result)
    if not result.folder:
        return answer
    stored = read_run(result.folder)
    answer = _with_verdict(answer, trial.setup, result, stored, monitor)
    if answer.verdict in ("close", "diverged") and is_worth_measuring(answer.judgement):
        repeater = RepeatTrials(_repeats_of(trial, answer), recorded, monitor_for, runner, progress)
        answer = _with_noise(answer, stored, options, monitor, repeater)
    if answer.verdict == "identical":
        has_same_setup = not answer.asked and not could_act_later(answer.unrestored)
        if has_same_setup and recorded == parent.run.last:
            both = Repeat(parent), Repeat(stored, monitor.stop_step)
            keep_repeats(Store.of_run(stored.folder), both)
        return answer
    gaps = (*answer.gaps, *earlier_job_gaps(trial.setup))
    if answer.is_unexplained:
        gaps = tuple(dict.fromkeys((*gaps, *blind_spots(trial.setup, stored.run.last.setup))))
        if answer.verdict == "diverged" and earlier_job_gaps(trial.setup):
            answer = answer._replace(verdict="unverified", problem=_ALONE, fix=_ALONE_FIX)
    elif gaps == answer.gaps:
        return answer
    return answer._replace(gaps=tuple(sorted(gaps, key=lambda gap: not gap.could_hide_a_change)))


def _repeats_of(trial: Trial, answer: Replay) -> dict[int, Trial]:
    """The replay's own Trial and, if only what was asked for sets it apart, that of the record."""
    again = trial._replace(
        name=f"repeat {answer.parent.run.label}",
        parent=answer.run_id,
        into=None,
        keeps_cancelled_run=False,
    )
    if answer.asked and not could_act_later(answer.unrestored):
        return {1: again, 0: again._replace(requirements=(), variables={})}
    return {1: again}


def _with_noise(
    answer: Replay,
    stored: StoredRun,
    options: ReplayOptions,
    monitor: TrialMonitor,
    repeater: RepeatTrials,
) -> Replay:
    """Repeats would write over what `--allow-write` let the replay write, so they are asked for."""
    repeats = options.repeat
    if repeats is None:
        repeats = 0 if options.writable else DEFAULT_REPEATS
    has_suspects = bool(answer.asked) or could_act_later(answer.unrestored)
    test = NoiseTest(
        *monitor.results(stored),
        options.rules,
        has_suspects=has_suspects,
        repeatable_sides=tuple(repeater.trials) if repeats else (),
        repeats=repeats,
    )
    if not (test.could_be_noise or (options.repeat and test.is_comparable)):
        return answer
    noise = test.settle(repeater)
    if noise.finding == "within" and test.is_unlike_its_repeats(0, repeater):
        noise = Noise("beyond", noise.repeats, noise.through_step, noise.last_step)
    of_record, of_replay = repeater.repeats
    of_replay.append(Repeat(stored, monitor.stop_step))
    if noise.finding == "within" and answer.attempt == answer.parent.run.last:
        (of_record if has_suspects else of_replay).append(Repeat(answer.parent))
    for group in (of_record, of_replay):
        keep_repeats(Store.of_run(stored.folder), group)
    judgement = answer.judgement.with_noise(noise)
    failures = (Gap("trial", "a repeat to measure the noise", why) for why in repeater.problems)
    gaps = tuple(dict.fromkeys((*failures, *answer.gaps)))
    return answer._replace(verdict=judgement.verdict, judgement=judgement, gaps=gaps)


def _with_verdict(
    answer: Replay, setup: Setup, result: TrialResult, stored: StoredRun, monitor: TrialMonitor
) -> Replay:
    """A Trial that counts gets the verdict of `compare_results`, by way of the monitor.

    One that does not count is `failed` if its command failed, and otherwise `unverified`.
    """
    recorded = answer.attempt
    tried, (judgement, was_stopped) = stored.run.last, monitor.judge(stored)
    problem = find_problem(
        result, stored, setup=setup, recorded=[recorded], was_stopped=was_stopped
    )
    code = (used_code_of(answer.parent, recorded),)
    pair = SetupPair(setup, tried.setup, (recorded, tried), judgement, code)
    gaps = (
        *judgement.gaps,
        *_refused(tried, result.tail),
        *of_kind(tried.gaps, "trial"),
        *answer.gaps,
    )
    answer = answer._replace(
        run_id=stored.run.info.id,
        ending=tried.ending,
        was_stopped=was_stopped,
        unrestored=_unrestored(answer, pair),
        gaps=tuple(dict.fromkeys(gaps)),
    )
    if problem and problem.kind in ("left-sandbox", "timeout", "damaged"):
        return answer._replace(verdict="unverified", problem=problem.what, fix=problem.fix)
    if problem:
        fix = likely_fix(recorded, tried, result.tail, answer.unrestored, os.path.exists)
        answer = answer._replace(log=last_lines(result.tail), fix=problem.fix or fix)
        if problem.kind == "failed":
            return answer._replace(verdict="failed", judgement=judgement)
        return answer._replace(verdict="unverified", problem=problem.what)
    if not monitor.has_evidence:
        why = "it ran, but the run has no metric to compare"
        return answer._replace(verdict="unverified", problem=why, fix=_NO_METRIC_FIX)
    if judgement.verdict in ("close", "diverged") and (doubt := why_inexact(setup.cells)):
        return answer._replace(
            verdict="unverified", problem=f"it differs, but {doubt}", fix=_CELLS_FIX
        )
    return answer._replace(
        verdict=judgement.verdict, judgement=judgement, problem=judgement.problem
    )


def _with_build(answer: Replay, trial: Trial, result: TrialResult) -> Replay:
    """Adds how the Trial was built, or why it was not."""
    answer = answer._replace(problem=result.problem, fix=result.fix)
    if not result.command:
        return answer
    recorded, given = at_launch(answer.attempt.setup), Redactor().variables(trial.variables)
    asked = (Change("variable", name, recorded.get(name), value) for name, value in given.items())
    return answer._replace(
        asked=(*result.asked, *asked),
        unrestored=result.unrestored,
        folder=trial.into,
        command=result.command,
        gaps=(*answer.gaps, *result.gaps),
    )


def _unrestored(answer: Replay, pair: SetupPair) -> tuple[Change, ...]:
    """What the build could not restore, and the suspects that `diff` finds in the two records.

    Where the results are identical, a time or a port that the command works out anew is no news.
    """
    found = list(changes_while_running(pair))
    if pair.judgement.verdict != "identical":
        found += (change for change in find_changes(pair) if change.suspect)
    if pair.attempts and pair.attempts[1].ending.status == "failed":
        found = [change for change in found if not could_follow_from_a_failure(change)]
    if pair.a.cells and pair.a.start_number:  # The record lacks what was read before the run.
        found = [change for change in found if change.kind != "input" or change.a]
    if answer.asked:  # Then what the command works out for itself may well follow from that.
        found = [change for change in found if change.kind == "input" and change.a and change.b]
    known = {change.name for change in answer.unrestored}
    return *answer.unrestored, *{c.name: c for c in found if c.name not in known}.values()


def _refused(tried: Attempt, tail: str) -> Iterator[Gap]:
    for path in refusals(tried, tail):
        yield Gap("trial", f"writing to {path}", "refused; --allow-write lets it")
    yield from connection_gaps(tried)


def _gaps_of(parent: StoredRun, attempt: Attempt) -> Iterator[Gap]:
    if len(parent.run.attempts) > 1:
        why = f"only attempt {attempt.number} is replayed; --attempt chooses another"
        yield Gap("trial", "the other attempts", why)
    for item in attempt.setup.inputs:
        if item.sampled and not item.version:
            yield Gap("input", f"input {item.path}", "it is large, so only samples were checked")
    yield from attempt.gaps


def _writable_path(given: str) -> str:
    """The kernel can only allow what exists, so a new file takes its folder with it."""
    for path in (os.path.abspath(given), os.path.dirname(os.path.abspath(given))):
        if os.path.exists(path):
            return path
    raise SamerunError(f"--allow-write {given}: neither it nor its folder exists")


def input_given(text: str, setup: Setup) -> tuple[str, str]:
    """For an `--input`, the absolute path that the run knew, and where the data lies now.

    A relative path is one within the project, as `show` lists inputs. A copy under another name
    is known by its content.
    """
    name, equals, place = (text, "", "") if os.path.exists(text) else text.partition("=")
    place, here = os.path.abspath(place if equals else name), project_root(os.getcwd())
    if not name or not os.path.exists(place):
        raise SamerunError(f"--input {text}: there is no file or folder {place}")
    project = setup.project
    is_known = project is not None and is_within(place, project.path)
    path = setup.absolute(name if equals else place if is_known else relative(place, here))
    if any(is_within(source.path, path) for source in setup.sources):
        raise SamerunError(f"--input {text}: that holds the run's code; name the data within it")
    recorded = {setup.absolute(item.path): item for item in setup.inputs}
    if not equals and path not in recorded:
        copied = (known for known, i in recorded.items() if not i.kept and is_copy_of(i, place))
        path = next(copied, path)
    return absolute(path, "/"), place
