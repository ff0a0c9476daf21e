"""Runs the first steps of a command several times, with all that it leaves to chance drawn anew."""

import os
import random
from collections.abc import Sequence
from typing import Literal

from ...analysis.chance.draws import ChanceSource, drawn_anew
from ...analysis.results.step_limit import FIRST_STEPS, count_steps
from ...analysis.results.weights import last_step
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.progress import Progress
from ...model.result import Judgement, Noise
from ...model.run import Ending
from ...model.setup import Setup
from ...runs.open import StoredRun, read_run
from ...runs.result import result_of
from ...runs.timings import TimingClassifier
from ...trials.diagnosis import connection_gaps, last_lines, refused_connection
from ...trials.monitor import TrialMonitor
from ...trials.trial import Trial, TrialResult, TrialRunner
from ...trials.validity import TrialProblem, find_problem
from ..noise import run_until
from ..search.space import SearchOptions, SearchSpace
from .command import trial_of_command
from .sources import SourceSearch

DEFAULT_RUNS = 4
_RECORD_FIRST = "record it with `samerun run`, and then check that run"
_NO_METRIC = "it has no metric, weights or output to compare"
_NO_METRIC_FIX = "log a metric, or name a printed number with --scrape NAME"


class CheckPlan(NamedTuple):
    #: That of the first run, and the record that it repeats, if any.
    trial: Trial
    recorded: StoredRun | None
    options: SearchOptions
    runs: int


class Check(NamedTuple):
    verdict: Literal["repeatable", "not-repeatable", "unverified"] = "unverified"
    #: The ids of the runs in which all was drawn anew. If two differ, they are the first and last.
    runs: tuple[str, ...] = ()
    #: How many steps of each were compared, and whether the command goes on past them.
    steps: int | None = None
    is_partial: bool = False
    judgement: Judgement = Judgement("unverified")
    endings: tuple[Ending, ...] = ()
    sources: tuple[ChanceSource, ...] = ()
    #: Between runs in which all draws were restored.
    noise: Noise | None = None
    trials: int = 0
    problem: str | None = None
    fix: str | None = None
    log: str | None = None
    gaps: tuple[Gap, ...] = ()


def plan_check(
    subject: StoredRun | Sequence[str], options: SearchOptions, runs: int, progress: Progress
) -> CheckPlan:
    """`subject` is a run or a command. Raises for a mistake in the request. Nothing is run."""
    if isinstance(subject, StoredRun):
        space = SearchSpace(subject, subject, options)
        return CheckPlan(
            space.trial({})._replace(resources=space.resources), subject, options, runs
        )
    trial = trial_of_command(subject, options.scrape, progress)._replace(
        writable=tuple(map(os.path.abspath, options.writable)), allow_network=options.allow_network
    )
    return CheckPlan(trial, None, options._replace(secrets=trial.secrets, current_env=True), runs)


def check(plan: CheckPlan, runner: TrialRunner, progress: Progress) -> Check:
    chance = random.Random()
    first, answer = _run_first(plan, drawn_anew(plan.trial.setup, 0, chance), runner, progress)
    if first is None:
        return answer
    options = plan.options._replace(steps=answer.steps if answer.is_partial else None)
    space = _space(plan, first, first, options)
    timings = TimingClassifier(space.rules, space.scrape)
    monitor = TrialMonitor(first, first.run.last, options.steps, space.rules, timings, space.scrape)
    if not monitor.has_evidence:
        return answer._replace(problem=_NO_METRIC, fix=_NO_METRIC_FIX)
    again = space.trial({})._replace(name="check", resources=space.resources)
    while (done := len(answer.runs)) < plan.runs:
        numbers = range(done, min(done + runner.width, plan.runs))
        progress.say(f"Run {' and '.join(str(n + 1) for n in numbers)} of {plan.runs}")
        trials = [again._replace(setup=drawn_anew(again.setup, n, chance)) for n in numbers]
        for index, ran in run_until(monitor, trials, first.run.last, runner, progress):
            answer = answer._replace(trials=answer.trials + 1)
            if isinstance(ran, TrialProblem):
                problem = f"run {numbers[index] + 1} does not count: {ran.error or ran.what}"
                return answer._replace(problem=problem, fix=ran.fix)
            judgement = monitor.judge(ran)[0]
            answer = answer._replace(
                runs=(*answer.runs, ran.run.info.id),
                judgement=judgement,
                endings=(first.run.last.ending, ran.run.last.ending),
                gaps=tuple(dict.fromkeys((*judgement.gaps, *answer.gaps))),
            )
            if judgement.differs or judgement.different_outputs:
                pair = _space(plan, first, ran, options)
                search = SourceSearch(pair, trials[index].setup.listings, runner, progress)
                return _with_sources(answer, search)
            if judgement.verdict != "identical":
                return answer._replace(problem=judgement.problem)
    return answer._replace(verdict="repeatable")


