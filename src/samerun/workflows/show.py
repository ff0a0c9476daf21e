"""What `show` and `ls` say of runs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ..model.codec import FORMAT, encode
from ..model.errors import SamerunError
from ..model.metrics import Summary, whole
from ..model.run import Run
from ..model.setup import Gap
from ..record.attempt import find_store
from ..store import catalog
from .metrics import summaries_of
from .runs import Stored, missing_content, read_run


class Overview(NamedTuple):
    run: Run
    folder: str
    metrics: dict[str, Summary]
    gaps: tuple[Gap, ...]


class Listing(NamedTuple):
    runs: list[Overview]
    #: How many runs there are, listed or not.
    total: int
    store: str
    gaps: tuple[Gap, ...]


def overview(stored: Stored, also_scrape: Iterable[str] = ()) -> Overview:
    gaps = [*stored.run.last.gaps, *missing_content(stored)]
    metrics = summaries_of(stored, gaps, also_scrape)
    return Overview(stored.run, stored.folder, metrics, tuple(dict.fromkeys(gaps)))


def list_runs(limit: int | None) -> Listing:
    """The most recently started runs. One that cannot be read is a gap, and hides no other."""
    store, gaps, runs = find_store(), list[Gap](), []
    listed = catalog.list_runs(store, gaps)
    for entry in listed[:limit]:
        try:
            runs.append(overview(read_run(entry.folder, with_files=False)))
        except SamerunError as error:
            gaps.append(Gap(f"run {entry.info.id}", str(error)))
    return Listing(runs, len(listed), store.path, tuple(gaps))


def abridged_data(found: Overview) -> dict[str, Any]:
    """A run as `ls --json` gives it."""
    run, attempt = found.run, found.run.last
    metrics = {
        name: {**encode(summary), "step": None if summary.step is None else whole(summary.step)}
        for name, summary in found.metrics.items()
    }
    sources = [
        {key: getattr(source, key) for key in ("name", "role", "commit", "branch", "dirty")}
        for source in attempt.setup.sources
    ]
    return {
        "format": FORMAT,
        **encode(run.info),
        "command": list(attempt.setup.command),
        "config": attempt.setup.config,
        "status": attempt.ending.status,
        "exit_code": attempt.ending.exit_code,
        "signal": attempt.ending.signal,
        "error": attempt.ending.error,
        "started": attempt.started,
        "ended": attempt.ending.time,
        "sources": sources,
        "metrics": metrics,
        "gaps": encode(found.gaps),
    }


def full_data(found: Overview) -> dict[str, Any]:
    """A run as `show --json` gives it."""
    attempt = found.run.last
    data = {**abridged_data(found), **encode(attempt.setup)}
    for source in data["sources"]:
        del source["manifest"]  # The snapshot's, which `content_hash` may have moved on from.
    processes = [
        {"command": list(p.command), "python": encode(p.python), "config": p.config}
        for p in attempt.processes
    ]
    attempts = [
        {"number": a.number, "started": a.started, "command": list(a.setup.command)}
        | {"status": a.ending.status, "exit_code": a.ending.exit_code}
        for a in found.run.attempts
    ]
    gaps = data.pop("gaps")
    more = {"outputs": encode(attempt.outputs), "processes": processes, "attempts": attempts}
    return {**data, **more, "ranks": [], "folder": found.folder, "gaps": gaps}
