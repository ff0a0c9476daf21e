"""Metrics as curves in a terminal, as CSV and as JSON."""

import csv
import itertools
import json
import math
from collections.abc import Iterator, Mapping
from typing import TextIO

from rich.console import RenderableType
from rich.text import Text

from ...analysis.metrics.charts import downsample
from ...model.codec import encode_float
from ...model.metrics import Series, int_if_whole
from ...text.plural import count
from ..formatting import numbers, spreadsheet_text
from .widgets import plain

_HEIGHT = 13
_MAX_WIDTH = 120
_POINTS_AT_A_TIME = 4096
#: plotext overflows when it scales an axis to larger numbers.
_MAX_DRAWN = 1e300


def json_pieces(series: Mapping[str, Series]) -> Iterator[str]:
    """An object with each metric's `[step, value]` points, a few thousand of them at a time."""
    yield "{"
    for number, (name, points) in enumerate(series.items()):
        yield f"{', ' if number else ''}{json.dumps(name)}: ["
        pairs, separator = ((step, encode_float(value)) for step, value in points), ""
        while some := list(itertools.islice(pairs, _POINTS_AT_A_TIME)):
            yield separator + json.dumps(some, allow_nan=False)[1:-1]
            separator = ", "
        yield "]"
    yield "}"


def write_csv(series: Mapping[str, Series], stream: TextIO) -> None:
    """Write a row per point. That suits metrics that have different steps, or repeat a step."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(("metric", "step", "value"))
    for name, points in series.items():
        cell = spreadsheet_text(name)
        writer.writerows((cell, step, encode_float(value)) for step, value in points)


def curves(series: Mapping[str, Series], width: int, *, can_draw: bool) -> Iterator[RenderableType]:
    """For each metric, a line of summary and, unless it is constant, a plot."""
    for number, (name, points) in enumerate(series.items()):
        finite = [value for value in points.values if math.isfinite(value)]
        facts = [f"last {numbers(points.values[-1])[0]} at step {int_if_whole(points.steps[-1])}"]
        if len(finite) > 1:
            facts.append("range {} to {}".format(*numbers(min(finite), max(finite))))
        facts.append(f"{count(len(points), 'point')} {points.evidence}")
        if len(finite) < len(points):
            facts.append(f"{len(points) - len(finite):,} not finite")
        if number:
            yield Text()
        yield Text.assemble(plain(name, "bold"), "  ", ", ".join(facts))
        if can_draw and finite and 0 < max(finite) - min(finite) < _MAX_DRAWN:
            yield Text(_plot(points, min(width, _MAX_WIDTH)), no_wrap=True)


def _plot(points: Series, width: int) -> str:
    import plotext  # It takes longer to import than everything else together.

    kept = downsample(points.steps, points.values, 2 * width)
    drawn = [
        (step, value) for step, value in kept if abs(step) < _MAX_DRAWN and math.isfinite(value)
    ]
    if not drawn:
        return ""
    steps, values = zip(*drawn, strict=True)
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(width, _HEIGHT)
    signal = figure.signal(list(steps), list(values), marker="braille")
    signal.lines()
    figure.draw(signal)
    first, last = min(steps), max(steps)
    if all(step.is_integer() for step in steps):
        ticks = sorted({round(first + (last - first) * n / 4) for n in range(5)})
        figure.ruler("x").ticks(ticks, list(map(str, ticks)))
    return str(figure.build().string(colorless=True)).rstrip()
