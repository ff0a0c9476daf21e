"""Made-up Results."""

from samerun.analysis.results.compare import compare_results
from samerun.model.metrics import Series
from samerun.model.result import ComparisonRules, Result
from samerun.model.weights import Fingerprint, is_sampled


def series(points, evidence="logged"):
    """Each point is a value, or a step and a value."""
    made = Series(evidence)
    for point in points:
        made.add(*(point if isinstance(point, tuple) else (None, point)))
    return made


def trained(steps, differing_from=None):
    """The fingerprints of so many steps, of which those from a step on are unlike any others."""

    def fingerprint(step):
        is_other = differing_from is not None and step >= differing_from
        return Fingerprint("optimizer 0", step, ("weight",), f"{step + is_other * 10**9:016x}")

    return [fingerprint(n) for n in range(steps + 1) if n == steps or is_sampled(n, None)]


def result(metrics, weights=(), evidence="logged", **fields):
    curves = {name: series(points, evidence) for name, points in metrics.items()}
    return Result(curves, {0: weights}, **{"has_final_weights": True, **fields})


def judged(a, b, **rules):
    """Each side is a Result, or just its metrics."""
    a, b = (side if isinstance(side, Result) else result(side) for side in (a, b))
    return compare_results(a, b, ComparisonRules(**rules))