def _space(plan: CheckPlan, a: StoredRun, b: StoredRun, options: SearchOptions) -> SearchSpace:
    """Its Trials find the same files as the first run did."""
    space, first = SearchSpace(a, b, options), plan.trial
    space.template = space.template._replace(
        python=first.python,
        sees_whole_project=first.sees_whole_project,
        files_behind_inputs=first.files_behind_inputs,
    )
    return space


def _with_sources(answer: Check, search: SourceSearch) -> Check:
    """Outputs that differ for no proven reason may only hold a time stamp."""
    found = search.run()
    answer = answer._replace(trials=answer.trials + found.trials, gaps=(*found.gaps, *answer.gaps))
    is_proved = any(source.kind != "unknown" for source in found.sources)
    if not (answer.judgement.differs or is_proved):
        return answer._replace(problem=answer.judgement.problem)
    return answer._replace(verdict="not-repeatable", sources=found.sources, noise=found.noise)


def _run_first(
    plan: CheckPlan, setup: Setup, runner: TrialRunner, progress: Progress
) -> tuple[StoredRun | None, Check]:
    """There is no record yet to say where to stop it, so its own says."""
    given, was_stopped = plan.options.steps, False

    def should_stop(folder: str) -> bool:
        nonlocal was_stopped
        was_stopped = _logged_limit(read_run(folder, with_files=False), given) is not None
        return was_stopped

    progress.say(f"Run 1 of {plan.runs}")
    trial = plan.trial._replace(setup=setup, name="check", last_step=given or FIRST_STEPS)
    result = runner.run(trial, should_stop)
    stored = read_run(result.folder) if result.folder else None
    recorded = [plan.recorded.run.last] if plan.recorded else []
    problem = find_problem(result, stored, setup=setup, recorded=recorded, was_stopped=was_stopped)
    if problem or stored is None:
        return None, _failure(plan, problem or TrialProblem("not-run", ""), result, stored)
    attempt, outcome = stored.run.last, result_of(stored)
    limit = attempt.stopped_after_step
    if limit is None and (given or attempt.ending.status != "finished"):
        limit = _logged_limit(stored, given)
    whole = last_step(outcome.weights[0]) or (
        count_steps(outcome.metrics) if outcome.metrics else None
    )
    return stored, Check(
        runs=(stored.run.info.id,),
        steps=limit or whole,
        is_partial=limit is not None,
        trials=1,
        gaps=(*result.gaps, *connection_gaps(attempt), *attempt.gaps),
    )


def _logged_limit(stored: StoredRun, given: int | None) -> int | None:
    """The step to stop at, once a run with no optimizer has passed it."""
    result = result_of(stored)
    if any(result.weights.values()) or not result.metrics:
        return None
    if given:
        return given if count_steps(result.metrics) > given else None
    first_points = {name: curve.first(FIRST_STEPS) for name, curve in result.metrics.items()}
    return (
        count_steps(first_points) if max(map(len, result.metrics.values())) > FIRST_STEPS else None
    )


def _failure(
    plan: CheckPlan, problem: TrialProblem, result: TrialResult, stored: StoredRun | None
) -> Check:
    fix = problem.fix
    if stored and refused_connection(stored.run.last, result.tail):
        fix = "--allow-network lets trials reach the network"
    elif stored and (stored.run.last.blocked_writes or stored.run.last.left_sandbox):
        fix = fix if plan.recorded else _RECORD_FIRST
    return Check(
        runs=(stored.run.info.id,) if stored else (),
        trials=1,
        problem=f"the command did not get through its first steps: {problem.what}",
        fix=fix,
        log=last_lines(result.tail) or None,
    )
