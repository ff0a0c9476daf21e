"""A process's metrics: one line per `log` call, and a summary that spares readers the lines."""

import _thread
import contextlib
import json
import os
from collections.abc import Collection, Iterator
from math import isfinite
from time import time_ns
from typing import Any, Literal

from ..model.codec import FORMAT, decode, dumps, encode, encode_float, loads
from ..model.errors import FormatError, NewerFormatError, reason
from ..model.metrics import Series, Summary
from ..model.setup import Gap
from .files import Appender, read_blocks, read_whole, write_whole
from .journal import JournalWriter, damage, reading_rows

METRICS = "metrics.jsonl"
SUMMARY = "summary.json"

#: The summary is renewed after this many bytes of rows, which bounds what `ls` must read.
_SUMMARY_EVERY_BYTES = 4 * 1024 * 1024
_MAX_LAYOUTS = 1024

Number = int | float
Row = tuple[float | None, dict[str, float]]
#: Whether a checked row was given to `log`, or captured on its way to a tracker.
Checked = Literal["given", "captured", None]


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
    def __init__(self, journal: JournalWriter) -> None:
        self._journal = journal
        self._file = Appender(os.path.join(journal.folder, METRICS), journal.on_error)
        self._lock = _thread.RLock()
        self._size_bytes = 0
        self._summarised_bytes = 0
        self._summaries: dict[str, Summary] = {}
        self._layouts: dict[tuple[object, ...], _Layout] = {}

    def write(self, row: dict[str, Any], step: Number | None, checked: Checked = None) -> bool:
        """Append a row, and return True.

        Unless the row was `checked` to be plain numbers by name, it is taken only where that is
        quick to see: finite floats and ints, under names that were `given` before.
        """
        values = tuple(row.values())
        with self._lock:
            layout = self._layouts.get(tuple(row))
            if checked:
                layout = self._layout(tuple(row), checked)
                values = tuple(value if isfinite(value) else _NonFinite(value) for value in values)
            elif layout is None or not (_are_plain(map(type, values)) and isfinite(sum(values))):
                return False
            head = (_NULL if step is None else step, time_ns() // 1_000_000)
            line = layout.template % (head + values)
            self._file.write(line)
            self._size_bytes = size = self._size_bytes + len(line)
            layout.count += 1
            layout.latest = size, step, values
            if size - self._summarised_bytes > _SUMMARY_EVERY_BYTES:
                self._summarise()
        return True

    def _layout(self, names: tuple[str, ...], checked: Checked) -> _Layout:
        key = names if checked == "given" else (names,)
        if key not in self._layouts:
            self._journal.open()
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._summarise()
                self._layouts.clear()
            self._layouts[key] = _Layout(names)
        return self._layouts[key]

    def _summarise(self) -> None:
        self._summarised_bytes = self._size_bytes
        for layout in sorted(self._layouts.values(), key=lambda layout: layout.latest[0]):
            if layout.count:
                _, step, values = layout.latest
                last = dict(zip(layout.names, map(float, values), strict=True))
                _tally(self._summaries, (step, last), layout.count)
                layout.count = 0
        if not self._file.unwritten:
            summary = {
                "format": FORMAT,
                "size": self._size_bytes,
                "metrics": encode(self._summaries),
            }
            with contextlib.suppress(OSError):
                write_whole(os.path.join(self._journal.folder, SUMMARY), dumps(summary))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> int:
        """Finish the file, and return the number of rows that the disk would not take."""
        with self._lock:
            self._file.close()
            if self._size_bytes > self._summarised_bytes:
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
    folder: str, gaps: list[Gap], names: Collection[str] | None = None
) -> dict[str, Series]:
    """Every point of a recorder's metrics, or of those named. Damage is added to `gaps`."""
    series: dict[str, Series] = {}
    for step, values in _read_rows(os.path.join(folder, METRICS), 0, gaps):
        for name, value in values.items():
            if name in series:
                series[name].add(step, value)
            elif names is None or name in names:
                series[name] = Series("logged")
                series[name].add(step, value)
    return series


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
            gaps.append(damage(rows, "it is shorter than, or unlike, what was written"))
    except FileNotFoundError:
        pass
    except (OSError, FormatError) as error:
        gaps.append(damage(path, reason(error)))
    except NewerFormatError as error:
        raise NewerFormatError(f"{path} was {error}") from None
    for row in _read_rows(rows, offset, gaps):
        _tally(summaries, row)
    return summaries


def _ends_a_row(path: str, offset: int) -> bool:
    try:
        with open(path, "rb") as file:
            file.seek(offset - 2)
            return file.read(2) == b"}\n"
    except (OSError, ValueError):
        return False


def _read_rows(path: str, offset: int, gaps: list[Gap]) -> Iterator[Row]:
    with reading_rows(path, gaps) as skipped:
        for block in read_blocks(path, offset):
            lines = block.splitlines()
            try:  # One call for many lines is several times quicker.
                yield from [_row(data) for data in json.loads(b"[%b]" % b",".join(lines))]
            except _BAD_ROW:
                for line in lines:
                    try:
                        yield _row(json.loads(line))
                    except _BAD_ROW:
                        skipped.lines += 1


_BAD_ROW = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def _row(data: Any) -> Row:
    step, values = data["step"], data["values"]
    for name, value in values.items():
        if type(value) is not float:
            values[name] = float(value)
    return (None if step is None else float(step), values)
