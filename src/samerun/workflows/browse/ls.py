"""`ls`: the runs that match, in order, and how their configs differ."""

import fnmatch
import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.run import Attempt, RunRecord
from ...model.setup import Setup, flat_config
from ...probes.project import find_store
from ...runs.metrics import summaries_of
from ...runs.open import read_run
from ...store import catalog
from .show import RunOverview


class RunFilter(NamedTuple):
    """A run must have one of the statuses, all the tags, the name and the commit."""

    statuses: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    #: A name or a glob pattern.
    name: str | None = None
    #: The start of the hash of any source's commit.
    commit: str | None = None
    #: A metric by whose last value to sort, lowest first. Otherwise the newest run is first.
    sort: str | None = None
    reverse: bool = False
    limit: int | None = None
    #: Include the runs that samerun made itself, such as replays.
    trials: bool = False


class RunList(NamedTuple):
    #: Each has only the ending, command, sources and config of its last attempt.
    runs: list[RunOverview]
    #: The limit left out runs that match.
    is_cut: bool
    store: str
    is_store_empty: bool
    #: The config keys, dotted, whose values are not the same in all the runs that have a config.
    varied: list[str]
    gaps: tuple[Gap, ...]


def list_runs(query: RunFilter) -> RunList:
    """The runs that match. A run that cannot be read becomes a gap, and the rest are listed."""
    store, gaps = find_store(), list[Gap]()
    listed = catalog.list_runs(store, gaps, trials=query.trials)
    found = _matching(listed[::-1] if query.reverse else listed, query, gaps)
    if query.sort is not None:
        found = iter(_sorted(list(found), query.sort, query.reverse))
    runs = list(itertools.islice(found, query.limit))
    is_cut = next(found, None) is not None
    varied = varied_keys(flat_config(run.run.last.setup.config) for run in runs)
    return RunList(
        runs=runs,
        is_cut=is_cut,
        store=store.path,
        is_store_empty=not listed,
        varied=varied,
        gaps=tuple(gaps),
    )


def _matching(
    listed: list[catalog.ListedRun], query: RunFilter, gaps: list[Gap]
) -> Iterator[RunOverview]:
    for entry in listed:
        try:
            stored = read_run(entry.folder, with_files=False)
            if _matches(stored.run, query):
                own = list(stored.run.last.gaps)
                metrics = summaries_of(stored, own)
                yield RunOverview(_abridged(stored.run), stored.folder, metrics, tuple(own))
        except SamerunError as error:
            gaps.append(Gap("damaged", f"run {entry.info.id}", str(error)))


def _abridged(run: RunRecord) -> RunRecord:
    """The run with only what `ls` shows. The full Setups of 10,000 runs would take a gigabyte."""
    last, setup = run.last, run.last.setup
    shown = Setup(setup.command, sources=setup.sources, config=setup.config)
    return RunRecord(run.info, (Attempt(last.number, last.started, last.ending, shown),))


def _matches(run: RunRecord, query: RunFilter) -> bool:
    name, commits = run.info.name or "", (s.commit or "" for s in run.last.setup.sources)
    return (
        (not query.statuses or run.last.ending.status in query.statuses)
        and set(query.tags) <= set(run.info.tags)
        and (query.name in (None, name) or fnmatch.fnmatchcase(name, query.name or ""))
        and (not query.commit or any(c.startswith(query.commit.lower()) for c in commits))
    )


def _sorted(runs: list[RunOverview], metric: str, reverse: bool) -> list[RunOverview]:
    """Runs that lack the metric, or ended on NaN, come last either way."""
    if runs and not any(metric in run.metrics for run in runs):
        known = ", ".join(sorted({name for run in runs for name in run.metrics})[:20]) or "none"
        raise SamerunError(f"--sort {metric}: no listed run has that metric; they have: {known}")

    def key(run: RunOverview) -> tuple[bool, float]:
        value = run.metrics[metric].last if metric in run.metrics else math.nan
        return (True, 0) if math.isnan(value) else (False, -value if reverse else value)

    return sorted(runs, key=key)


def varied_keys(flat_configs: Iterable[dict[str, Any]]) -> list[str]:
    """The keys whose values differ between the configs. Empty configs are ignored."""
    configs = list(filter(None, flat_configs))
    keys = dict.fromkeys(key for config in configs for key in config)
    return [key for key in keys if len({json.dumps(config.get(key)) for config in configs}) > 1]
