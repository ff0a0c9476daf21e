"""Parses rows of metrics, many at a time."""

import collections
import contextlib
import functools
import json
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import isfinite
from typing import Any

from ..model.metrics import MAX_EXACT_FLOAT, float_if_lossless
from .c_libraries import c_function
from .journal import SkippedLines

#: The objects of so much text stay in the processor's cache, and die young.
_BATCH_BYTES = 32 * 1024
#: Less text is parsed sooner than the library is loaded.
_MIN_UNIFORM_BYTES = 8 * 1024
#: In the layout of a row, it stands for a number. `json` writes no such character.
_NUMBER = "\x01"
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
            uniform = _parse_uniform(batch, as_times)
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


def _parse_uniform(batch: bytes, as_times: bool) -> list[tuple[str, Column]] | None:
    """Rows as `log` writes them, with the same names and finite values, need no JSON parser.

    If they are not all so, it gives None or raises.
    """
    if len(batch) < _MIN_UNIFORM_BYTES or (read_rows := _compiled_reader()) is None:
        return None
    first, count = json.loads(batch[: batch.find(b"\n")]), batch.count(b"\n")
    names, has_steps = tuple(first["values"]), first["step"] is not None
    keys = ",".join(f"{json.dumps(name)}:{_NUMBER}" for name in names)
    step = _NUMBER if has_steps else "null"
    layout = f'{{"step":{step},"time_ms":{_NUMBER},"values":{{{keys}}}}}\n'
    if (size := count * layout.count(_NUMBER)) > len(batch):
        return None
    numbers = array("d", [0]) * size
    if not read_rows(batch, len(batch), layout.encode(), count, numbers.buffer_info()[0]):
        return None
    parts = [numbers[start : start + count] for start in range(0, size, count)]
    steps, (times, *values) = parts.pop(0) if has_steps else [None] * count, parts
    return [
        (name, (steps, times if as_times else column))
        for name, column in zip(names, values, strict=True)
    ]


@functools.cache
def _compiled_reader() -> Callable[[bytes, int, bytes, int, int], bool] | None:
    """That of rows.c. None if there is no library for this machine."""
    types = "c_bool", "c_char_p", "c_size_t", "c_char_p", "c_size_t", "c_void_p"
    return c_function(os.path.dirname(__file__), "librows", "samerun_read_rows", *types)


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
