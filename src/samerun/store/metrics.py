"""A process's metrics: one line per `log` call, and a summary that spares readers the lines."""

import _thread
import collections
import contextlib
import json
import os
from array import array
from collections.abc import Collection, Iterable, Iterator
from math import isfinite
from time import time_ns
from typing import Any, Literal

from ..model.codec import FORMAT, decode, dumps, encode, encode_float, loads
from ..model.errors import FormatError, NewerFormatError, reason
from ..model.gap import Gap
from ..model.metrics import Series, Summary, float_if_lossless
from .files import Appender, read_blocks, read_whole, write_atomically
from .journal import JournalWriter, SkippedLines, damage_gap, read_tail, reading_rows
from .rows import BAD_ROW, columns

METRICS = "metrics.jsonl"
SUMMARY = "summary.json"

#: The summary is renewed after this many bytes of rows, which bounds what `ls` must read.
_SUMMARY_EVERY_BYTES = 4 * 1024 * 1024
_MAX_LAYOUTS = 1024
_OPENING_BYTES = 128 * 1024

Number = int | float
Row = tuple[float | None, dict[str, float]]
#: Whether a checked row was given to `log`, or captured on its way to a tracker.
RowOrigin = Literal["given", "captured", None]


class _Layout:
    """The rows that hold one sequence of names. Filling in its template is most of a `log`."""

    __slots__ = ("count", "latest", "names", "template")

    def __init__(self, names: tuple[str, ...]) -> None:
        fields = ",".join(json.dumps(name).replace("%", "%%") + ":%a" for name in names)
        self.template = ('{"step":%a,"time_ms":%d,"values":{' + fields + "}}\n").encode()
        self.names, self.count = names, 0
        #: Where the latest row ends in the file, its step and its values.
        self.latest: tuple[int, Number | None, tuple[Number, ...]] = (0, None, ())


class _NonFinite(float):
    def __repr__(self) -> str:
        return f'"{encode_float(self)}"'


class _Null:
    def __repr__(self) -> str:
        return "null"


_NULL = _Null()
_are_plain = frozenset({float, int}).issuperset


class MetricsWriter:
    """Appends rows to a process's metrics file, and keeps its summary up to date."""

    def __init__(self, journal: JournalWriter) -> None:
        self._journal = journal
        self._file = Appender(os.path.join(journal.folder, METRICS), journal.on_error)
        self._lock = _thread.RLock()
        self.size_bytes = 0
        self._summarised_bytes = 0
        self._summaries: dict[str, Summary] = {}
        self._layouts: dict[tuple[object, ...], _Layout] = {}

    def write(self, row: dict[str, Any], step: Number | None, checked: RowOrigin = None) -> bool:
        """Append a row, and return True.

        Unless the row was `checked` to be plain numbers by name, it is taken only where that is
        quick to see: finite floats and ints, under names that were `given` before.
        """
        values = tuple(row.values())
        with self._lock:
            layout = self._layout(tuple(row), checked) if checked else self._layouts.get(tuple(row))
            if layout is None:
                return False
            if not checked and not (_are_plain(map(type, values)) and isfinite(sum(values))):
                return False
            if checked and not all(map(isfinite, values)):
                values = tuple(value if isfinite(value) else _NonFinite(value) for value in values)
            head = (_NULL if step is None else step, time_ns() // 1_000_000)
            line = layout.template % (head + values)
            self._file.write(line)
            self.size_bytes = size = self.size_bytes + len(line)
            layout.count += 1
            layout.latest = size, step, values
            if size - self._summarised_bytes > _SUMMARY_EVERY_BYTES:
                self._summarise()
        return True

    def _layout(self, names: tuple[str, ...], checked: RowOrigin) -> _Layout:
        key = names if checked == "given" else (names,)
        if key not in self._layouts:
            self._journal.open()
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._summarise()
                self._layouts.clear()
            self._layouts[key] = _Layout(names)
        return self._layouts[key]

    def _summarise(self) -> None:
        self._summarised_bytes = self.size_bytes
        for layout in sorted(self._layouts.values(), key=lambda layout: layout.latest[0]):
            if layout.count:
                _, step, values = layout.latest
                last = dict(zip(layout.names, map(float_if_lossless, values), strict=True))
                _tally(self._summaries, (step, last), layout.count)
                layout.count = 0
        if not self._file.unwritten:
            summary = {
                "format": FORMAT,
                "size": self.size_bytes,
                "metrics": encode(self._summaries),
            }
            with contextlib.suppress(OSError):
                write_atomically(os.path.join(self._journal.folder, SUMMARY), dumps(summary))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> int:
        """Finish the file, and return the number of rows that the disk would not take."""
        with self._lock:
            self._file.close()
            if self.size_bytes > self._summarised_bytes:
                self._summarise()
            return self._file.unwritten


def _tally(summaries: dict[str, Summary], row: Row, count: int = 1) -> None:
    step, values = row
    for name, value in values.items():
        total = count + (summaries[name].count if name in summaries else 0)
        summaries[name] = Summary(total, value, total - 1 if step is None else step)


def has_metrics(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, METRICS))


