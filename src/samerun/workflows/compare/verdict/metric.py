"""From the runs of two sides, paired by seed, to a verdict on each metric."""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from ....analysis.metrics import statistics
from ....analysis.metrics.names import siblings_of
from ....analysis.metrics.sequential import Look, looks_for
from ....analysis.results.differences import metric_kind
from ....config.suite import Criterion
from ....model.metrics import Evidence, int_if_whole
from ....model.named_tuple import NamedTuple
from ....model.result import ComparisonRules, Result
from .early_end import CurveExtent, extent_of, stops_short
from .records import MetricVerdict, Verdict
from .unnamed_folds import Scores, as_scores, may_be_folds

#: What to suggest where a single seed gives no spread to work from.
_SEEDS_TO_BEGIN_WITH = 5
_NAMES_SHOWN = 8
_PASSING = ("same", "better")
_WARMUP_OF_MEASUREMENTS = 0.1


class MetricSummary(NamedTuple):
    """One metric of one run, in as little as a verdict needs."""

    value: float
    #: Equal only for curves that are equal bit for bit.
    digest: bytes
    last_step: float = 0.0
    evidence: Evidence = "logged"
    is_measurement: bool = False
    reach: CurveExtent = CurveExtent()
    scores: Scores | None = None


class RunSummary(NamedTuple):
    """One run."""

    #: Of the judged metrics that it has, and the names of all that it has.
    readings: Mapping[str, MetricSummary]
    names: tuple[str, ...]
    #: Equal for runs whose results are all equal, whatever they measured of time and memory.
    results: bytes
    #: Equal for runs that began from the same weights, and had the same batches and random states.
    #: It is empty if that is not known.
    draws: bytes = b""
    final_weights: str = ""


class SeedPair(NamedTuple):
    seed: int
    reference: RunSummary
    candidate: RunSummary
    weights_differ: bool = False
    #: Whether samerun varied every generator that the training could have drawn from.
    is_all_varied: bool = False


def criteria_for(criteria: Sequence[Criterion], runs: Sequence[Result]) -> list[Criterion]:
    """The suite's, with their defaults filled in, and one for each further curve of a metric."""
    names = {name for run in runs for name in run.metrics}
    listed, found = {criterion.metric.lower() for criterion in criteria}, []
    for criterion in criteria:
        name = spelling_of(criterion.metric, names) or criterion.metric
        is_measured = metric_kind(name, runs, ComparisonRules()) == "measurement"
        warmup = _WARMUP_OF_MEASUREMENTS if is_measured else 0.0
        criterion = criterion._replace(
            summary=criterion.summary or ("mean" if is_measured else None),
            warmup=warmup if criterion.warmup is None else criterion.warmup,
        )
        siblings = (n for n in siblings_of(criterion.metric, names) if n.lower() not in listed)
        found += [criterion, *(criterion._replace(metric=sibling) for sibling in siblings)]
    return found


def spelling_of(metric: str, names: Collection[str]) -> str | None:
    """A suite may have a metric's name in another letter case than a run."""
    alike = (name for name in sorted(names) if name.lower() == metric.lower())
    return metric if metric in names else next(alike, None)


def summarize_run(
    run: Result, criteria: Sequence[Criterion], final_points: Mapping[str, int] = {}
) -> RunSummary:
    hashes = {
        name: hashlib.sha256(series.steps.tobytes() + series.value_bytes()).digest()
        for name, series in run.metrics.items()
    }
    readings = {}
    for criterion in criteria:
        if name := spelling_of(criterion.metric, run.metrics):
            series = run.metrics[name]
            readings[criterion.metric] = MetricSummary(
                summarise(series.values, criterion),
                hashes[name],
                series.steps[-1],
                series.evidence,
                is_measurement=run.metric_kinds.get(name) == "measurement",
                reach=extent_of(run, name),
                scores=as_scores(run, name, criterion, final_points.get(name, 0)),
            )
    results = b"".join(hashes[name] for name in sorted(hashes) if name not in run.metric_kinds)
    return RunSummary(readings, tuple(run.metrics), results, *_training_of(run))


