"""The charts of `ui`: a part of some runs' curves, or only what is new in them."""

import bisect
import functools
import itertools
import math
import zlib
from array import array
from collections.abc import Sequence
from typing import Literal

from ...analysis.metrics.charts import Chart, Curve, chart, downsample
from ...analysis.metrics.merge import goes_forwards
from ...model.metrics import Series
from ...model.named_tuple import NamedTuple
from ...runs.metrics import series_of
from ...runs.open import read_run
from ..browse.index import RunRow
from .runs import folder_to_serve

Axis = Literal["step", "point", "seconds"]

#: A line is thinned to about one stretch for each pixel, and to fewer in a crowded chart.
_MAX_STRETCHES, _MIN_STRETCHES, _SHARED_STRETCHES = 600, 100, 10_000
#: At 100,000 points each, so many curves take 400 MB.
_HELD_CURVES = 256


class ChartRequest(NamedTuple):
    metric: str
    #: The runs of each curve.
    groups: tuple[tuple[RunRow, ...], ...]
    by_time: bool = False
    #: The share of the chart's width over which each curve is averaged.
    smoothing: float = 0.0
    zoom: tuple[float, float] | None = None
    #: Rules for printed metrics, beside each run's own.
    scrape: tuple[str, ...] = ()

    @property
    def is_live(self) -> bool:
        return any(map(_is_running, (row for group in self.groups for row in group)))


class ChartAnswer(NamedTuple):
    chart: Chart
    axis: Axis
    #: Says which points were given, so that the next request gets only later ones.
    cursor: str
    is_zoomed: bool = False
    #: Only what has changed since the cursor that was given, or None if all must be drawn anew.
    additions: list[Curve] | None = None


class _RunCurve(NamedTuple):
    series: Series
    attempt: int
    goes_forwards: bool
    #: Each point's time since the run began. None if not asked for, or if it was only printed.
    seconds: "array[float] | None"


def answer_chart(request: ChartRequest, cursor: str = "") -> ChartAnswer:
    found = [
        {_label(row): curve for row in group if (curve := _curve_of(row, request))}
        for group in request.groups
    ]
    curves = [curve for group in found for curve in group.values()]
    axis = _axis_of(curves, request.by_time)
    groups = [{name: _on_axis(curve, axis) for name, curve in group.items()} for group in found]
    stretches = min(max(_SHARED_STRETCHES // max(len(curves), 1), _MIN_STRETCHES), _MAX_STRETCHES)
    shape = " ".join((axis, *(f"{run}.{c.attempt}" for g in found for run, c in g.items())))
    counts = [len(curve.series) for curve in curves]
    now = f"{zlib.crc32(ascii(shape).encode())}:{','.join(map(str, counts))}"
    known = _counts_in(cursor, now, counts)
    if request.zoom:
        zoom = request.zoom
        groups = [{name: _within(one, *zoom) for name, one in group.items()} for group in groups]
    whole = chart(request.metric, groups, stretches, smoothing=request.smoothing)
    if known is None or request.zoom:
        return ChartAnswer(whole, axis, now, is_zoomed=bool(request.zoom))
    left = iter(known)
    additions = [
        _additions(curve, [(one, next(left)) for one in group.values()], request.smoothing)
        for curve, group in zip(whole.curves, groups, strict=True)
    ]
    return ChartAnswer(whole, axis, now, additions=additions)


def _counts_in(cursor: str, now: str, counts: list[int]) -> list[int] | None:
    """How many points of each line the page has. None unless the lines have only grown since."""
    shape, _, listed = cursor.partition(":")
    known = [int(count) for count in listed.split(",") if count.isdecimal() and len(count) < 19]
    if shape != now.partition(":")[0] or len(known) != len(counts):
        return None
    return known if all(0 < old <= new for old, new in zip(known, counts, strict=True)) else None


def _additions(curve: Curve, runs: list[tuple[Series, int]], smoothing: float) -> Curve:
    """The new points of each line, and the spread from where they alter it."""
    lines = [
        line._replace(points=downsample(one.steps[known:], one.values[known:], _MIN_STRETCHES))
        for line, (one, known) in zip(curve.lines, runs, strict=True)
    ]
    start = min((one.steps[known - 1] for one, known in runs if known < len(one)), default=None)
    if start is None:
        return Curve(lines, [])
    first = bisect.bisect_left(curve.spread, start, key=lambda row: row.step)
    reach = math.ceil(smoothing * len(curve.spread) / 2)
    return Curve(lines, curve.spread[max(first - reach, 0) :] or curve.spread[-1:])


def _axis_of(curves: Sequence[_RunCurve], by_time: bool) -> Axis:
    if by_time and all(curve.seconds for curve in curves):
        return "seconds"
    return "step" if all(curve.goes_forwards for curve in curves) else "point"


def _on_axis(curve: _RunCurve, axis: Axis) -> Series:
    if axis == "step":
        return curve.series
    moved = curve.series.first(len(curve.series))
    moved.steps = array("d", range(len(moved)) if axis == "point" else curve.seconds or ())
    return moved


def _within(series: Series, start: float, end: float) -> Series:
    """With one more point on each side, so that the line reaches the chart's edges."""
    first = max(bisect.bisect_left(series.steps, start) - 1, 0)
    last = bisect.bisect_right(series.steps, end) + 1
    part = Series(series.evidence)
    part.steps, part.values = series.steps[first:last], series.values[first:last]
    return part


def _label(row: RunRow) -> str:
    return " ".join(filter(None, (row.data["name"], row.data["id"])))


def _is_running(row: RunRow) -> bool:
    return bool(row.data["status"] == "running")


def _curve_of(row: RunRow, request: ChartRequest) -> _RunCurve | None:
    """A run that changes gets a new row, so a curve that is held for a row is never out of date."""
    read = _read_curve if _is_running(row) else _held_curve
    return read(row, request.metric, request.by_time, request.scrape)


def _read_curve(
    row: RunRow, metric: str, by_time: bool, scrape: tuple[str, ...]
) -> _RunCurve | None:
    stored = read_run(folder_to_serve(row), with_files=False)
    names = {metric, metric.partition("#")[0]}
    series = series_of(stored, [], scrape, names=names).get(metric)
    if not series:
        return None
    seconds = None
    if by_time and series.evidence == "logged":
        times = series_of(stored, [], names=names, as_times=True).get(metric)
        if times and len(times) >= len(series):  # A running run may have logged more by now.
            began = stored.run.attempts[0].started or stored.run.info.created
            moments = itertools.accumulate(times.values[: len(series)], max)  # Clocks get set back.
            seconds = array("d", (round(moment / 1000 - began, 3) for moment in moments))
    return _RunCurve(series, stored.run.last.number, goes_forwards(series.steps), seconds)


_held_curve = functools.lru_cache(maxsize=_HELD_CURVES)(_read_curve)
