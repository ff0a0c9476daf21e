from collections.abc import Sequence
from typing import Any

from ..text.markdown import code_block, escape
from .base import PREFIX, Provenance, Row


class TensorBoardSink:
    """Writes to torch's or tensorboardX's `SummaryWriter`. The provenance goes to the Text tab."""

    name = "TensorBoard"

    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._texts: dict[str, str] = {}

    def describe(self, provenance: Provenance) -> None:
        texts = {name: escape(tag) for name, tag in provenance.tags.items()}
        texts |= {"config": provenance.config, "sources": provenance.sources}
        texts["packages"] = code_block(provenance.packages)
        for name, text in texts.items():
            if self._texts.get(name) != text:
                self._writer.add_text(PREFIX + name, text)
        self._texts = texts

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            for name, value in row.values.items():
                self._writer.add_scalar(name, value, int(row.step), row.time_s)

    def flush(self) -> None:
        self._writer.flush()
