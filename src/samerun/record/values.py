"""What users give to `log`, made into rows of plain numbers."""

import math
from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

from ..store.metrics import MetricsWriter, Number
from .scribe import Scribe

MAX_NAME_LENGTH = 1_000
MAX_DEPTH = 16


class MetricLog:
    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe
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
            if row := dict(self._numbers(values, "", 0)):
                self.writer.write(row, self._step(step), is_checked=True)
        except Exception as error:
            self._scribe.failed("a row of metrics", error)

    def _numbers(self, values: Any, prefix: str, depth: int) -> Iterator[tuple[str, Number]]:
        if not isinstance(values, Mapping):
            self._refuse("metrics", f"`log` takes a mapping of names to numbers, not {_a(values)}")
            return
        for key, value in values.items():
            name = prefix + str(key)
            if len(name) > MAX_NAME_LENGTH:
                self._refuse(f"metric {name[:40]!r}…", f"its name is over {MAX_NAME_LENGTH} long")
            elif isinstance(value, Mapping) and depth < MAX_DEPTH:
                yield from self._numbers(value, f"{name}/", depth + 1)
            elif (number := scalar(value)) is None:
                self._refuse(f"metric {name!r}", "not recorded where its value is no single number")
            else:
                yield name, number

    def _step(self, step: Any) -> Number | None:
        number = scalar(step)
        if number is not None and isfinite(number):
            return number
        if step is not None:
            self._refuse("a step", f"{_a(step)} is no step, so its points are counted instead")
        return None

    def _refuse(self, what: str, why: str) -> None:
        self._scribe.gap(what, why, loud=True)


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
