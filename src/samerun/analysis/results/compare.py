"""The rules by which two Results get their verdict, in the order in which they apply.

`diff`, `replay`, `bisect` and `compare` all call `compare_results`. The first rule that fits
decides:

1. `unverified` if a record is damaged.
2. `diverged` if a metric, the weights, the length or the ending differs.
3. `unverified` if nothing was seen to differ, but too little could be compared. Runs with no
   metric or weights in common are compared by their outputs, and are `unverified` if those differ.
4. `close` if some bits differ, within the tolerance. Otherwise `identical`.

`differences.py` gathers the facts that the rules look at. docs/concepts/verdicts.md explains the
rules to users.
"""

import shlex
from collections.abc import Iterator

from ...model.gap import Gap, of_kind
from ...model.result import ComparisonRules, DifferenceKind, Judgement, Result, Unjudged
from ...text.plural import abbreviated_list
from ..metrics.folds import last_values
from ..metrics.names import suggests_result
from .concurrent_programs import in_the_order_of
from .differences import ResultDifferences
from .outputs import rewritten_outputs
from .resume import aligned, with_resume

_NAMED_OUTPUTS = 3

FAILED_EARLY = "both runs failed before they gave any metric"


def compare_results(a: Result, b: Result, rules: ComparisonRules) -> Judgement:
    """The verdict on two Results, with the evidence for it and what was left out of it."""
    gaps = tuple(dict.fromkeys((*a.gaps, *b.gaps)))
    if of_kind(gaps, "damaged"):
        return Judgement("unverified", problem="a run's record is damaged", gaps=gaps)
    a, b, resumed, unjudged = aligned(a, in_the_order_of(a, b))
    differences = ResultDifferences(a, b, rules)
    differences.unjudged += unjudged
    judgement = (
        _diverged(differences) or _unverified(differences) or _close_or_identical(differences)
    )
    if judgement.verdict == "identical":
        outputs = rewritten_outputs(a.outputs, b.outputs, rules.ignore)
        differences.unjudged += (Unjudged(path, "output") for path in outputs)
    return with_resume(_with_evidence(judgement, differences, gaps), resumed)


def _diverged(differences: ResultDifferences) -> Judgement | None:
    """The verdict if the runs diverged. Of several findings, the most informative is reported."""
    if _only_goes_on_longer(differences):
        finding: DifferenceKind = "longer" if differences.have_same_ending else "ending"
        return Judgement("diverged", finding, differences.first_extra_point())
    if differences.metrics_beyond_tolerance:
        return Judgement("diverged", "value", differences.first_difference())
    if differences.weights.divergence and not _loss_shows_weights_are_close(differences):
        return Judgement("diverged", "weights", differences.first_difference())
    if differences.is_running:  # What a run lacks so far may yet come.
        return None
    missing = differences.first_missing_point()
    if not differences.have_same_ending:
        return Judgement("diverged", "ending", missing)
    if missing:
        return Judgement("diverged", "missing", missing)
    return None


def _only_goes_on_longer(differences: ResultDifferences) -> bool:
    """Whether the runs are equal until one of them stops.

    Final scores are left out. They are bound to differ if one run trained for longer.
    """
    return (
        differences.longer_side is not None
        and not differences.weights.divergence
        and not any(curve.first_different for curve in differences.training_curves.values())
    )


def _loss_shows_weights_are_close(differences: ResultDifferences) -> bool:
    """Whether weights with different checksums may still count as close.

    A checksum cannot tell how far apart they are. A loss curve that moved, but stayed within the
    tolerance, can. One that did not move at all may just be too coarse to show anything.
    """
    return any(
        suggests_result(name) and curve.first_different and curve.points > 1
        for name, curve in differences.curves.items()
    )


def _has_failed(result: Result) -> bool:
    return result.ending.status == "failed" and not result.metrics


def _unverified(differences: ResultDifferences) -> Judgement | None:
    """The verdict if something that could not be compared might hide a divergence."""
    if differences.is_running:
        divergence = differences.first_difference()
        return Judgement("unverified", divergence=divergence, problem="a run is still running")
    if metric := differences.first_unjudged("sparse"):
        problem = (
            f"{metric} is logged at two intervals, and the points that can be compared "
            "do not show that the rest agrees"
        )
    elif (metric := differences.first_unjudged("deduplicated")) and not (
        differences.weights.are_all_equal or "logged" in differences.evidence
    ):
        problem = f"Ray showed only some of the lines with {metric}; set RAY_DEDUP_LOGS=0"
    elif not differences.evidence and all(map(_has_failed, (differences.a, differences.b))):
        problem = FAILED_EARLY
    elif not differences.evidence:
        problem = "the runs share no metric; log one, or name a printed one with --scrape"
    elif different := differences.outputs.different:
        problem = (
            f"the runs share no metric, and their outputs differ ({_some(different)}), as they "
            "also would by a mere time stamp; --ignore-metric PATH leaves one out"
        )
    elif unhashed := differences.outputs.unhashed:
        problem = f"the runs share no metric, and there is no hash of {_some(unhashed)}"
    elif metric := differences.first_unjudged("undecided"):
        problem = f"{metric} differs, and nothing shows whether it measures time or memory"
    else:
        return None
    return Judgement("unverified", problem=problem)


def _some(paths: tuple[str, ...]) -> str:
    return abbreviated_list(paths, _NAMED_OUTPUTS)


def _close_or_identical(differences: ResultDifferences) -> Judgement:
    """The verdict if all that differs is within the tolerance."""
    if divergence := differences.first_difference():
        return Judgement("close", "value", divergence)
    return Judgement("identical")


def _with_evidence(
    judgement: Judgement, differences: ResultDifferences, gaps: tuple[Gap, ...]
) -> Judgement:
    """Add what the verdict rests on, and what had no part in it."""
    a, b, weights = differences.a, differences.b, differences.weights
    return judgement._replace(
        evidence=differences.evidence,
        final_model=weights.final_model,
        is_training_same=weights.are_all_equal,
        longer=differences.longer_side,
        only_in=(tuple(differences.only_in_a), tuple(differences.only_in_b)),
        unjudged=tuple(differences.unjudged),
        last=tuple(
            (name, *last_values(a.metrics[name], b.metrics[name]))
            for name in differences.compared_metrics
        ),
        points=sum(curve.points for curve in differences.curves.values()),
        fingerprints=weights.compared,
        outputs=differences.outputs.equal,
        different_outputs=differences.outputs.different,
        gaps=(*_caveats(judgement, differences), *weights.gaps, *gaps),
    )


def _caveats(judgement: Judgement, differences: ResultDifferences) -> Iterator[Gap]:
    """The ways in which this verdict could mislead."""
    if judgement.verdict in ("identical", "close") and differences.evidence == ("printed",):
        why = "only printed numbers were compared, and rounding can hide a difference"
        yield Gap("precision", "precision", why)
    if judgement.verdict == "identical" and differences.evidence == ("outputs",):
        why = "the runs share none, so only the files that they wrote were compared"
        yield Gap("metric", "metrics", why)
    if judgement.verdict == "close" and differences.weights.divergence:
        why = "only the loss shows it, and a weight that hardly affects the loss may differ by more"
        yield Gap("precision", "how far apart the weights are", why)
    diverged = differences.metrics_beyond_tolerance
    possible_timings = differences.a.possible_timings | differences.b.possible_timings
    if possible_timings.issuperset(diverged) and not differences.weights.divergence:
        for name in diverged:
            why = "it may be computed from a clock; if it is a timing, leave it out with"
            yield Gap("metric", f"metric {name}", f"{why} --ignore-metric {shlex.quote(name)}")
