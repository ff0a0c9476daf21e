"""Long curves in the cache, one entry per metric, so that each is parsed only once."""

import math
import operator
import os
from array import array
from collections.abc import Collection

from ..model.metrics import EvenSeries, Series
from ..model.setup import Gap
from .cache import Index
from .metrics import METRICS, read_series, read_summaries

#: A smaller file is parsed in a few hundredths of a second.
INDEXED_BYTES = 1024 * 1024


def cached_series(
    folder: str, gaps: list[Gap], names: Collection[str] | None = None
) -> dict[str, Series]:
    """What `read_series` gives. A file that is damaged is read, and so reported, every time."""
    state = _state(folder)
    if state is None or state[0] < INDEXED_BYTES:
        return read_series(folder, gaps, names)
    damage: list[Gap] = []
    wanted = [name for name in read_summaries(folder, damage) if names is None or name in names]
    cached = {name: series for name in wanted if (series := _load(folder, name, state))}
    if len(cached) == len(wanted) and not damage:
        return cached
    damage.clear()
    found = read_series(folder, damage, names)
    gaps += damage
    if not damage and _state(folder) == state:  # Or it grew, and these would never be used.
        for name, series in found.items():
            _save(folder, name, state, series)
    return found


def _state(folder: str) -> tuple[int, int] | None:
    try:
        status = os.stat(os.path.join(folder, METRICS))
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _index(folder: str, name: str) -> Index:
    return Index("series-1", f"{folder} {name!a}")


def _load(folder: str, name: str, state: tuple[int, int]) -> Series | None:
    entry = _index(folder, name).load()
    if entry.get("of") != state:
        return None
    if isinstance(entry["steps"], tuple):
        series: Series = EvenSeries("logged", range(*entry["steps"]))
    else:
        series = Series("logged")
        series.steps.frombytes(entry["steps"])
    series.first_step = entry["first_step"]
    series.values.frombytes(entry["values"])
    return series


def _save(folder: str, name: str, state: tuple[int, int], series: Series) -> None:
    steps = _as_range(series.steps) or series.steps.tobytes()
    entry = {"first_step": series.first_step, "steps": steps, "values": series.values.tobytes()}
    _index(folder, name).save({"of": state, **entry})


def _as_range(steps: "array[float]") -> tuple[int, int, int] | None:
    """The arguments of the `range` that gives these steps, if one does."""
    if len(steps) < 2 or not all(map(math.isfinite, steps[:2])):
        return None
    first, stride = int(steps[0]), int(steps[1]) - int(steps[0]) or 1
    arguments = first, first + len(steps) * stride, stride
    return arguments if all(map(operator.eq, steps, range(*arguments))) else None
