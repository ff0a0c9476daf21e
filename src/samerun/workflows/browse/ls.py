"""`ls`: the runs that match a query, in order or in groups. `ui` asks the same way."""

import csv
import fnmatch
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.progress import SILENT, Progress
from ...probes.project import find_store
from .groups import Group, grouped
from .index import RunIndex, RunRow
from .keys import Key, Keys, varied_keys
from .where import condition

T = TypeVar("T")
_READING = "Reading the runs"


class Query(NamedTuple):
    """A run must meet all the conditions, and have one of the statuses and all of the rest."""

    where: tuple[str, ...] = ()
    statuses: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    #: A name or a glob pattern.
    name: str | None = None
    #: The start of the hash of any source's commit.
    commit: str | None = None
    #: Include the runs that samerun made itself, such as replays.
    trials: bool = False
    columns: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()
    #: A key by which to sort, lowest first. Otherwise the newest run is first.
    sort: str | None = None
    reverse: bool = False
    #: Of the runs, or of the groups.
    limit: int | None = None


@dataclass(frozen=True)
class RunList:
    runs: list[RunRow]
    #: The keys of the runs that were read, which may be more than those that are listed.
    keys: Keys
    #: Those that were asked for.
    columns: list[Key]
    sort: Key | None
    #: The limit left out runs or groups that match.
    is_cut: bool
    group_by: Sequence[Key] = ()
    groups: Sequence[Group] = ()
    store: str = ""
    is_store_empty: bool = False
    gaps: tuple[Gap, ...] = ()

    @functools.cached_property
    def varied(self) -> list[Key]:
        """The config keys whose values are not the same in all the runs that have a config."""
        names = varied_keys(row.config for row in self.runs)
        return [self.keys.named("config", name) for name in names]

    @functools.cached_property
    def metrics(self) -> list[Key]:
        """Those that a listed run has, the likeliest to matter first."""
        names = {name for row in self.runs for name in row.metrics}
        return [key for key in self.keys.all("metrics") if key.name in names]


def list_runs(query: Query, progress: Progress = SILENT) -> RunList:
    """The runs that match. A run that cannot be read becomes a gap, and the rest are listed."""
    index = RunIndex(find_store())
    folders = [run.folder for run in index.listed() if query.trials or not run.trial]
    try:
        found = _first_runs(index, folders, query, progress)
        if found is None:
            rows = list(filter(None, map(index.row, progress.each(_READING, folders))))
            found = select(rows, Keys(rows), query)
    finally:
        index.save()
    return replace(
        found, store=index.store.path, is_store_empty=not folders, gaps=tuple(index.gaps)
    )


def select(rows: Sequence[RunRow], keys: Keys, query: Query) -> RunList:
    """Answer a query from all the runs, which are given newest first."""
    conditions = [condition(text, keys) for text in query.where]
    columns, group_by = keys.expand(query.columns), keys.expand(query.group_by)
    runs = [row for row in rows if _matches(row, query) and all(test(row) for test in conditions)]
    if group_by:
        groups, sort = _sorted_groups(grouped(runs, group_by), keys, group_by, query)
        shown = groups[: query.limit]
        folders = {row.folder for group in shown for row in group.rows}
        runs = [row for row in runs if row.folder in folders]
        return RunList(runs, keys, columns, sort, len(shown) < len(groups), group_by, shown)
    sort = None if query.sort is None else keys.find(query.sort, first="metrics")
    runs = runs[::-1] if query.reverse else runs
    if key := sort:
        runs = _sorted(runs, lambda row: key.order(key.of(row)), query.reverse)
    return RunList(
        runs[: query.limit], keys, columns, sort, bool(query.limit and runs[query.limit :])
    )


def _first_runs(
    index: RunIndex, folders: list[str], query: Query, progress: Progress
) -> RunList | None:
    """What `select` gives, from reading only the runs that are listed. None if that won't do."""
    if query.where or query.columns or query.group_by:
        return None
    sort, folders = None, folders[::-1] if query.reverse else folders
    if query.sort is not None:
        key = sort = Key("metrics", query.sort, query.sort)
        orders = {
            folder: key.order(index.last_value(folder, key.name))
            for folder in progress.each(_READING, folders)
        }
        if not any(orders.values()):
            return None
        folders = _sorted(folders, orders.get, query.reverse)
    rows = map(index.row, progress.each(_READING, folders))
    found = (row for row in rows if row and _matches(row, query))
    runs = list(itertools.islice(found, query.limit))
    return RunList(runs, Keys(runs), [], sort, is_cut=next(found, None) is not None)


def _matches(row: RunRow, query: Query) -> bool:
    name, commits = row.data["name"] or "", (s["commit"] or "" for s in row.data["sources"])
    return (
        (not query.statuses or row.data["status"] in query.statuses)
        and all(tag in row.data["tags"] for tag in query.tags)
        and (query.name in (None, name) or fnmatch.fnmatchcase(name, query.name or ""))
        and (not query.commit or any(c.startswith(query.commit.lower()) for c in commits))
    )


def _sorted(items: Iterable[T], order: Callable[[T], Any], reverse: bool) -> list[T]:
    """Those that lack the value, or ended on NaN, come last either way."""
    pairs = [(order(item), item) for item in items]
    known = sorted((pair for pair in pairs if pair[0]), key=lambda pair: pair[0], reverse=reverse)
    return [item for _, item in known] + [item for value, item in pairs if not value]


def _sorted_groups(
    groups: list[Group], keys: Keys, group_by: list[Key], query: Query
) -> tuple[list[Group], Key | None]:
    if query.sort is None:
        return groups[::-1] if query.reverse else groups, None
    if query.sort == "count":
        return _sorted(groups, lambda group: len(group.rows), query.reverse), None
    if own := next((key for key in group_by if query.sort in (key.title, key.full_name)), None):
        place = group_by.index(own)
        return _sorted(groups, lambda group: own.order(group.values[place]), query.reverse), None
    key = keys.find(query.sort, first="metrics")
    means = {id(group): found.mean for group in groups if (found := group.statistic(key))}
    if not means and any(key.of(row) is not None for group in groups for row in group.rows):
        raise SamerunError(f"groups are sorted by a mean, and {key.title} is no number")
    return _sorted(groups, lambda group: key.order(means.get(id(group))), query.reverse), key


def split_keys(given: Iterable[str]) -> tuple[str, ...]:
    """The keys in lists such as `name,loss`. One that holds a comma goes in double quotes."""
    lists = csv.reader(
        (text.replace("\n", " ").replace("\r", " ") for text in given), skipinitialspace=True
    )
    return tuple(key.strip() for keys in lists for key in keys if key.strip())