def read_series(
    folder: str, gaps: list[Gap], names: Collection[str] | None = None, as_times: bool = False
) -> dict[str, Series]:
    """Every point of a recorder's metrics, or of those named. Damage is added to `gaps`."""
    series: dict[str, Series] = {}
    with reading_rows(path := os.path.join(folder, METRICS), gaps) as skipped:
        skipped.lines = add_rows(read_blocks(path), series, names, as_times)
    return series


def add_rows(
    blocks: Iterable[bytes],
    series: dict[str, Series],
    names: Collection[str] | None,
    as_times: bool = False,
) -> int:
    """Add the points in blocks of rows to their series, and return the number of damaged rows."""
    skipped = SkippedLines()
    for name, (steps, values) in columns(blocks, skipped, as_times):
        if names is not None and name not in names:
            continue
        if name not in series:
            series[name] = Series("logged")
        points = series[name]
        if points.first_step is None:
            points.first_step = next((step for step in steps if step is not None), None)
        if not isinstance(steps, array) and None in steps:
            steps = [n if step is None else step for n, step in enumerate(steps, len(points))]
        points.steps.extend(steps)
        points.add_values(values)
    return skipped.lines


def names_in_last_rows(folder: str, count: int) -> Iterator[list[str]]:
    """The metrics of each of a recorder's last rows, from the last one backwards."""
    rows = read_tail(os.path.join(folder, METRICS), count).splitlines(keepends=True)
    for row in reversed(rows[-count:]):
        yield [name for name, _ in columns([row], SkippedLines())]


class FirstSteps:
    """The first two steps of each metric. A file is read only as far as those asked for need."""

    def __init__(self, folder: str) -> None:
        self._path, self._offset = os.path.join(folder, METRICS), 0
        self._steps: dict[str, list[float | None]] = collections.defaultdict(list)

    def of(self, name: str, count: int) -> list[float | None]:
        """The first steps of a metric that has `count` points. Empty if they cannot be read."""
        with contextlib.suppress(OSError):
            while len(self._steps[name]) < min(count, 2):
                block = next(read_blocks(self._path, self._offset, _OPENING_BYTES), b"")
                if not block:
                    return []
                self._offset += len(block)
                for other, (steps, _) in columns([block], SkippedLines()):
                    self._steps[other] = [*self._steps[other], *steps[:2]][:2]
            return self._steps[name]
        return []


def read_summaries(folder: str, gaps: list[Gap]) -> dict[str, Summary]:
    """The count and last value of each metric, from the summary and the rows that came after."""
    rows, path = os.path.join(folder, METRICS), os.path.join(folder, SUMMARY)
    summaries: dict[str, Summary] = {}
    offset = 0
    try:
        data = loads(read_whole(path))
        size = decode(int, data.get("size"))
        if _ends_a_row(rows, size):
            summaries, offset = decode(dict[str, Summary], data.get("metrics")), size
        else:
            gaps.append(damage_gap(rows, "it is shorter than, or unlike, what was written"))
    except FileNotFoundError:
        pass
    except (OSError, FormatError) as error:
        gaps.append(damage_gap(path, reason(error)))
    except NewerFormatError as error:
        raise NewerFormatError(f"{path} was {error}") from None
    with reading_rows(rows, gaps) as skipped:
        for name, (steps, values) in columns(read_blocks(rows, offset), skipped):
            _tally(summaries, (steps[-1], {name: values[-1]}), len(values))
    return summaries


def last_values(folder: str) -> dict[str, float] | None:
    """Each metric's last value, from the summary alone. None unless that covers every row."""
    with contextlib.suppress(OSError, FormatError, NewerFormatError, *BAD_ROW):
        data = loads(read_whole(f"{folder}/{SUMMARY}"))
        if data["size"] == os.path.getsize(f"{folder}/{METRICS}"):
            return {name: float(summary["last"]) for name, summary in data["metrics"].items()}
    return None


def _ends_a_row(path: str, offset: int) -> bool:
    try:
        with open(path, "rb") as file:
            file.seek(offset - 2)
            return file.read(2) == b"}\n"
    except (OSError, ValueError):
        return False
