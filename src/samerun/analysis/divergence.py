"""Whether two Results are the same and, if not, where they first part."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..model.change import DEFAULT_RTOL, Divergence, Judgement, Verdict
from ..model.gap import Gap
from ..model.metrics import Series, whole
from ..model.run import Ending
from .metric_names import is_measurement, is_result


class _Comparison(NamedTuple):
    points: int
    #: The first pair of values that differ in any bit.
    different: Divergence | None = None
    is_close: bool = True
    #: The first point past the other side's end.
    beyond: Divergence | None = None
    unpaired: int = 0


def judge(
    metrics: tuple[Mapping[str, Series], Mapping[str, Series]],
    endings: tuple[Ending, Ending],
    rtol: float = DEFAULT_RTOL,
    ignore: Iterable[str] = (),
) -> Judgement:
    a, b = metrics
    gaps: list[Gap] = []
    names = _comparable(a, b, list(ignore), gaps)
    compared = {name: _compare(name, a[name], b[name], rtol) for name in names}
    for name, comparison in compared.items():
        if comparison.unpaired and not comparison.beyond:
            gaps.append(
                Gap(
                    "metric",
                    f"metric {name}",
                    f"{comparison.unpaired:,} points are in one run only",
                )
            )
    evidence = tuple(sorted({a[name].evidence for name in names if compared[name].points}))
    is_running = any(ending.status == "running" for ending in endings)
    # A single value with no step, as a final test gives, may have come at any time.
    timed = (
        c for name, c in compared.items() if len(a[name]) > 1 or a[name].first_step is not None
    )
    different = _earliest(c.different for c in timed) or _earliest(
        c.different for c in compared.values()
    )
    beyond = None if is_running else _earliest(c.beyond for c in compared.values())

    verdict: Verdict = "close" if different else "identical"
    if not all(comparison.is_close for comparison in compared.values()):
        verdict = "diverged"
    elif is_running:
        verdict = "unverified"
        gaps.append(Gap("metric", "the results", "a run is still running"))
    elif beyond or len({ending.status == "finished" for ending in endings}) == 2:
        verdict, different = "diverged", different or beyond
    elif not evidence:
        verdict = "unverified"
        why = "the runs share no metric; log one, or name a printed one with --scrape"
        gaps.append(Gap("metric", "the results", why))
    elif evidence == ("printed",):
        why = "only printed numbers were compared, and rounding can hide a difference"
        gaps.append(Gap("precision", "precision", why))
    return Judgement(
        verdict,
        evidence,
        different,
        last=tuple((n, a[n].values[-1], b[n].values[-1]) for n in names),
        points=sum(comparison.points for comparison in compared.values()),
        gaps=tuple(gaps),
    )


def _comparable(
    a: Mapping[str, Series], b: Mapping[str, Series], ignore: list[str], gaps: list[Gap]
) -> list[str]:
    """The names to compare, losses and their kin first."""
    names, lonely = [], []
    for name in {**a, **b}:
        if is_measurement(name, ignore):
            continue
        if name not in a or name not in b:
            lonely.append(name)
        elif a[name].evidence != b[name].evidence:
            gaps.append(
                Gap("metric", f"metric {name}", "one run logged it and the other only printed it")
            )
        else:
            names.append(name)
    if lonely:
        shown = ", ".join(lonely[:5]) + (f" and {len(lonely) - 5} more" if len(lonely) > 5 else "")
        gaps.append(Gap("metric", f"metric {shown}", "in one run only, so not compared"))
    return sorted(names, key=lambda name: not is_result(name))


def _earliest(candidates: Iterable[Divergence | None]) -> Divergence | None:
    return min(filter(None, candidates), key=lambda found: found.step or 0, default=None)


def _compare(name: str, a: Series, b: Series, rtol: float) -> _Comparison:
    if a.unordered or b.unordered:
        a, b = _by_value(a), _by_value(b)
    if a.steps == b.steps and a.values.tobytes() == b.values.tobytes():
        return _Comparison(len(a))
    steps, ours, theirs = _paired(a, b)
    points, different, is_close = len(steps), None, True
    for step, x, y in zip(steps, ours, theirs, strict=False):
        if not _same_bits(x, y):
            different = different or Divergence(name, whole(step), x, y)
            if not (is_close := math.isclose(x, y, rel_tol=rtol)):
                break
    return _Comparison(
        points, different, is_close, _beyond(name, a, b), len(a) + len(b) - 2 * points
    )


def _by_value(series: Series) -> Series:
    ordered = Series(series.evidence)
    for value in sorted(series.values, key=lambda value: (value != value, value)):
        ordered.add(None, value)
    return ordered


def _same_bits(x: float, y: float) -> bool:
    return (x == y and math.copysign(1, x) == math.copysign(1, y)) or (x != x and y != y)


def _paired(a: Series, b: Series) -> tuple[Sequence[float], Sequence[float], Sequence[float]]:
    """The steps that both have, and each one's values there. A step that repeats pairs in order."""
    shorter, longer = sorted((a.steps, b.steps), key=len)
    if shorter == longer[: len(shorter)]:
        return shorter, a.values, b.values
    others, steps, ours, theirs = dict(_keyed(b)), array("d"), array("d"), array("d")
    for key, value in _keyed(a):
        if key in others:
            steps.append(key[0])
            ours.append(value)
            theirs.append(others[key])
    return steps, ours, theirs


def _keyed(series: Series) -> Iterator[tuple[tuple[float, int], float]]:
    seen: Counter[float] = Counter()
    for step, value in zip(series.steps, series.values, strict=True):
        seen[step] += 1
        yield (step, seen[step]), value


def _beyond(name: str, a: Series, b: Series) -> Divergence | None:
    for longer, shorter in ((a, b), (b, a)):
        if len(longer) > len(shorter) and longer.steps[: len(shorter)] == shorter.steps:
            index: int | None = len(shorter)
        else:
            end = max(shorter.steps)
            index = next((i for i, step in enumerate(longer.steps) if step > end), None)
        if index is not None:
            step, value = whole(longer.steps[index]), longer.values[index]
            return Divergence(name, step, *((value, None) if longer is a else (None, value)))
    return None