def _training_of(run: Result) -> tuple[bytes, str]:
    own = [one for one in run.weights.get(0, ()) if one.is_of_an_optimizer]
    facts = [one.facts for one in own if one.facts]
    if not facts or not all(one.inputs or one.loaded for one in facts):
        return b"", ""
    steps = [(one.inputs[:1], one.loaded, one.random_state) for one in facts]
    return hashlib.sha256(repr((own[0].sums, steps)).encode()).digest(), own[-1].sums


def summarise(values: Sequence[float], criterion: Criterion) -> float:
    """One number for a run. It is not finite if any value past the warm-up is not."""

    def points(amount: float) -> int:
        return math.ceil(round(amount * len(values), 9) if amount < 1 else amount)

    values = values[min(points(criterion.warmup or 0), len(values) - 1) :]
    if not all(map(math.isfinite, values)):
        return next(value for value in values if not math.isfinite(value))
    if criterion.summary in (None, "last"):
        return values[-1]
    if criterion.summary == "tail":
        values = values[-points(criterion.tail) :]
    if criterion.summary == "best":
        return min(values) if criterion.better == "lower" else max(values)
    return statistics.mean(values)


def distinct(pairs: Sequence[SeedPair]) -> list[SeedPair]:
    """Runs that ignored their seed are one sample, however many there are.

    Their results are equal or, under noise, their weights differ though all their draws are equal.
    """
    first: dict[object, SeedPair] = {}
    by_draws: dict[tuple[bytes, bytes], SeedPair] = {}
    for pair in pairs:
        results = pair.reference.results, pair.candidate.results
        draws = pair.reference.draws, pair.candidate.draws
        alike = by_draws.setdefault(draws, pair) if all(draws) else pair
        if alike.reference.final_weights == pair.reference.final_weights:
            first.setdefault(results if any(results) else pair.seed, pair)
    return list(first.values())


def has_no_chance(pairs: Sequence[SeedPair]) -> bool:
    """Whether the training draws nothing, so that each seed rightly gives the same run."""
    return len(distinct(pairs)) == 1 < len(pairs) and all(pair.is_all_varied for pair in pairs)


def only_fits_models(run: Result) -> bool:
    """scikit-learn and the boosting libraries have no generator but those that samerun can vary."""
    fingerprints = run.weights.get(0, ())
    return bool(fingerprints) and all(one.is_of_a_fit for one in fingerprints)


def judge_metric(
    experiment: str, criterion: Criterion, pairs: Sequence[SeedPair], confidence: float, look: Look
) -> MetricVerdict:
    """`confidence` is that with which the intervals of all looks hold together."""
    name = criterion.metric
    result = MetricVerdict(experiment, criterion, "inconclusive")
    if not pairs:
        return result
    if unfit := _unfit(name, pairs):
        return result._replace(verdict=unfit[0], note=unfit[1])
    is_measurement = pairs[0].reference.readings[name].is_measurement
    is_exact = not is_measurement and has_no_chance(pairs)
    counted = pairs if is_measurement or is_exact else distinct(pairs)
    readings = [(pair.reference.readings[name], pair.candidate.readings[name]) for pair in counted]
    before, after = ([pair[side].value for pair in readings] for side in (0, 1))
    is_printed = any(reading.evidence == "printed" for pair in readings for reading in pair)
    result = result._replace(
        reference=statistics.mean(before),
        candidate=statistics.mean(after),
        pairs=tuple(zip((pair.seed for pair in counted), before, after, strict=True)),
        note=next(_unequal_lengths(readings), None),
        evidence="printed" if is_printed else "logged",
    )
    if all(old.digest == new.digest for old, new in readings):
        if not any(pair.weights_differ for pair in pairs):
            return result._replace(verdict="identical", interval=(0.0, 0.0))
        result = result._replace(note="it is equal at every point, though the weights differ")
    if stop := next(_stops(name, counted), None):
        return result._replace(note=stop)
    if len(counted) == 1:
        if len(pairs) > 1:
            return result._replace(note="the runs ignore their seed, so they are one sample")
        note = "; ".join(filter(None, (result.note, "one seed cannot tell a change from chance")))
        return result._replace(note=note, seeds_needed=_SEEDS_TO_BEGIN_WITH)
    if is_exact:
        result = result._replace(note=result.note or "no seed changes it, so the change is exact")
    result = _by_interval(result, before, after, confidence, look)
    scores = [(old.scores, new.scores) for old, new in readings if old.scores and new.scores]
    if result.verdict in _PASSING and len(scores) == len(readings) and may_be_folds(scores):
        return _unless_the_mean_fails(result, scores, confidence, look)
    return result


