"""Parses rows of metrics, many at a time."""

import collections
import contextlib
import functools
import json
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from math import hypot, isfinite
from typing import Any

from ..model.metrics import MAX_EXACT_FLOAT, float_if_lossless
from .journal import SkippedLines

#: The objects of so much text stay in the processor's cache, and die young.
_BATCH_BYTES = 32 * 1024
#: For more names or less text, a pattern costs more to compile than it saves.
_MAX_UNIFORM_NAMES, _MIN_UNIFORM_BYTES = 32, 8 * 1024
_NUMBER = b"0123456789+-.e"
BAD_ROW = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

#: Some points of one metric: their steps, each a number or None, and their values.
Column = tuple[Sequence[Any], Sequence[float]]


def columns(
    blocks: Iterable[bytes], skipped: SkippedLines, as_times: bool = False
) -> Iterator[tuple[str, Column]]:
    """Each metric's points by its name, in order and a few at a time.

    `as_times` gives the time of each point, in milliseconds, in place of its value.
    """
    for batch in (batch for block in blocks for batch in _batches(block)):
        uniform = None
        with contextlib.suppress(*BAD_ROW):
            uniform = None if as_times else _parse_uniform(batch)
        yield from uniform or _parse_batch(batch.splitlines(), skipped, as_times)


def _batches(block: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(block):
        end = block.find(b"\n", start + _BATCH_BYTES) + 1 or len(block)
        yield block[start:end]
        start = end


def _parse_batch(
    lines: list[bytes], skipped: SkippedLines, as_times: bool
) -> list[tuple[str, Column]]:
    """Damaged rows are found by halving."""
    try:
        return _parse_json(lines, as_times)
    except BAD_ROW:
        if half := len(lines) // 2:
            halves = lines[:half], lines[half:]
            return [column for one in halves for column in _parse_batch(one, skipped, as_times)]
        skipped.lines += 1
        return []


def _parse_uniform(batch: bytes) -> list[tuple[str, Column]] | None:
    """Rows as `log` writes them, with the same names and finite values, need no JSON parser.

    That saves over half of their cost. If they are not all so, it gives None or raises.
    """
    if len(batch) < _MIN_UNIFORM_BYTES:
        return None
    first = json.loads(batch[: batch.find(b"\n")])
    names, has_steps = tuple(first["values"]), first["step"] is not None
    # The text of a row around its numbers. With only digits between, the pattern can be a lax one.
    keys = ",".join(f"{json.dumps(name)}:\0" for name in names)
    template = f'{{"step":\0,"time_ms":\0,"values":{{{keys}}}}}\n'.encode()
    row = template.replace(b"\0", b"" if has_steps else b"null", 1).translate(None, _NUMBER + b"\0")
    rest = batch.translate(None, _NUMBER)
    count = len(rest) // len(row)
    if len(names) > _MAX_UNIFORM_NAMES or rest != row * count:
        return None
    # For each row: what stood before it, its step, and its values.
    fields, width = _pattern(template).split(batch), len(names) + 2
    if len(fields) != count * width + 1 or any(fields[::width]):
        return None
    steps = json.loads(b"[%b]" % b",".join(fields[1::width]))
    steps = array("d", steps) if has_steps else steps
    values = [array("d", map(float, fields[place::width])) for place in range(2, width)]
    if has_steps and not isfinite(sum(steps)):
        return None
    if any(hypot(*column) >= MAX_EXACT_FLOAT for column in values):  # One may be no float.
        return None
    return [(name, (steps, column)) for name, column in zip(names, values, strict=True)]


@functools.lru_cache(maxsize=64)
def _pattern(template: bytes) -> re.Pattern[bytes]:
    """Each NUL in the template stands for a number. All but the time are captured."""
    start, *after_numbers = template.split(b"\0")
    parts = [re.escape(start)]
    for place, after in enumerate(after_numbers):
        parts += b"[0-9]+" if place == 1 else b"([^%c]+)" % after[0], re.escape(after)
    return re.compile(b"".join(parts))


def _parse_json(lines: list[bytes], as_times: bool) -> list[tuple[str, Column]]:
    points: dict[str, list[Any]] = collections.defaultdict(list)
    for row in json.loads(b"[%b]" % b",".join(lines)):
        step = row["step"]
        if step is not None and not isfinite(step := float(step)):
            raise ValueError("no recorder writes such a step")
        for name, value in row["values"].items():
            points[name] += step, row["time_ms"] if as_times else value
    return [(name, (flat[::2], _floats(flat[1::2]))) for name, flat in points.items()]


def _floats(values: list[Any]) -> Sequence[float]:
    """An array, unless one of them must stay a whole number."""
    try:
        floats = array("d", values)
    except TypeError:  # What is not finite is stored as a string.
        floats = array("d", map(float, values))
    if sum(map(abs, floats)) < MAX_EXACT_FLOAT:
        return floats
    kept = list(map(float_if_lossless, values))
    return kept if int in map(type, kept) else floats
