"""From the runs that a schedule has chosen to a Comparison."""

import itertools
import shlex
import time
from collections.abc import Iterator, Sequence

from ...analysis.flops import incomparable
from ...analysis.metric_names import is_measurement
from ...analysis.statistics import confidence_for
from ...analysis.suite import OWN_FILE, SHELL
from ...analysis.verdicts import Digest, Pair, digest_of, distinct, judge_metric
from ...analysis.weights import compare_weights
from ...model.change import Change, History
from ...model.comparison import Comparison, Finding, Result, Sample
from ...model.gap import Gap
from ...model.run import FINISHED, Attempt
from ...model.setup import REDACTED, Setup
from ...model.suite import Experiment
from ...trials.invocation import PORT
from .. import history
from ..diff import diff
from ..metrics import plain_names, series_of
from ..runs import Stored
from ..weights import weights_of
from .contender import Contender
from .outcomes import Made
from .schedule import Schedule, Slot

_ROUNDED = "only printed numbers were compared, and rounding hides differences; log them"


def comparison_of(schedule: Schedule, gaps: list[Gap]) -> Comparison:
    by_experiment = [
        list(pairs) for _, pairs in itertools.groupby(schedule.pairs, lambda p: p[0].experiment)
    ]
    confidence = confidence_for(sum(len(p[0][0].experiment.criteria) for p in by_experiment))
    findings = tuple(_finding(pairs, schedule, confidence, gaps) for pairs in by_experiment)
    reference, candidate = (slot.contender for slot in schedule.pairs[0])
    gaps += (gap for slot in schedule.slots if slot.chosen for gap in slot.chosen.gaps)
    return Comparison(
        reference.side,
        candidate.side,
        findings,
        confidence,
        _changes(by_experiment),
        _histories(reference, candidate),
        tuple(dict.fromkeys(gaps)),
    )


def _run_of(slot: Slot) -> Stored | None:
    return slot.chosen and slot.chosen.stored


def _finding(
    slots: list[tuple[Slot, Slot]], schedule: Schedule, confidence: float, gaps: list[Gap]
) -> Finding:
    experiment = slots[0][0].experiment
    samples = tuple(_sample(slot, schedule) for pair in slots for slot in pair)
    runs = {
        old.seed: (a, b)
        for old, new in slots
        if (a := _run_of(old)) and (b := _run_of(new))
        if not any(slot.chosen and slot.chosen.problem for slot in (old, new))
    }
    pairs = [
        Pair(seed, _digest(a, experiment, gaps), _digest(b, experiment, gaps))
        for seed, (a, b) in runs.items()
    ]
    results = [judge_metric(experiment.name, c, pairs, confidence) for c in experiment.criteria]
    results = [_with_circumstances(result, samples, list(runs.values())) for result in results]
    gaps += _doubts(experiment, pairs, results, list(runs.values()))
    redactor = slots[0][0].contender.code.project.redactor
    words = redactor.command(experiment.command)
    command = words[-1] if words[:-1] == SHELL else shlex.join(words)
    return Finding(experiment.name, command.replace("'{seed}'", "{seed}"), tuple(results), samples)


def _sample(slot: Slot, schedule: Schedule) -> Sample:
    made = slot.chosen or schedule.setbacks.get(slot.contender) or Made()
    is_cached = any(made is other for other in slot.cached)
    return Sample(
        slot.contender.role,
        slot.seed,
        made.stored and made.stored.folder,
        made.stored and made.stored.run.last.started,
        made.hardware and str(made.hardware),
        is_cached,
        made.problem,
        made.log,
        made.has_failed,
        slot.miss if slot.chosen and not is_cached else None,
    )


def _digest(stored: Stored, experiment: Experiment, gaps: list[Gap]) -> Digest:
    """A judged metric that a run only printed is looked for by its name."""
    names = plain_names([criterion.metric for criterion in experiment.criteria])
    return digest_of(series_of(stored, gaps, [*names, *experiment.scrape]), experiment.criteria)


