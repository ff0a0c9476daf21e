"""What users give to `log`, made into rows of plain numbers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isfinite
from typing import Any

from ...store.metrics import MetricsWriter, Number
from ..core.event_writer import EventWriter
from .deduplicate import MetricDeduplicator, MetricSource

MAX_NAME_LENGTH = 1_000
MAX_NAMES = 50_000
MAX_DEPTH = 16

_TOO_MANY = "some metrics", f"a process records only its first {MAX_NAMES:,} names"

OnSkipped = Callable[[str, str], None]


class MetricLog:
    """Checks the rows that a process logs, and writes them to its metrics file."""

    def __init__(self, writer: EventWriter) -> None:
        self._writer = writer
        self._deduplicator = MetricDeduplicator()
        self._names: set[str] = set()
        self.file = MetricsWriter(writer.journal)

    def restart(self) -> None:
        """Continue in the writer's new journal."""
        self.file = MetricsWriter(self._writer.journal)

    def log(self, values: Any, step: Any) -> None:
        """Record a row from `Run.log`. It never raises."""
        try:
            is_simple = type(values) is dict and (type(step) is int or step is None)
            if is_simple and self.file.write(values, step):
                return
            if row := flatten_numbers(values, self._skipped):
                step = self._step(step)
                if row := self._deduplicator.filter_logged(self._limit_names(row), step):
                    self.file.write(row, step, "given")
        except Exception as error:
            self._writer.add_failure("metric", "a row of metrics", error)

    def capture(self, source: MetricSource, row: dict[str, Number], step: Any) -> None:
        """Record what a tracker or trainer was given, less what is on record already."""
        step = self._step(step)
        if row := self._deduplicator.filter_captured(source, self._limit_names(row), step):
            self.file.write(row, step, "captured")

    def number_curves(self, sources: Sequence[MetricSource], row: dict[str, Number]) -> None:
        """Before the last of the `sources` logs the row, keep a number for each earlier one."""
        self._deduplicator.number_curves(sources, self._limit_names(row))

    def _limit_names(self, row: dict[str, Number]) -> dict[str, Number]:
        """Drop names past `MAX_NAMES`, so that `f"loss_{step}"` cannot use ever more memory."""
        if self._names.issuperset(row):
            return row
        new = [name for name in row if name not in self._names]
        room = MAX_NAMES - len(self._names)
        self._names.update(new[:room])
        if len(new) > room:
            self._skipped(*_TOO_MANY)
        return {name: value for name, value in row.items() if name in self._names}

    def _step(self, step: Any) -> Number | None:
        number = to_step(step)
        if number is None and step is not None:
            self._skipped(
                "a step", f"{_type_phrase(step)} is no step, so its points are counted instead"
            )
        return number

    def _skipped(self, what: str, why: str) -> None:
        self._writer.add_gap("metric", what, why, loud=True)


def flatten_numbers(values: Any, on_skipped: OnSkipped) -> dict[str, Number]:
    """Each number in nested mappings, by name. `on_skipped` is told what is left out, and why."""
    if _is_flat_row_of_floats(values):  # As from a library, at each step or round.
        return {name: float(value) for name, value in values.items()}
    return dict(_numbers(values, on_skipped))


def _is_flat_row_of_floats(values: Any) -> bool:
    if type(values) is not dict or len(values) > MAX_NAMES:
        return False
    for name, value in values.items():
        if type(name) is not str or len(name) > MAX_NAME_LENGTH or not isinstance(value, float):
            return False
    return True


def _numbers(values: Any, on_skipped: OnSkipped) -> Iterator[tuple[str, Number]]:
    if not isinstance(values, Mapping):
        on_skipped(
            "metrics", f"`log` takes a mapping of names to numbers, not {_type_phrase(values)}"
        )
        return
    for count, (name, value) in enumerate(_leaves(values, "", 0)):
        if count == MAX_NAMES:
            on_skipped(*_TOO_MANY)
            return
        if len(name) > MAX_NAME_LENGTH:
            on_skipped(f"metric {name[:40]!r}…", f"its name is over {MAX_NAME_LENGTH:,} long")
        elif type(value) is float:
            yield name, value
        elif isinstance(value, Mapping):
            on_skipped("some metrics", f"not recorded where they are nested over {MAX_DEPTH} deep")
        elif (number := to_number(value)) is None:
            on_skipped(f"metric {name!r}", "not recorded where its value is no single number")
        else:
            yield name, number


def _leaves(values: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if type(value) is not float and isinstance(value, Mapping) and depth < MAX_DEPTH:
            yield from _leaves(value, f"{prefix}{key!s}/", depth + 1)
        else:
            yield prefix + str(key), value


def to_step(step: Any) -> Number | None:
    number = to_number(step)
    return number if number is not None and isfinite(number) else None


def to_number(value: Any) -> Number | None:
    """The plain number in a Python, NumPy, torch or JAX scalar; None for anything else.

    Only its class is asked for attributes, since a DotMap would add each one that it lacks.
    """
    kind = type(value)
    try:
        if hasattr(kind, "shape"):
            if math.prod(value.shape) != 1:
                return None
            value = value.item() if hasattr(kind, "item") else float(value)
        if isinstance(value, int):
            return int(value) if isfinite(value) else None
        return float(value) if hasattr(type(value), "__float__") else None
    except Exception:
        return None


def _type_phrase(value: object) -> str:
    return f"a {type(value).__name__}"
