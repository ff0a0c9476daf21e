"""What the templates need to draw a chart, or an interval."""

import json
import math
from collections.abc import Iterable
from typing import NamedTuple

from markupsafe import Markup

from ...analysis.metrics.charts import Chart, Curve
from ...model.codec import encode_float
from ...model.metrics import int_if_whole
from ...text.plural import count
from ...workflows.compare.verdict.records import MetricVerdict
from ..terminal.widgets import numbers

#: More than a screen can show, and half of what full precision would take.
_DIGITS = 7
#: How much of its drawing the widest part of an interval takes, on either side of the middle.
_REACH_PERCENT = 46


def data(chart: Chart) -> Markup:
    """For `report.js`. It holds only numbers, so no user's text gets into a script."""
    curves = [
        {
            "lines": [_columns(line.points) for line in curve.lines],
            "spread": _columns(curve.spread),
        }
        for curve in chart.curves
    ]
    return Markup(json.dumps(curves, separators=(",", ":")))


def _columns(rows: Iterable[tuple[float, ...]]) -> list[list[float | str]]:
    """The first is of steps, which are never rounded."""
    return [
        [
            encode_float(float(f"{value:.{_DIGITS}g}")) if number else int_if_whole(value)
            for value in column
        ]
        for number, column in enumerate(zip(*rows, strict=True))
    ]


def last_values(chart: Chart) -> list[str | None]:
    """Of each curve; the mean, where it has several runs."""
    texts = iter(numbers(*(curve.last for curve in chart.curves if curve.lines)))
    return [next(texts) if curve.lines else None for curve in chart.curves]


def not_finite_text(curve: Curve, axis: str) -> str | None:
    found = [point for line in curve.lines for point in line.points if not math.isfinite(point[1])]
    if not found:
        return None
    step, value = min(found, key=lambda point: point[0])
    hit = [line.label for line in curve.lines if line.not_finite]
    total = sum(line.not_finite for line in curve.lines)
    more = f", and {count(total - 1, 'more point')} not finite" * (total > 1)
    where = f" ({', '.join(hit)})" * (len(curve.lines) > 1)
    return f"{encode_float(value)} at {axis} {int_if_whole(step)}{more}{where}"


class IntervalBar(NamedTuple):
    """Places in percent of a drawing's width. No change is in the middle."""

    low: float
    change: float
    high: float
    tolerance: float


def whisker(result: MetricVerdict) -> IntervalBar | None:
    if result.interval is None or result.reference is None or result.candidate is None:
        return None
    low, high = result.interval
    tolerance = abs(result.reference) * result.criterion.tolerance
    places = low, result.candidate - result.reference, high, tolerance
    if not all(map(math.isfinite, places)):
        return None
    reach = max(map(abs, places)) or 1
    return IntervalBar(*(round(50 + _REACH_PERCENT * (place / reach), 1) for place in places))
