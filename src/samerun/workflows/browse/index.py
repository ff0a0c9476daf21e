"""What queries need to know of each run, kept in the cache so that a run is read only once.

An entry lists the files that it was made from, and counts only while they are unchanged. So the
answers are the same with the index and without it.
"""

import contextlib
import functools
import os
from collections.abc import Iterable
from typing import Any

from ...analysis.metrics import scrape
from ...model.errors import SamerunError
from ...model.gap import Gap, of_kind
from ...model.named_tuple import NamedTuple
from ...model.setup import flat_config, versions_by_name
from ...runs.metrics import summaries_of
from ...runs.open import read_run
from ...runs.result import damage_of
from ...store import catalog
from ...store.cache.index import CacheIndex
from ...store.metrics import METRICS, last_values
from ...store.store import ATTEMPTS, Store
from .show import RunOverview, abridged_data


class RunRow:
    """One run, as queries see it."""

    def __init__(
        self, folder: str, data: dict[str, Any], host: str | None, packages: dict[str, str]
    ) -> None:
        self.folder = folder
        #: The run as `ls --json` gives it.
        self.data = data
        self.host = host
        #: Each version, by the package's canonical name.
        self.packages = packages

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        return flat_config(self.data["config"])

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        """The last value of each."""
        lasts = ((name, summary["last"]) for name, summary in self.data["metrics"].items())
        return {name: float(last) if isinstance(last, str) else last for name, last in lasts}

    @property
    def project(self) -> dict[str, Any]:
        return next((source for source in self.data["sources"] if source["role"] == "project"), {})

    @property
    def is_damaged(self) -> bool:
        return any(gap["kind"] == "damaged" for gap in self.data["gaps"])


class Listed(NamedTuple):
    """A run that may not have been read yet."""

    folder: str
    started: float
    trial: bool


class _Entries:
    """A value for each run's folder, with the paths within it on which the value depends."""

    def __init__(self, kind: str, store: Store) -> None:
        self._index = CacheIndex(kind, f"{store.path} {scrape.VERSION}")
        self._is_changed = False

    @functools.cached_property
    def _entries(self) -> dict[str, tuple[list[str], int, Any]]:
        return self._index.load()

    def get(self, folder: str) -> Any:
        entry = self._entries.get(folder)
        return entry[2] if entry and _stamp(folder, entry[0]) == entry[1] else None

    def put(self, folder: str, paths: list[str], stamp: int | None, value: Any) -> None:
        """`stamp` must be from before the value was read."""
        if stamp is not None:
            self._entries[folder], self._is_changed = (paths, stamp, value), True

    def save(self, folders: Iterable[str]) -> None:
        if self._is_changed:
            self._index.save({one: self._entries[one] for one in folders if one in self._entries})
            self._is_changed = False


class RunIndex:
    """Reads a store's runs as late as it can. Call `listed` first, and `save` in the end."""

    def __init__(self, store: Store) -> None:
        self.store = store
        #: The runs that could not be read since the last call of `listed`.
        self.gaps: list[Gap] = []
        self._stored_rows, self._stored_lasts = _Entries("rows-1", store), _Entries("last-1", store)
        self._listed: dict[str, Listed] = {}
        self._rows: dict[str, RunRow | None] = {}
        #: Most runs have the same packages, which are then held and stored once.
        self._packages: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}

    def listed(self) -> list[Listed]:
        """The runs as they are now, most recently started first."""
        self.gaps, self._listed, known, self._rows = [], {}, self._rows, {}
        for folder in catalog.run_folders(self.store).values():
            if entry := self._stored_rows.get(folder):
                started, data, *rest = entry
                row = known.get(folder)
                self._rows[folder] = (
                    row if row and row.data is data else RunRow(folder, data, *rest)
                )
                self._listed[folder] = Listed(folder, started, data["trial"])
            elif run := catalog.listed_run(folder, self.gaps):
                self._listed[folder] = Listed(folder, run.started, run.info.trial)
        return sorted(self._listed.values(), key=lambda run: run.started, reverse=True)

    def row(self, folder: str) -> RunRow | None:
        """None if the run cannot be read, which adds a gap."""
        if folder not in self._rows:
            try:
                self._rows[folder] = self._read(folder)
            except (SamerunError, OSError) as error:
                self._rows[folder] = None
                self.gaps.append(Gap("damaged", f"run {os.path.basename(folder)}", str(error)))
        return self._rows[folder]

    def last_value(self, folder: str, metric: str) -> float | None:
        """What the run's row has for a metric, if possible without reading the whole run."""
        if folder not in self._rows:
            lasts = self._stored_lasts.get(folder) or self._read_lasts(folder)
            if metric in lasts:
                return float(lasts[metric])
        row = self.row(folder)
        return row.metrics.get(metric) if row else None

    def save(self) -> None:
        for entries in (self._stored_rows, self._stored_lasts):
            entries.save(self._listed)

    def _read(self, folder: str) -> RunRow:
        paths = _paths_in(folder)
        stamp = _stamp(folder, paths)
        stored = read_run(folder, with_files=False)
        attempt = stored.run.last
        gaps = [*attempt.gaps, *damage_of(stored, [attempt])]
        metrics = summaries_of(stored, gaps)
        data = abridged_data(RunOverview(stored.run, folder, metrics, tuple(dict.fromkeys(gaps))))
        versions = versions_by_name(attempt.setup.packages)
        versions = self._packages.setdefault(tuple(versions.items()), versions)
        fields = data, attempt.setup.machine.host, versions
        if attempt.ending.status != "running" and not of_kind(gaps, "damaged"):
            self._stored_rows.put(folder, paths, stamp, (self._listed[folder].started, *fields))
        return RunRow(folder, *fields)

    def _read_lasts(self, folder: str) -> dict[str, float]:
        """Most runs are one attempt in which one program logs. Its summary is then the run's."""
        attempt = f"{ATTEMPTS}/1"
        with contextlib.suppress(OSError):
            names = os.listdir(f"{folder}/{attempt}")
            programs = [f"{attempt}/{name}" for name in names if name.startswith("process-")]
            others = [f"{attempt}/{name}/{METRICS}" for name in names if name.startswith("helper-")]
            others.append(f"{ATTEMPTS}/2")
            if len(programs) == 1 and not any(os.access(f"{folder}/{p}", os.F_OK) for p in others):
                paths = [ATTEMPTS, attempt, f"{programs[0]}/{METRICS}"]
                stamp = _stamp(folder, paths)
                if lasts := last_values(f"{folder}/{programs[0]}"):
                    self._stored_lasts.put(folder, paths, stamp, lasts)
                    return lasts
        return {}


def _paths_in(folder: str) -> list[str]:
    """A run's files, and the folders to which an attempt, a process or labels may be added."""
    paths = []
    for parent, _, names in os.walk(folder):
        inner = parent[len(folder) + 1 :]
        if inner.count("/") < 2:
            paths.append(inner)
        paths += (os.path.join(inner, name) for name in names if not name.startswith("."))
    return paths


def _stamp(folder: str, paths: list[str]) -> int | None:
    """A number that changes when one of the paths does. None if one of them is gone."""
    try:
        found = [os.stat(f"{folder}/{path}") for path in paths]
    except OSError:
        return None
    return hash(tuple([(one.st_mtime_ns, one.st_size, one.st_ino) for one in found]))
