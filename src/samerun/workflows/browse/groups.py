"""Runs grouped by the values of some keys, with the mean and spread of each metric."""

import itertools
import json
import math
import time
from collections.abc import Sequence
from typing import Any

from ...analysis.metrics.statistics import mean, standard_deviation
from ...model.named_tuple import NamedTuple
from .index import RunRow
from .keys import TIMES, Key


class Statistic(NamedTuple):
    """Of the last values of a metric. One NaN or infinity makes the mean so too."""

    #: How many of the group's runs have the metric.
    runs: int
    mean: float
    #: The sample standard deviation. None for a single run.
    sd: float | None


class Group(NamedTuple):
    #: One for each key by which the runs were grouped.
    values: tuple[Any, ...]
    rows: list[RunRow]

    def statistic(self, key: Key) -> Statistic | None:
        """None if no run has a number under the key."""
        values = [value for row in self.rows if type(value := key.of(row)) in (int, float)]
        if not values:
            return None
        if not all(map(math.isfinite, values)):
            return Statistic(len(values), sum(values), math.nan if values[1:] else None)
        deviation = standard_deviation(values) if values[1:] else None
        return Statistic(len(values), mean(values), deviation)

    @property
    def unfinished(self) -> int:
        """The last values of these runs may be from earlier steps than those of the others."""
        return sum(row.data["status"] != "finished" for row in self.rows)


def grouped(rows: Sequence[RunRow], keys: Sequence[Key]) -> list[Group]:
    """The groups, in the order of their values. A run is in the group of each of its tags."""
    groups: dict[str, Group] = {}
    for row in rows:
        for values in itertools.product(*(_values(key, row) for key in keys)):
            whole = [int(v) if type(v) is float and v.is_integer() else v for v in values]
            groups.setdefault(json.dumps(whole), Group(values, [])).rows.append(row)

    def order(group: Group) -> list[tuple[int, Any]]:
        return [key.order(v) or (3, 0) for key, v in zip(keys, group.values, strict=True)]

    return sorted(groups.values(), key=order)


def _values(key: Key, row: RunRow) -> list[Any]:
    value = key.of(row)
    if key.is_field("tags"):
        return value or [None]
    if key.is_field(*TIMES) and value:
        return [time.strftime("%Y-%m-%d", time.localtime(value))]
    return [value]
