"""What the templates need to draw a chart, or an interval."""

import json
import math
from collections.abc import Iterable

from markupsafe import Markup

from ...analysis.metrics.charts import Chart, Curve
from ...model.codec import encode_float
from ...model.metrics import int_if_whole
from ...model.named_tuple import NamedTuple
from ...text.plural import count
from ...workflows.compare.verdict.records import MetricVerdict
from ..formatting import numbers

#: More digits than a screen can show, in half the bytes of full precision.
_DIGITS = 7
#: How far an interval may extend on either side of its drawing's middle.
_HALF_WIDTH_PERCENT = 46


def data(chart: Chart) -> Markup:
    """A chart's points as JSON for `report.js`. It holds only numbers, never a user's text."""
    return Markup(json.dumps(curves_data(chart.curves), separators=(",", ":")))


def curves_data(curves: Iterable[Curve]) -> list[dict[str, object]]:
    return [
        {
            "lines": [_columns(line.points) for line in curve.lines],
            "spread": _columns(curve.spread),
        }
        for curve in curves
    ]


def _columns(rows: Iterable[tuple[float, ...]]) -> list[list[float | str]]:
    """Transpose rows into rounded columns. The first column holds steps, which stay exact."""
    return [
        [
            encode_float(float(f"{value:.{_DIGITS}g}")) if number else int_if_whole(value)
            for value in column
        ]
        for number, column in enumerate(zip(*rows, strict=True))
    ]


def last_values(chart: Chart) -> list[str | None]:
    """Each curve's last value. For a curve of several runs, it is their mean."""
    texts = iter(numbers(*(curve.last for curve in chart.curves if curve.lines)))
    return [next(texts) if curve.lines else None for curve in chart.curves]


def not_finite_text(curve: Curve, axis: str) -> str | None:
    points = (point for line in curve.lines if line.not_finite for point in line.points)
    found = [point for point in points if not math.isfinite(point[1])]
    if not found:
        return None
    step, value = min(found, key=lambda point: point[0])
    labels = [line.label for line in curve.lines if line.not_finite]
    total = sum(line.not_finite for line in curve.lines)
    more = f", and {count(total - 1, 'more point')} not finite" if total > 1 else ""
    where = f" ({', '.join(labels)})" if len(curve.lines) > 1 else ""
    when = f"{step:g} s" if axis == "seconds" else f"{axis} {int_if_whole(step)}"
    return f"{encode_float(value)} at {when}{more}{where}"


class IntervalBar(NamedTuple):
    """Positions in percent of the drawing's width. The middle stands for no change."""

    low: float
    change: float
    high: float
    tolerance: float


def interval_bar(result: MetricVerdict) -> IntervalBar | None:
    if result.interval is None or result.reference is None or result.candidate is None:
        return None
    low, high = result.interval
    tolerance = abs(result.reference) * result.criterion.tolerance
    positions = low, result.candidate - result.reference, high, tolerance
    if not all(map(math.isfinite, positions)):
        return None
    widest = max(map(abs, positions)) or 1
    return IntervalBar(
        *(round(50 + _HALF_WIDTH_PERCENT * (position / widest), 1) for position in positions)
    )
