"""From the runs of two sides, paired by seed, to a verdict on each metric."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..model.comparison import ROLES, Result, Verdict
from ..model.metrics import Evidence, Series, whole
from ..model.suite import Criterion
from . import statistics
from .metric_names import is_measurement

#: What to suggest where a single seed gives no spread to work from.
_SEEDS_TO_BEGIN_WITH = 5
_NAMES_SHOWN = 8


class Reading(NamedTuple):
    """One metric of one run, in as little as a verdict needs."""

    value: float
    #: Equal only for curves that are equal bit for bit.
    digest: bytes
    last_step: float = 0.0
    evidence: Evidence = "logged"


class Digest(NamedTuple):
    """One run."""

    #: Of the judged metrics that it has, and the names of all that it has.
    readings: Mapping[str, Reading]
    names: tuple[str, ...]
    #: Equal for runs whose results are all equal, whatever they measured of time and memory.
    results: bytes


class Pair(NamedTuple):
    seed: int
    reference: Digest
    candidate: Digest


def digest_of(metrics: Mapping[str, Series], criteria: Sequence[Criterion]) -> Digest:
    hashes = {
        name: hashlib.sha256(series.steps.tobytes() + series.values.tobytes()).digest()
        for name, series in metrics.items()
    }
    spelled = {name.lower(): name for name in metrics} | {name: name for name in metrics}
    readings = {}
    for criterion in criteria:
        if name := spelled.get(criterion.metric) or spelled.get(criterion.metric.lower()):
            series = metrics[name]
            value = summarise(series.values, criterion)
            readings[criterion.metric] = Reading(
                value, hashes[name], series.steps[-1], series.evidence
            )
    results = b"".join(hashes[name] for name in sorted(hashes) if not is_measurement(name))
    return Digest(readings, tuple(metrics), results)


def summarise(values: Sequence[float], criterion: Criterion) -> float:
    """One number for a run. It is not finite if any value past the warm-up is not."""

    def points(amount: float) -> int:
        return math.ceil(round(amount * len(values), 9) if amount < 1 else amount)

    values = values[min(points(criterion.warmup), len(values) - 1) :]
    if not all(map(math.isfinite, values)):
        return next(value for value in values if not math.isfinite(value))
    if criterion.summary in ("last", "tail"):
        values = values[-1 if criterion.summary == "last" else -points(criterion.tail) :]
    if criterion.summary == "best":
        return min(values) if criterion.better == "lower" else max(values)
    return statistics.mean(values)


def distinct(pairs: Sequence[Pair]) -> list[Pair]:
    """Runs that ignored their seed are one sample, however many there are."""
    first: dict[object, Pair] = {}
    for pair in pairs:
        results = pair.reference.results, pair.candidate.results
        first.setdefault(results if any(results) else pair.seed, pair)
    return list(first.values())


def judge_metric(
    experiment: str, criterion: Criterion, pairs: Sequence[Pair], confidence: float
) -> Result:
    name = criterion.metric
    result = Result(experiment, criterion, "inconclusive")
    if not pairs:
        return result
    if unfit := _unfit(name, pairs):
        return result._replace(verdict=unfit[0], note=unfit[1])
    counted = pairs if is_measurement(name) else distinct(pairs)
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
        return result._replace(verdict="identical", interval=(0.0, 0.0))
    if len(counted) == 1:
        if len(pairs) > 1:
            return result._replace(note="the runs ignore their seed, so they are one sample")
        note = "one seed cannot tell a change from chance"
        return result._replace(note=note, seeds_needed=_SEEDS_TO_BEGIN_WITH)
    return _by_interval(result, before, after, confidence)


def _by_interval(
    result: Result, before: list[float], after: list[float], confidence: float
) -> Result:
    differences = [new - old for old, new in zip(before, after, strict=True)]
    if not all(map(math.isfinite, differences)):
        return result._replace(note="the values are too large to subtract")
    tolerance = result.criterion.tolerance * abs(statistics.mean(before))
    low, high = statistics.interval(differences, confidence)
    result = result._replace(interval=(low, high))
    if -tolerance <= low and high <= tolerance:
        return result._replace(verdict="same")
    if (low > 0 or high < 0) and abs(statistics.mean(differences)) > tolerance:
        is_better = (high < 0) == (result.criterion.better == "lower")
        return result._replace(verdict="better" if is_better else "worse")
    return result._replace(
        seeds_needed=statistics.seeds_to_settle(differences, tolerance, confidence)
    )


def _unfit(name: str, pairs: Sequence[Pair]) -> tuple[Verdict, str] | None:
    """A value that is missing or not finite is never a pass. The candidate's is a failure."""
    runs = [run for pair in pairs for run in pair[1:] if isinstance(run, Digest)]
    if not any(name in run.readings for run in runs):
        known = list(dict.fromkeys(other for run in runs for other in run.names))[:_NAMES_SHOWN]
        hint = f"they have {', '.join(known)}" if known else "log it, or give a `scrape` rule"
        return "inconclusive", f"no run has this metric; {hint}"
    for role in reversed(ROLES):
        for pair in pairs:
            reading = getattr(pair, role).readings.get(name)
            if reading is None or not math.isfinite(reading.value):
                what = "lacks this metric" if reading is None else f"gave {reading.value}"
                verdict: Verdict = "failed" if role == "candidate" else "inconclusive"
                return verdict, f"the {role} {what.replace('nan', 'NaN')} with seed {pair.seed}"
    return None


def _unequal_lengths(readings: Sequence[tuple[Reading, Reading]]) -> Iterator[str]:
    for old, new in readings:
        if old.last_step != new.last_step:
            ends = whole(old.last_step), whole(new.last_step)
            yield "the reference ends at step {}, and the candidate at {}".format(*ends)
