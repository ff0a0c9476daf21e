"""What `show` and `ls` say of runs."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..analysis.replayable import obstacles
from ..model.codec import FORMAT, encode
from ..model.gap import Gap
from ..model.metrics import Summary, whole
from ..model.run import Run
from ..probes.distribution import path_of_url
from .metrics import summaries_of
from .runs import Stored, missing_content


class Overview(NamedTuple):
    run: Run
    folder: str
    metrics: dict[str, Summary]
    gaps: tuple[Gap, ...]
    #: What would keep it from being replayed.
    obstacles: tuple[str, ...] = ()


def overview(stored: Stored, also_scrape: Iterable[str] = ()) -> Overview:
    lost = list(missing_content(stored))
    gaps = [*stored.run.last.gaps, *lost]
    metrics = summaries_of(stored, gaps, also_scrape)
    found = tuple(obstacles(stored.run.last, lost, _size_of))
    return Overview(stored.run, stored.folder, metrics, tuple(dict.fromkeys(gaps)), found)


def _size_of(place: str) -> int | None:
    try:
        return os.stat(path_of_url(place) or place).st_size
    except (OSError, ValueError):
        return None


def abridged_data(found: Overview) -> dict[str, Any]:
    """A run as `ls --json` gives it."""
    run, attempt = found.run, found.run.last
    metrics = {
        name: {
            **encode(summary),
            "step": None if summary.step is None else encode(whole(summary.step)),
        }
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
    more |= {"replayable": not found.obstacles, "obstacles": list(found.obstacles)}
    return {**data, **more, "ranks": encode(attempt.ranks), "folder": found.folder, "gaps": gaps}
