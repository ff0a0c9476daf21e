from collections.abc import Sequence
from typing import Any

from ..model.metrics import int_if_whole
from ..text.ansi import printable
from .base import Provenance, Row


class LoggerSink:
    """Writes to a `logging.Logger`: one line per row, at full precision."""

    name = "logger"

    def __init__(self, logger: Any) -> None:
        self._logger = logger
        self._logged: set[str] = set()

    def describe(self, provenance: Provenance) -> None:
        for paragraph in provenance.paragraphs():
            if paragraph not in self._logged:
                self._logged.add(paragraph)
                self._logger.info("%s", paragraph)

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            values = " ".join(f"{name}={value!r}" for name, value in row.values.items())
            self._logger.info("step %s: %s", int_if_whole(row.step), printable(values))

    def flush(self) -> None:
        """Handlers flush each record themselves."""
