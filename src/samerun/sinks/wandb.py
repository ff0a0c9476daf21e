import math
from collections.abc import Sequence
from typing import Any

from ..model.metrics import int_if_whole
from .base import PREFIX, Provenance, Row

STEP = f"{PREFIX}step"
_MAX_TAG_LENGTH = 64


class WandbSink:
    """The provenance goes to the summary. The config is left alone, since scripts read it back.

    W&B drops a row whose step is behind its own. Such a row is put just ahead, and charts have
    `samerun/step`, which is always the true one, for their axis.
    """

    name = "W&B"

    def __init__(self, run: Any) -> None:
        self._run = run
        self._defined: set[str] = set()
        self._position = 0
        #: The names that have a value at that position.
        self._filled: set[str] = set()

    def describe(self, provenance: Provenance) -> None:
        if getattr(self._run, "_is_finished", False):
            return
        facts = {"config": provenance.config, "sources": provenance.sources, **provenance.tags}
        facts["packages"] = "\n".join(provenance.packages)
        self._run.summary.update({PREFIX + name: fact for name, fact in facts.items()})
        labels = [f"samerun:{facts['id']}", facts.get("gpu"), facts.get("interconnect")]
        tags = (*(self._run.tags or ()), *(label[:_MAX_TAG_LENGTH] for label in labels if label))
        self._run.tags = tuple(dict.fromkeys(tags))

    def write(self, rows: Sequence[Row]) -> None:
        for row in rows:
            for name in row.values.keys() - self._defined:
                self._defined.add(name)
                if name and "*" not in name:  # It would be taken for a pattern.
                    self._run.define_metric(name, step_metric=STEP)
            self._run.log({**row.values, STEP: int_if_whole(row.step)}, step=self._place(row))

    def _place(self, row: Row) -> int:
        # The script's own calls move the run on too. `run.step` would wait for W&B's service.
        reached = max(self._position, getattr(self._run, "_local_step", 0))
        is_free = reached > self._position or self._filled.isdisjoint(row.values)
        fits = row.step > reached or (row.step == reached and is_free)
        position = math.ceil(row.step) if fits else reached + 1
        if position != self._position:
            self._position, self._filled = position, set()
        self._filled.update(row.values)
        return position

    def flush(self) -> None:
        """W&B sends the last row when its run is finished."""
