"""From the runs that a schedule has chosen to a Comparison."""

import itertools
import shlex
import time
from collections.abc import Iterator, Sequence

from ....analysis.metrics.folds import has_mixed_folds, mean_of_folds
from ....analysis.metrics.restarts import with_folds_apart
from ....analysis.metrics.statistics import confidence_for
from ....analysis.results.compare import compare_results
from ....analysis.results.concurrent_programs import in_the_order_of
from ....analysis.results.crashes import normalize_error
from ....analysis.results.differences import metric_kind
from ....analysis.results.flops import incomparable_metrics
from ....analysis.results.points import are_equal
from ....config.suite import Criterion, Experiment
from ....config.suite_file import SHELL
from ....git import history
from ....model.change import Change, History
from ....model.gap import Gap
from ....model.named_tuple import NamedTuple
from ....model.paths import SUITE_FILE
from ....model.result import ComparisonRules, FinalModel, Noise, Result, Unjudged
from ....model.setup import REDACTED, Setup
from ....runs.metrics import plain_names, points_after_training
from ....runs.open import StoredRun
from ....runs.other_numbers import other_printed
from ....runs.repeats import kept_repeats
from ....runs.result import result_of
from ....store.store import Store
from ....text.plural import plural
from ....trials.sandbox.command import PORT
from ...diff.diff import diff
from ..schedule import Schedule, ScheduledTrial
from ..sides.side import Side
from ..trial_runs import TrialRun
from .metric import (
    SeedPair,
    criteria_for,
    distinct,
    has_no_chance,
    judge_metric,
    only_fits_models,
    summarize_run,
)
from .records import ROLES, Comparison, ExperimentResult, MetricVerdict, SeedRun
from .shared_files import problem_of_shared_files

_ROUNDED = "only printed numbers were compared, and rounding hides differences; log them"
_OF_EVALUATION = "the final model is the same, so look at how it is evaluated and logged"


def comparison_of(schedule: Schedule, gaps: list[Gap]) -> Comparison:
    experiments, confidence = experiment_results(schedule, gaps)
    reference, candidate = (trial.side for trial in schedule.pairs[0])
    gaps += (gap for trial in schedule.trials if trial.chosen for gap in trial.chosen.gaps)
    return Comparison(
        reference=reference.compared_ref,
        candidate=candidate.compared_ref,
        experiments=experiments,
        confidence=confidence,
        changes=_changes(_by_experiment(schedule)),
        histories=_histories(reference, candidate),
        gaps=tuple(dict.fromkeys(gaps)),
    )


def experiment_results(
    schedule: Schedule, gaps: list[Gap]
) -> tuple[tuple[ExperimentResult, ...], float]:
    """The verdicts on the seeds so far, and the confidence of each interval."""
    all_runs = [_read(pairs, gaps) for pairs in _by_experiment(schedule)]
    confidence = confidence_for(sum(len(one.criteria) for one in all_runs))
    results = tuple(_experiment_result(one, schedule, confidence, gaps) for one in all_runs)
    return results, confidence


def _by_experiment(schedule: Schedule) -> list[list[tuple[ScheduledTrial, ScheduledTrial]]]:
    groups = itertools.groupby(schedule.pairs, lambda pair: pair[0].experiment)
    return [list(pairs) for _, pairs in groups]


def _run_of(trial: ScheduledTrial) -> StoredRun | None:
    return trial.chosen and trial.chosen.stored


class _Runs(NamedTuple):
    """What the runs of one experiment gave, in as little as its verdicts need."""

    trials: list[tuple[ScheduledTrial, ScheduledTrial]]
    #: Of the seeds at which both sides count.
    stored: list[tuple[StoredRun, StoredRun]]
    pairs: list[SeedPair]
    criteria: list[Criterion]
    final_model: FinalModel | None
    unjudged: tuple[Unjudged, ...]
    #: Why the two sides' runs do not show what each one's own code does.
    problem: str | None


