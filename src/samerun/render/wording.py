"""A comparison in words, for the terminal, Markdown and HTML alike. It is all plain text."""

from ..analysis.metrics.statistics import MAX_SEEDS
from ..config.suite import Criterion
from ..text.plural import count
from ..workflows.compare.verdict.records import ComparedRef, Comparison, MetricVerdict, SeedRun
from .terminal.widgets import numbers

_NAMED = 3


def side_name(side: ComparedRef) -> str:
    return "the working tree" if side.ref == "." else side.ref


def headline(comparison: Comparison) -> str:
    """The verdict as a sentence."""
    verdict, results = comparison.verdict, comparison.results
    candidate, reference = side_name(comparison.candidate), side_name(comparison.reference)
    decisive = [result for result in results if result.verdict == verdict]
    experiments = [result.experiment for result in decisive]
    is_short = len(set(experiments)) == 1 and len(decisive) <= _NAMED
    metrics = _listed([result.criterion.metric for result in decisive])
    where = f"{metrics if is_short else count(len(decisive), 'metric')} in {_listed(experiments)}"
    if verdict == "failed":
        return f"Failed: {candidate} fails in {_listed(experiments)}"
    if verdict == "inconclusive":
        return f"Inconclusive: {candidate} against {reference}, on {where}"
    if verdict in ("worse", "better"):
        return f"{verdict.title()}: {candidate} is {verdict} than {reference} on {where}"
    extent = (
        f"{count(len(results), 'metric')} of {count(len(comparison.experiments), 'experiment')}"
    )
    if verdict == "same":
        return f"Same: {candidate} is within the tolerance of {reference} on {extent}"
    printed = " as printed" * any(result.evidence == "printed" for result in results)
    return f"Identical{printed}: {candidate} matches {reference} on {extent}"


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _NAMED:
        names[_NAMED - 1 :] = [f"{len(names) - _NAMED + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def value_texts(result: MetricVerdict) -> list[str]:
    """The reference's and the candidate's."""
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
    """As a percentage of the reference, unless that is zero."""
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
    if criterion.warmup and criterion.summary != "last":
        summary += f" after the first {amount(criterion.warmup)}"
    return f"{summary}, {criterion.better} is better, tolerance {100 * criterion.tolerance:g}%"


def note_text(result: MetricVerdict) -> str:
    """What a reader must know beside the verdict; often nothing."""
    advice = None
    if result.seeds_needed:
        advice = f"{result.seeds_needed} seeds would likely settle it"
    elif result.verdict == "inconclusive" and result.interval and not result.note:
        advice = f"even {MAX_SEEDS:,} seeds would hardly settle it; widen the tolerance"
    return "; ".join(filter(None, (result.note, advice)))


def problem_text(experiment: str, samples: list[SeedRun]) -> str:
    """Of samples of one side that have the same problem."""
    seeds = ", ".join(str(sample.seed) for sample in samples)
    return f"{experiment}, {samples[0].role}, seed{'s' * (len(samples) > 1)} {seeds}"
