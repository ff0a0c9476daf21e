"""`samerun.load`."""

import copy
import os
from typing import Any

from ..model.errors import SamerunError
from ..runs.metrics import chosen_series
from ..runs.open import StoredRun, open_run
from ..workflows.browse.show import full_data, overview

__all__ = ["RecordedRun", "load"]


class RecordedRun:
    """A stored run, as it was when it was loaded. Get one from `samerun.load`."""

    def __init__(self, stored: StoredRun) -> None:
        self._stored = stored

    @property
    def id(self) -> str:
        return self._stored.run.info.id

    @property
    def name(self) -> str | None:
        return self._stored.run.info.name

    @property
    def status(self) -> str:
        """`running`, `finished`, `failed`, `killed` or `crashed`."""
        return self._stored.run.last.ending.status

    @property
    def config(self) -> dict[str, Any]:
        return copy.deepcopy(self._stored.run.last.setup.config)

    def metric(self, name: str, *, attempt: int | None = None) -> list[tuple[float, float]]:
        """A metric's `(step, value)` points. Raises `SamerunError` if the run has none so named.

        Where attempts overlap the later one wins; `attempt`, from 1, gives all of one attempt's.
        Any name that the run printed can be asked for, as with `--scrape`.
        """
        found = chosen_series(self._stored, [name], [], attempt=attempt)
        if name not in found:
            raise SamerunError(f"run {self.id} has no metric {name!r}")
        return list(found[name])

    def to_dict(self) -> dict[str, Any]:
        """All that `samerun show --json` prints."""
        return copy.deepcopy(full_data(overview(self._stored)))

    def __repr__(self) -> str:
        return f"<samerun.RecordedRun {self.id} {self.status}>"


def load(run: str | os.PathLike[str] = "last") -> RecordedRun:
    """Open a run by its id, id prefix, name, `last`, `last~N` or folder. Raises `SamerunError`."""
    return RecordedRun(open_run(os.fspath(run)))
