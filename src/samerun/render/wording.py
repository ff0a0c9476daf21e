"""The sentences of a `compare` answer as plain text, for the terminal, Markdown and HTML alike."""

from ..analysis.metrics.statistics import MAX_SEEDS
from ..config.suite import Criterion
from ..text.plural import count, plural
from ..workflows.compare.verdict.records import (
    ComparedRef,
    Comparison,
    ExperimentResult,
    MetricVerdict,
    SeedRun,
)
from .formatting import numbers

_MAX_NAMES = 3


def side_name(side: ComparedRef) -> str:
    return "the working tree" if side.ref == "." else side.ref


def headline(comparison: Comparison) -> str:
    """The verdict as a sentence."""
    verdict, results = comparison.verdict, comparison.results
    candidate, reference = side_name(comparison.candidate), side_name(comparison.reference)
    decisive = [result for result in results if result.verdict == verdict]
    experiments = [result.experiment for result in decisive]
    is_short = len(set(experiments)) == 1 and len(decisive) <= _MAX_NAMES
    metrics = _join_names([result.criterion.metric for result in decisive])
    where = (
        f"{metrics if is_short else count(len(decisive), 'metric')} in {_join_names(experiments)}"
    )
    if verdict == "failed":
        return f"Failed: {candidate} fails in {_join_names(experiments)}"
    if verdict == "inconclusive":
        return f"Inconclusive: {candidate} against {reference}, on {where}"
    if verdict in ("worse", "better"):
        return f"{verdict.title()}: {candidate} is {verdict} than {reference} on {where}"
    extent = (
        f"{count(len(results), 'metric')} of {count(len(comparison.experiments), 'experiment')}"
    )
    if verdict == "same":
        return f"Same: {candidate} is within the tolerance of {reference} on {extent}"
    printed = " as printed" if any(result.evidence == "printed" for result in results) else ""
    return f"Identical{printed}: {candidate} matches {reference} on {extent}"


def _join_names(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _MAX_NAMES:
        names[_MAX_NAMES - 1 :] = [f"{len(names) - _MAX_NAMES + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def value_texts(result: MetricVerdict) -> list[str]:
    """The reference's value and the candidate's, with enough digits to tell them apart."""
    if result.reference is None or result.candidate is None:
        return ["", ""]
    short = [f"{value:.4g}" for value in (result.reference, result.candidate)]
    is_clear = short[0] != short[1] or result.reference == result.candidate
    return short if is_clear else numbers(result.reference, result.candidate)


def change_text(result: MetricVerdict) -> str:
    if result.reference is None or result.candidate is None or result.verdict == "identical":
        return ""
    return _difference(result.candidate - result.reference, result.reference)


def interval_text(result: MetricVerdict) -> str:
    if result.interval is None or result.verdict == "identical":
        return ""
    return " to ".join(_difference(end, result.reference or 0) for end in result.interval)


def _difference(difference: float, reference: float) -> str:
    """A difference as a percentage of the reference, or as it is if the reference is zero."""
    value, unit = (100 * difference / abs(reference), "%") if reference else (difference, "")
    digits = f"{abs(value):,.0f}" if 100 <= abs(value) < 1e7 else f"{abs(value):.3g}"
    return ("" if not value else "+" if value > 0 else "−") + digits + unit


def confidence_text(comparison: Comparison) -> str:
    return f"{100 * comparison.confidence:.6g}"[:6].rstrip(".") + "%"


def criterion_text(criterion: Criterion) -> str:
    def amount(points: float) -> str:
        return f"{100 * points:g}%" if points < 1 else count(int(points), "point")

    summary = {
        "last": "last value",
        "best": "best value",
        "tail": f"mean of the last {amount(criterion.tail)}",
        "mean": "mean",
    }[criterion.summary or "last"]
    if criterion.warmup and criterion.summary not in (None, "last"):
        summary += f" after the first {amount(criterion.warmup)}"
    return f"{summary}, {criterion.better} is better, tolerance {100 * criterion.tolerance:g}%"


def note_text(result: MetricVerdict) -> str:
    """What a reader must know besides the verdict. It is often empty."""
    advice = None
    if result.seeds_needed:
        advice = f"{result.seeds_needed} seeds would likely settle it"
    elif result.verdict == "inconclusive" and result.interval and not result.note:
        advice = f"even {MAX_SEEDS:,} seeds would probably not settle it; widen the tolerance"
    return "; ".join(filter(None, (result.note, advice)))


def early_stop_text(experiment: ExperimentResult) -> str | None:
    if not experiment.seeds_skipped:
        return None
    judged = len({sample.seed for sample in experiment.samples})
    listed = judged + len(experiment.seeds_skipped)
    return f"settled after {judged:,} of {listed:,} seeds; --all-seeds runs the rest"


def problem_title(experiment: str, samples: list[SeedRun]) -> str:
    """Name the runs of one side that have the same problem."""
    seeds = ", ".join(str(sample.seed) for sample in samples)
    return f"{experiment}, {samples[0].role}, {plural(len(samples), 'seed')} {seeds}"