def _read(trials: list[tuple[ScheduledTrial, ScheduledTrial]], gaps: list[Gap]) -> _Runs:
    """A judged metric that a run only printed is looked for by its name."""
    experiment = trials[0][0].experiment
    stored = {
        old.seed: (a, b)
        for old, new in trials
        if (a := _run_of(old)) and (b := _run_of(new))
        if not any(trial.chosen and trial.chosen.problem for trial in (old, new))
    }
    scrape = [*plain_names(one.metric for one in experiment.criteria), *experiment.scrape]
    results: list[Result] = []
    for pair in stored.values():
        old, new = (result_of(one, scrape) for one in pair)
        results += old, in_the_order_of(old, new)
    runs = with_folds_apart(_with_mixed_folds_averaged(results))
    criteria = criteria_for(experiment.criteria, runs)
    pairs, final_models, unjudged = [], set(), dict[str, Unjudged]()
    for seed, old, new in zip(stored, runs[::2], runs[1::2], strict=True):
        judgement = compare_results(old, new, ComparisonRules(rtol=0))
        gaps += (*old.gaps, *new.gaps)
        ends = [points_after_training(one, scrape) for one in stored[seed]]
        digests = summarize_run(old, criteria, ends[0]), summarize_run(new, criteria, ends[1])
        is_all_varied = experiment.vary_seeds and all(map(only_fits_models, (old, new)))
        pairs.append(SeedPair(seed, *digests, judgement.weights_differ, is_all_varied))
        final_models.add(judgement.final_model)
        others = *_not_in_suite(old, new, criteria), *other_printed(stored[seed], (old, new))
        unjudged = {one.metric: one for one in others} | unjudged
    final_model: FinalModel | None = "different" if "different" in final_models else None
    if final_models == {"identical"}:
        final_model = "identical"
    counted = [*stored.values()]
    return _Runs(
        trials=trials,
        stored=counted,
        pairs=pairs,
        criteria=criteria,
        final_model=final_model,
        unjudged=(*unjudged.values(),),
        problem=problem_of_shared_files(counted, (trials[0][0].side, trials[0][1].side)),
    )


def _with_mixed_folds_averaged(runs: list[Result]) -> list[Result]:
    """Alike in all runs, since in one of them the folds may have come in turn by chance."""
    mixed = {name for run in runs for name, one in run.metrics.items() if has_mixed_folds(one)}

    def averaged(run: Result) -> Result:
        means = {name: mean_of_folds(one) for name, one in run.metrics.items() if name in mixed}
        return run._replace(metrics={**run.metrics, **means})

    return list(map(averaged, runs))


def _not_in_suite(old: Result, new: Result, criteria: list[Criterion]) -> Iterator[Unjudged]:
    judged = {criterion.metric.lower() for criterion in criteria}
    for name in {**old.metrics, **new.metrics}:
        a, b = old.metrics.get(name), new.metrics.get(name)
        if name.lower() not in judged and not (a and b and are_equal(a, b)):
            last = (series.values[-1] if series else None for series in (a, b))
            is_measured = metric_kind(name, (old, new), ComparisonRules()) == "measurement"
            yield Unjudged(name, "measurement" if is_measured else "not-in-suite", *last)


def _experiment_result(
    runs: _Runs, schedule: Schedule, confidence: float, gaps: list[Gap]
) -> ExperimentResult:
    experiment = runs.trials[0][0].experiment
    samples = tuple(_sample(trial, schedule) for pair in runs.trials for trial in pair)
    look = schedule.look(experiment.name)
    results = [
        judge_metric(experiment.name, c, runs.pairs, confidence, look) for c in runs.criteria
    ]
    results = [_with_run_problems(result, samples, runs) for result in results]
    gaps += _uncertainties(experiment, runs, results)
    redactor = runs.trials[0][0].side.code.project.redactor
    words = redactor.command(experiment.command)
    command = words[-1] if words[:-1] == SHELL else shlex.join(words)
    return ExperimentResult(
        name=experiment.name,
        command=command.replace("'{seed}'", "{seed}"),
        results=tuple(results),
        samples=samples,
        final_model=runs.final_model,
        noise=next(filter(None, map(_noise_between, runs.stored)), None),
        unjudged=runs.unjudged,
        seeds_skipped=() if schedule.side_failures else experiment.seeds[look.seeds :],
    )


def _noise_between(runs: tuple[StoredRun, StoredRun]) -> Noise | None:
    """Only `replay`, `bisect` and `check` leave repeats of a Trial."""
    if not any(any(kept_repeats(one, [Store.of_run(one.folder)])) for one in runs):
        return None
    return diff(runs[0].folder, runs[1].folder).judgement.noise


def _sample(trial: ScheduledTrial, schedule: Schedule) -> SeedRun:
    made = trial.chosen or schedule.side_failures.get(trial.side) or TrialRun()
    is_cached = any(made is other for other in trial.cached)
    return SeedRun(
        role=trial.side.role,
        seed=trial.seed,
        folder=made.stored and made.stored.folder,
        started=made.stored and made.stored.run.last.started,
        hardware=made.hardware and str(made.hardware),
        is_cached=is_cached,
        problem=made.problem,
        log=made.log,
        has_failed=made.has_failed,
        miss=trial.miss if trial.chosen and not is_cached else None,
    )


