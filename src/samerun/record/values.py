"""What users give to `log`, made into rows of plain numbers."""

import math
from collections.abc import Callable, Iterator, Mapping
from math import isfinite
from typing import Any

from ..store.metrics import MetricsWriter, Number
from .echoes import Echoes, Feed
from .scribe import Scribe

MAX_NAME_LENGTH = 1_000
MAX_DEPTH = 16

Refuse = Callable[[str, str], None]


class MetricLog:
    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe
        self._echoes = Echoes()
        self.writer = MetricsWriter(scribe.journal)

    def restart(self) -> None:
        """Go on in the scribe's new journal."""
        self.writer = MetricsWriter(self._scribe.journal)

    def log(self, values: Any, step: Any) -> None:
        """It never raises."""
        try:
            is_simple = type(values) is dict and (type(step) is int or step is None)
            if is_simple and self.writer.write(values, step):
                return
            if row := dict(numbers(values, self._refuse)):
                step = self._step(step)
                if row := self._echoes.given(row, step):
                    self.writer.write(row, step, "given")
        except Exception as error:
            self._scribe.failed("a row of metrics", error)

    def capture(self, feed: Feed, row: dict[str, Number], step: Any) -> None:
        """Record what a tracker or trainer was given, less what is on record already."""
        step = self._step(step)
        if row := self._echoes.captured(feed, row, step):
            self.writer.write(row, step, "captured")

    def _step(self, step: Any) -> Number | None:
        number = step_of(step)
        if number is None and step is not None:
            self._refuse("a step", f"{_a(step)} is no step, so its points are counted instead")
        return number

    def _refuse(self, what: str, why: str) -> None:
        self._scribe.gap(what, why, loud=True)


def numbers(
    values: Any, refuse: Refuse, prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, Number]]:
    """Each number in nested mappings, by name. `refuse` is told what is left out, and why."""
    if not isinstance(values, Mapping):
        refuse("metrics", f"`log` takes a mapping of names to numbers, not {_a(values)}")
        return
    for key, value in values.items():
        name = prefix + str(key)
        if len(name) > MAX_NAME_LENGTH:
            refuse(f"metric {name[:40]!r}…", f"its name is over {MAX_NAME_LENGTH} long")
        elif isinstance(value, Mapping) and depth < MAX_DEPTH:
            yield from numbers(value, refuse, f"{name}/", depth + 1)
        elif (number := scalar(value)) is None:
            refuse(f"metric {name!r}", "not recorded where its value is no single number")
        else:
            yield name, number


def step_of(step: Any) -> Number | None:
    number = scalar(step)
    return number if number is not None and isfinite(number) else None


def scalar(value: Any) -> Number | None:
    """The plain number in a Python, NumPy, torch or JAX scalar; None for anything else."""
    try:
        if hasattr(value, "shape"):
            if math.prod(value.shape) != 1:
                return None
            value = value.item() if hasattr(value, "item") else float(value)
        if isinstance(value, int):
            return int(value) if isfinite(value) else None
        return float(value) if hasattr(value, "__float__") else None
    except Exception:
        return None


def _a(value: object) -> str:
    return f"a {type(value).__name__}"
