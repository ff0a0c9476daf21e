"""Long curves in the cache, one entry per metric, so that each line of a file is parsed only once.

The store's files only grow. So an entry says up to where its file was read, and a later reading
goes on from there.
"""

import math
import operator
import os
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from ...model.gap import Gap
from ...model.metrics import EvenSeries, Series
from ..files import read_blocks
from ..journal import reading_rows
from ..metrics import METRICS, add_rows, read_series, read_summaries
from .index import CacheIndex

#: A smaller file is parsed in a few hundredths of a second.
INDEXED_BYTES = 1024 * 1024
_CHECKED_BYTES = 256

#: Adds the points in blocks of lines to some series, and returns how many lines were damaged.
#: In the third argument it may keep what it must know to go on from there.
Parser = Callable[[Iterable[bytes], dict[str, Series], dict[str, str]], int]
#: How far a file was read and the bytes just before that; then the file's size and time.
_Position = tuple[int, bytes, int, int]


def cached_series(
    folder: str, gaps: list[Gap], names: Collection[str] | None = None, as_times: bool = False
) -> dict[str, Series]:
    """What `read_series` gives. Damage is never cached, and so is reported every time."""
    path = os.path.join(folder, METRICS)
    if not _is_long(path):
        return read_series(folder, gaps, names, as_times)
    wanted = [name for name in read_summaries(folder, []) if names is None or name in names]
    if not wanted:
        return {} if names else read_series(folder, gaps, None, as_times)
    found: dict[str, Series] = {}
    with reading_rows(path, gaps) as skipped:
        index = _CachedFile(path, "times" if as_times else "logged")
        skipped.lines = index.read(
            found, wanted, lambda blocks, to, _: add_rows(blocks, to, names, as_times)
        )
    return found


def cached_printed(path: str, rules: object, parse: Parser) -> dict[str, Series]:
    """What `parse` finds in a log. The `repr` of `rules` must tell one parser from another."""
    found: dict[str, Series] = {}
    if _is_long(path):
        _CachedFile(path, f"printed {rules!a}").read(found, None, parse)
    else:
        parse(read_blocks(path), found, {})
    return found


def _is_long(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) >= INDEXED_BYTES


class _CachedFile:
    """What one parser found in one file."""

    def __init__(self, path: str, parser: str) -> None:
        self._path, self._parser = path, parser
        self._status = os.stat(path)
        self._offset = 0
        self._unfinished = b""
        self._context: dict[str, str] = {}

    def read(self, found: dict[str, Series], names: list[str] | None, parse: Parser) -> int:
        """Fill `found` with the named series, or all, and return the number of damaged lines."""
        self._load(found, names)
        start = self._offset
        damaged = parse(self._whole_lines(), found, self._context)
        if self._offset > start and not damaged:
            position = self._position(self._offset)
            for name, series in found.items():
                self._index(name).save({"mark": position, **(entry := _entry(series))})
                found[name] = _series(entry)  # Evenly spaced steps are quicker to go through.
            if names is None:
                contents = {"mark": position, "names": list(found), "context": self._context}
                self._index(None).save(contents)
        if self._unfinished:
            damaged += parse([self._unfinished], found, self._context)
        return damaged

    def _index(self, name: str | None) -> CacheIndex:
        return CacheIndex("series-3", f"{self._path} {self._parser} {name!a}")

    def _load(self, found: dict[str, Series], names: list[str] | None) -> None:
        """Fill `found` from the cache: all of the series or none, since they share one offset."""
        positions, contents = set(), {}
        if names is None:
            contents = self._index(None).load()
            names, positions = contents.get("names", []), {contents.get("mark")}
        for name in names:
            entry = self._index(name).load()
            positions.add(entry.get("mark"))
            if entry:
                found[name] = _series(entry)
        position = positions.pop()
        if position and not positions and self._is_still_valid(position):
            self._offset, self._context = position[0], contents.get("context", {})
        else:
            found.clear()

    def _position(self, offset: int) -> _Position:
        with open(self._path, "rb") as file:
            last_bytes = file.read(offset - file.seek(max(offset - _CHECKED_BYTES, 0)))
        return offset, last_bytes, self._status.st_size, self._status.st_mtime_ns

    def _is_still_valid(self, position: _Position) -> bool:
        """Whether the file is as it was, or was only added to."""
        now = self._position(position[0])
        return now == position or (now[1] == position[1] and now[2] > position[2])

    def _whole_lines(self) -> Iterator[bytes]:
        """The lines past the offset. A last line that its writer may yet finish is set aside."""
        for block in read_blocks(self._path, self._offset):
            end = block.rfind(b"\n") + 1
            lines = self._unfinished + block[:end]
            self._offset += len(lines)
            self._unfinished = block[end:]
            yield lines


def _entry(series: Series) -> dict[str, Any]:
    steps = _as_range(series.steps) or series.steps.tobytes()
    head = {"evidence": series.evidence, "first_step": series.first_step}
    values = series.value_bytes() if isinstance(series.values, array) else series.values
    return {**head, "steps": steps, "values": values}


def _series(entry: dict[str, Any]) -> Series:
    if isinstance(entry["steps"], tuple):
        series: Series = EvenSeries(entry["evidence"], range(*entry["steps"]))
    else:
        series = Series(entry["evidence"])
        series.steps.frombytes(entry["steps"])
    series.first_step = entry["first_step"]
    values = entry["values"]
    series.values = array("d", values) if isinstance(values, bytes) else values
    return series


def _as_range(steps: "array[float]") -> tuple[int, int, int] | None:
    """The arguments of the `range` that gives these steps, if one does."""
    if len(steps) < 2 or not all(map(math.isfinite, steps[:2])):
        return None
    first, stride = int(steps[0]), int(steps[1]) - int(steps[0]) or 1
    arguments = first, first + len(steps) * stride, stride
    return arguments if all(map(operator.eq, steps, range(*arguments))) else None