def _unless_the_mean_fails(
    result: MetricVerdict, scores: Sequence[tuple[Scores, Scores]], confidence: float, look: Look
) -> MetricVerdict:
    """The mean cannot stand in for the last value: a search, too, prints a score for each model."""
    before, after = ([pair[side].mean for pair in scores] for side in (0, 1))
    unsettled = result._replace(verdict="inconclusive")
    by_mean = _by_interval(unsettled, before, after, confidence, look)
    if by_mean.verdict in _PASSING:
        return result
    note = (
        f"that is its last value, but the mean of all goes from {statistics.mean(before):.4g} to "
        f'{statistics.mean(after):.4g}; set `summary = "mean"` if each is the score of a fold or '
        'a test set, and `"last"` if not'
    )
    return unsettled._replace(note=note, seeds_needed=by_mean.seeds_needed)


def _by_interval(
    result: MetricVerdict, before: list[float], after: list[float], confidence: float, look: Look
) -> MetricVerdict:
    differences = [new - old for old, new in zip(before, after, strict=True)]
    if not all(map(math.isfinite, differences)):
        return result._replace(note="the values are too large to subtract")
    tolerance = result.criterion.tolerance * abs(statistics.mean(before))
    low, high = statistics.interval(differences, look.confidence(confidence))
    result = result._replace(interval=(low, high))
    if -tolerance <= low and high <= tolerance:
        return result._replace(verdict="same")
    # More seeds might yet bring the mean within the tolerance, unless the interval is all beyond.
    margin = 0.0 if look.is_last else tolerance
    if (low > margin or high < -margin) and abs(statistics.mean(differences)) > tolerance:
        is_better = (high < 0) == (result.criterion.better == "lower")
        return result._replace(verdict="better" if is_better else "worse")
    at_last_look = looks_for(statistics.MAX_SEEDS)[-1].confidence(confidence)
    return result._replace(
        seeds_needed=statistics.seeds_to_settle(differences, tolerance, at_last_look)
    )


def _unfit(name: str, pairs: Sequence[SeedPair]) -> tuple[Verdict, str] | None:
    """A value that is missing or not finite never passes. The candidate's alone is a failure."""
    runs = [run for pair in pairs for run in pair[1:] if isinstance(run, RunSummary)]
    if not any(name in run.readings for run in runs):
        known = list(dict.fromkeys(other for run in runs for other in run.names))[:_NAMES_SHOWN]
        hint = f"they have {', '.join(known)}" if known else "log it, or give a `scrape` rule"
        return "inconclusive", f"no run has this metric; {hint}"
    defects = [(p.seed, _defect(p.reference, name), _defect(p.candidate, name)) for p in pairs]
    for seed, old, new in defects:
        if new and new != old:
            return "failed", f"the candidate {new} with seed {seed}"
    for seed, old, new in defects:
        if old:
            whose = "each side" if new else "the reference"
            return "inconclusive", f"{whose} {old} with seed {seed}"
    return None


def _defect(run: RunSummary, name: str) -> str | None:
    if (reading := run.readings.get(name)) is None:
        return "lacks this metric"
    return None if math.isfinite(reading.value) else f"gave {reading.value}".replace("nan", "NaN")


def _stops(name: str, pairs: Sequence[SeedPair]) -> Iterator[str]:
    """What a side logged last then says nothing of how its run ended."""
    for pair in pairs:
        old, new = pair.reference.readings[name], pair.candidate.readings[name]
        for side, ours, theirs in (("candidate", new, old), ("reference", old, new)):
            if stops_short(ours.reach, theirs.reach):
                yield (
                    f"with seed {pair.seed} the {side} logs it only to step "
                    f"{int_if_whole(ours.last_step)}, not {int_if_whole(theirs.last_step)}, "
                    "and no shorter run explains that"
                )


def _unequal_lengths(readings: Sequence[tuple[MetricSummary, MetricSummary]]) -> Iterator[str]:
    for old, new in readings:
        if old.last_step != new.last_step:
            ends = int_if_whole(old.last_step), int_if_whole(new.last_step)
            yield "the reference ends at step {}, and the candidate at {}".format(*ends)