def _with_run_problems(
    result: MetricVerdict, samples: Sequence[SeedRun], runs: _Runs
) -> MetricVerdict:
    """What the numbers do not show: runs that are missing, and measurements that do not compare."""
    failures = {
        role: {
            (s.seed, normalize_error(str(s.problem))): s
            for s in samples
            if s.role == role and s.has_failed
        }
        for role in ROLES
    }
    old, new = failures["reference"], failures["candidate"]
    if failed := [sample for failure, sample in new.items() if failure not in old]:
        note = f"the candidate failed with {_seeds_of(failed)}"
        # The means of the seeds that survived would only reassure.
        return MetricVerdict(result.experiment, result.criterion, "failed", note=note)
    if lost := [sample for sample in samples if sample.problem]:
        how = "failed" if lost[0].has_failed else "has no run that counts"
        alike = [s for s in lost if (s.role, s.has_failed) == (lost[0].role, lost[0].has_failed)]
        note = f"the {lost[0].role} {how} with {_seeds_of(alike)}"
        note = "both sides fail in the same way, so the candidate is not to blame" if new else note
        verdict = result.verdict if result.verdict in ("failed", "worse") else "inconclusive"
        return result._replace(verdict=verdict, seeds_needed=None, note=note)
    if runs.problem:
        return result._replace(verdict="inconclusive", seeds_needed=None, note=runs.problem)
    name = result.criterion.metric
    if result.reference is None:
        return result
    if not runs.pairs[0].reference.readings[name].is_measurement:
        if result.verdict in ("better", "worse") and runs.final_model == "identical":
            return result._replace(note="; ".join(filter(None, (_OF_EVALUATION, result.note))))
        return result
    flops = [stored.run.last.setup.flops for stored in runs.stored[0]]
    if why := incomparable_metrics(*flops).get(name):
        return result._replace(verdict="inconclusive", seeds_needed=None, note=why)
    times = [sample.started or 0 for sample in samples if sample.is_cached]
    if times and result.verdict != "identical":
        whose = (
            "reference"
            if any(s.is_cached and s.role == "reference" for s in samples)
            else "candidate"
        )
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(min(times)))
        note = f"the {whose} was measured at another time, {when}; --fresh measures both now"
        return result._replace(note=note)
    return result


def _seeds_of(samples: Sequence[SeedRun]) -> str:
    seeds = ", ".join(str(sample.seed) for sample in samples)
    return f"{plural(len(samples), 'seed')} {seeds}"


def _uncertainties(
    experiment: Experiment, runs: _Runs, results: list[MetricVerdict]
) -> Iterator[Gap]:
    pairs = runs.pairs
    name, identical = experiment.name, [r for r in results if r.verdict == "identical"]
    if (count := len(distinct(pairs))) < len(pairs) and not has_no_chance(pairs):
        advice = "pass {seed} to the script, and have it seed everything"
        if not experiment.vary_seeds:
            advice += ", or put `vary_seeds = true` in the suite"
        why = f"its {len(pairs)} seeds gave equal runs, which count as {count}; {advice}"
        yield Gap("random-state", name, why)
    if any(old.folder == new.folder for old, new in runs.stored):
        why = "the sides have the same content and packages, so one run stands for both"
        yield Gap("random-state", "chance", f"{why}; --fresh runs each")
    printed = [result.criterion.metric for result in identical if result.evidence == "printed"]
    if printed and runs.final_model != "identical":
        yield Gap("precision", f"{', '.join(printed)} in {name}", _ROUNDED)


def _changes(
    by_experiment: list[list[tuple[ScheduledTrial, ScheduledTrial]]],
) -> tuple[Change, ...]:
    """From one pair of each experiment. What is a suspect in any is a suspect."""
    found: dict[tuple[str, str], Change] = {}
    for pairs in by_experiment:
        runs = ((a, b) for old, new in pairs if (a := _run_of(old)) and (b := _run_of(new)))
        has_port = PORT in repr(pairs[0][0].experiment)
        for a, b in itertools.islice(runs, 1):
            for change in diff(a.folder, b.folder, patches=True).changes:
                is_news = change.suspect or (change.kind, change.name) not in found
                if is_news and not _is_incidental(change, has_port=has_port):
                    # A run may have been made of a working tree that has since been committed.
                    detail = change.detail and change.detail.replace("uncommitted edit", "edited")
                    found[change.kind, change.name] = change._replace(detail=detail, edits={})
    return tuple(sorted(found.values(), key=lambda change: not change.suspect))


def _is_incidental(change: Change, *, has_port: bool) -> bool:
    """What any two Trials differ in, and the suite file, of which one applies to both."""
    if change.kind == "file":
        return change.name.partition("/")[2] == SUITE_FILE
    is_port = has_port and change.kind != "package" and str(change.a).isdigit()
    is_own = not change.suspect or REDACTED in f"{change.a}{change.b}"  # A fork lacks secrets.
    return is_port or change.kind == "seed" or (change.kind == "variable" and is_own)


def _histories(reference: Side, candidate: Side) -> tuple[History, ...]:
    """Between the sides' own commits; a cached run may be of another with the same content."""

    a, b = (
        Setup(sources=(side.code.source._replace(path=side.code.checkout),))
        for side in (reference, candidate)
    )
    return tuple(move for move, _ in history.find_histories(a, b, candidate.code.project.redactor))
