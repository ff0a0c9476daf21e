"""The numbers that two runs printed beside their metrics, under names that suggest no metric."""

import itertools
import shlex
import sys

from ..analysis.metrics.final_numbers import FinalNumber
from ..analysis.metrics.names import (
    is_score,
    matches_any,
    suggests_held_out_data,
    suggests_measurement,
)
from ..analysis.metrics.printed_settings import settings_among
from ..analysis.results.points import are_equal, compare_curves, has_all_points_of
from ..analysis.results.timings.data_flow import clock_flow_of
from ..model.metrics import Series
from ..model.named_tuple import NamedTuple
from ..model.result import ComparisonRules, Judgement, Result, Unjudged
from .metrics import summaries_of
from .open import StoredRun
from .printed import final_fractions, printed_numbers
from .repeats import have_same_setup, likely_repeats
from .result import used_code_of


class _Difference(NamedTuple):
    name: str
    curves: tuple[Series, Series]
    #: The first run's, if it is on no line with a step or a metric.
    final: FinalNumber | None = None


def other_printed(
    runs: tuple[StoredRun, StoredRun], results: tuple[Result, Result]
) -> list[Unjudged]:
    return list(map(_unjudged, _differing(runs, results, is_resumed=False)))


def with_other_printed(
    judgement: Judgement,
    runs: tuple[StoredRun, StoredRun],
    results: tuple[Result, Result],
    rules: ComparisonRules,
) -> Judgement:
    """List those that differ with a passing verdict. It does not pass if one may be a score."""
    if judgement.verdict not in ("identical", "close"):
        return judgement
    differing = _differing(runs, results, is_resumed=bool(judgement.resumed))
    judgement = judgement._replace(unjudged=(*judgement.unjudged, *map(_unjudged, differing)))
    for name, curves, final in differing:
        if matches_any(name, rules.ignore) or not _has_other_values(name, *curves, rules.rtol):
            continue
        if not final and _is_a_count(name, curves):
            continue
        if _may_be_a_score(name, curves, runs) and not _differs_between_repeats(name, runs):
            rule = f"{name}=REGEX" if final and not final.is_named else name
            problem = (
                f"{name} is printed with other values, and may be a score; "
                f"--scrape {shlex.quote(rule)} judges it, "
                f"and --ignore-metric {shlex.quote(name)} leaves it out"
            )
            return judgement._replace(verdict="unverified", problem=problem)
    return judgement


def _unjudged(one: _Difference) -> Unjudged:
    a, b = one.curves
    return Unjudged(one.name, "printed", a.values[-1], b.values[-1])


def _differing(
    runs: tuple[StoredRun, StoredRun], results: tuple[Result, Result], *, is_resumed: bool
) -> list[_Difference]:
    found = {
        name: _Difference(name, (_one_point(a), _one_point(b)), a)
        for name, (a, b) in _at_the_end(runs, results).items()
    }
    for name, curves in _in_reports(runs, results, is_resumed=is_resumed).items():
        found[name] = _Difference(name, curves)
    return list(found.values())


def _in_reports(
    runs: tuple[StoredRun, StoredRun], results: tuple[Result, Result], *, is_resumed: bool
) -> dict[str, tuple[Series, Series]]:
    """Those that differ on a line with a step or a metric, as far as both runs came."""
    a, b = (printed_numbers(stored, stored.run.last) for stored in runs)
    known, is_cut_short = _metric_names(results), _is_cut_short(results)
    if is_cut_short:  # A metric of each epoch may have no point yet, but a progress bar shows it.
        summaries = (item for stored in runs for item in summaries_of(stored, []).items())
        known.update(name.lower() for name, one in summaries if one.evidence != "printed")
    found = {}
    for name in a:
        if name in b and name not in known and not suggests_measurement(name):
            count = min(len(a[name]), len(b[name])) if is_cut_short else sys.maxsize
            series_a, series_b = a[name].first(count), b[name].first(count)
            if is_resumed:  # Its log has only the last of them.
                series_a, series_b = _common_end(series_a, series_b)
            if not are_equal(series_a, series_b) and not (
                results[0].chance_order.of_lines and has_all_points_of([series_a], [series_b])
            ):
                found[name] = series_a, series_b
    return found