def _with_circumstances(
    result: Result, samples: Sequence[Sample], runs: Sequence[tuple[Stored, Stored]]
) -> Result:
    """What the numbers do not show: runs that are missing, and measurements that do not compare."""
    failed = [s for s in samples if s.role == "candidate" and s.has_failed]
    if failed:
        seeds = ", ".join(str(sample.seed) for sample in failed)
        note = f"the candidate failed with seed{'s' * (len(failed) > 1)} {seeds}"
        # The means of the seeds that survived would only reassure.
        return Result(result.experiment, result.criterion, "failed", note=note)
    if lost := [sample for sample in samples if sample.problem]:
        how = "failed" if lost[0].has_failed else "has no run that counts"
        note = f"the {lost[0].role} {how} with seed {lost[0].seed}"
        verdict = result.verdict if result.verdict in ("failed", "worse") else "inconclusive"
        return result._replace(verdict=verdict, seeds_needed=None, note=note)
    name = result.criterion.metric
    if not is_measurement(name) or result.reference is None:
        return result
    for gap in incomparable(*(stored.run.last.setup.flops for stored in runs[0])):
        if any(word.lower().removesuffix("/s") in name.lower() for word in gap.what.split(" and ")):
            return result._replace(verdict="inconclusive", seeds_needed=None, note=gap.why)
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


def _doubts(
    experiment: Experiment,
    pairs: list[Pair],
    results: list[Result],
    runs: list[tuple[Stored, Stored]],
) -> Iterator[Gap]:
    name, identical = experiment.name, [r for r in results if r.verdict == "identical"]
    if (count := len(distinct(pairs))) < len(pairs):
        advice = "pass {seed} to the script, and have it seed everything"
        why = f"its {len(pairs)} seeds gave equal runs, which count as {count}; {advice}"
        yield Gap("random-state", name, why)
    if any(old.folder == new.folder for old, new in runs):
        why = "the sides have the same content and packages, so one run stands for both"
        yield Gap("random-state", "chance", f"{why}; --fresh runs each")
    if printed := [result.criterion.metric for result in identical if result.evidence == "printed"]:
        yield Gap("precision", f"{', '.join(printed)} in {name}", _ROUNDED)
    for pair in runs if len(identical) == len(results) else ():
        weights = (weights_of(stored, stored.run.last, []) for stored in pair)
        if compare_weights(*weights, to_the_end=True).divergence:
            ids = " ".join(stored.run.info.id for stored in pair)
            yield Gap(
                "weights",
                name,
                f"the weights differ, though no judged metric does: samerun diff {ids}",
            )
            return


def _changes(by_experiment: list[list[tuple[Slot, Slot]]]) -> tuple[Change, ...]:
    """From one pair of each experiment. What is a suspect in any is a suspect."""
    found: dict[tuple[str, str], Change] = {}
    for pairs in by_experiment:
        runs = ((a, b) for old, new in pairs if (a := _run_of(old)) and (b := _run_of(new)))
        has_port = PORT in repr(pairs[0][0].experiment)
        for a, b in itertools.islice(runs, 1):
            for change in diff(a.folder, b.folder, patches=True).changes:
                is_news = change.suspect or (change.kind, change.name) not in found
                if is_news and not _is_beside_the_point(change, has_port=has_port):
                    # A run may have been made of a working tree that has since been committed.
                    detail = change.detail and change.detail.replace("uncommitted edit", "edited")
                    found[change.kind, change.name] = change._replace(detail=detail)
    return tuple(sorted(found.values(), key=lambda change: not change.suspect))


def _is_beside_the_point(change: Change, *, has_port: bool) -> bool:
    """What any two Trials differ in, and the suite file, of which one applies to both."""
    if change.kind == "file":
        return change.name.partition("/")[2] == OWN_FILE
    is_port = has_port and change.kind != "package" and str(change.a).isdigit()
    is_own = not change.suspect or REDACTED in f"{change.a}{change.b}"  # A fork lacks secrets.
    return is_port or change.kind == "seed" or (change.kind == "variable" and is_own)


def _histories(reference: Contender, candidate: Contender) -> tuple[History, ...]:
    """Between the sides' own commits; a cached run may be of another with the same content."""

    def attempt(contender: Contender) -> Attempt:
        source = contender.code.source._replace(path=contender.code.place)
        return Attempt(1, None, FINISHED, Setup(sources=(source,)))

    moves = history.histories(
        attempt(reference), attempt(candidate), candidate.code.project.redactor
    )
    return tuple(move for move, _ in moves)