def _at_the_end(
    runs: tuple[StoredRun, StoredRun], results: tuple[Result, Result]
) -> dict[str, tuple[FinalNumber, FinalNumber]]:
    """The fractions on any other line, each with its last value that differs."""
    if _is_cut_short(results) or any(result.chance_order.of_lines for result in results):
        return {}
    a, b = (final_fractions(stored, stored.run.last) for stored in runs)
    known = _metric_names(results)
    return {
        name: pair
        for name, numbers in a.items()
        if name in b and name not in known and not suggests_measurement(name)
        if (pair := _last_that_differs(numbers, b[name]))
    }


def _last_that_differs(
    a: list[FinalNumber], b: list[FinalNumber]
) -> tuple[FinalNumber, FinalNumber] | None:
    """A name may come once for each data set or fold. One run may also just print it more often."""
    fewer, more = ({repr(one.value) for one in run} for run in sorted((a, b), key=len))
    if len(a) != len(b) and fewer <= more:
        a, b = a[-1:], b[-1:]
    return next((pair for pair in zip(a[::-1], b[::-1], strict=False) if _differ(*pair)), None)


def _differ(a: FinalNumber, b: FinalNumber) -> bool:
    """NaN is equal to itself."""
    return (a.is_a_fraction or b.is_a_fraction) and repr(a.value) != repr(b.value)


def _one_point(number: FinalNumber) -> Series:
    series = Series("printed")
    series.add(None, number.value)
    return series


def _metric_names(results: tuple[Result, Result]) -> set[str]:
    return {name.lower() for result in results for name in result.metrics}


def _is_cut_short(results: tuple[Result, Result]) -> bool:
    return any(result.is_partial or result.ending.is_cut_short for result in results)


def _common_end(a: Series, b: Series) -> tuple[Series, Series]:
    count = min(len(a), len(b))
    a, b = a.after(len(a) - count), b.after(len(b) - count)
    b.steps = a.steps
    return a, b


def _has_other_values(name: str, a: Series, b: Series, rtol: float) -> bool:
    """At the same steps. Another interval alone changes a mean over the latest steps."""
    return a.steps == b.steps and not compare_curves(name, a, b, rtol).is_close


def _is_named_like_a_score(name: str) -> bool:
    return suggests_held_out_data(name) or is_score(name, or_vaguely=True)


def _is_a_count(name: str, curves: tuple[Series, Series]) -> bool:
    """Or an id."""
    is_whole = all(value % 1 == 0 for curve in curves for value in curve.values)
    return is_whole and not _is_named_like_a_score(name)


def _may_be_a_score(
    name: str, curves: tuple[Series, Series], runs: tuple[StoredRun, StoredRun]
) -> bool:
    """Whether it is no setting, and the code computes it from no clock."""
    for curve, stored in zip(curves, runs, strict=True):
        if settings_among({name: curve}, stored.run.last.setup.config):
            return False
        sources = used_code_of(stored, stored.run.last).python
        flow = clock_flow_of(sources) if sources else None
        is_measured = flow.is_likely_measured(name) if flow else None
        is_own = is_measured is not None or (flow and flow.has_as_a_text(name))
        if is_measured or not (is_own or _is_named_like_a_score(name)):
            return False
    return True


def _differs_between_repeats(name: str, runs: tuple[StoredRun, StoredRun]) -> bool:
    """Between runs with one Setup, as a timing does whose clock the code does not show."""

    def values_in(stored: StoredRun) -> list[float]:
        if curve := printed_numbers(stored, stored.run.last).get(name):
            return list(curve.values)
        numbers = final_fractions(stored, stored.run.last).get(name, [])
        return [one.value for one in reversed(numbers)]

    for stored, known in ((runs[0], runs[1:]), (runs[1], ())):
        own = values_in(stored)
        for other in itertools.chain(known, likely_repeats(stored)):
            differs = any(repr(a) != repr(b) for a, b in zip(own, values_in(other), strict=False))
            if differs and have_same_setup(stored, other, and_draws=True):
                return True
    return False
