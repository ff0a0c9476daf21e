"""`show`: one run, with its metrics and whether it can be replayed."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from ...analysis.relaunch import withheld_counts
from ...analysis.replayable import obstacles
from ...model.cells import Cells
from ...model.change import Change
from ...model.codec import FORMAT, encode
from ...model.content import UNPROVED
from ...model.events import RunInfo
from ...model.gap import Gap, of_kind
from ...model.metrics import Summary, int_if_whole
from ...model.named_tuple import NamedTuple
from ...model.run import RunRecord
from ...probes.python.distribution import path_of_url
from ...redaction.redactor import Redactor
from ...runs.current_inputs import CurrentInputs
from ...runs.lineage import Lineage
from ...runs.metrics import summaries_of
from ...runs.open import StoredRun, missing_content
from ...runs.result import damage_of, used_code_of
from ...runs.unmatched_rules import unmatched_rules
from ...snapshot.hasher import Deadline
from ...store.store import Store
from ...trials.sandbox.dotenv import restored_dotenv

#: How long to hash inputs whose times have moved.
_HASHING_S = 2.0
#: The fields of a Setup that `show --json` has.
_SETUP_KEYS = (
    *("command", "cwd", "python", "machine", "sources", "packages", "variables"),
    *("launch_variables", "later_variables", "config", "seeds", "inputs", "modules"),
    *("flops", "torch", "used_gpus", "library_settings"),
)


class RunOverview(NamedTuple):
    run: RunRecord
    folder: str
    metrics: dict[str, Summary]
    gaps: tuple[Gap, ...]
    #: The reasons why the run cannot be replayed, if any.
    obstacles: tuple[str, ...] = ()
    #: The run that wrote each input that one did, by the input's path.
    writers: dict[str, RunInfo] = {}
    cells: Cells = ()

    @property
    def store(self) -> str:
        return Store.of_run(self.folder).path


def overview(stored: StoredRun, also_scrape: Iterable[str] = ()) -> RunOverview:
    attempt = stored.run.last
    gaps = [*attempt.gaps, *missing_content(stored), *damage_of(stored, [attempt])]
    metrics = summaries_of(stored, gaps, also_scrape)
    gaps += unmatched_rules(stored, also_scrape, metrics)
    changed = list(_unsaved_and_changed(stored, gaps))
    if counts := withheld_counts(attempt):
        why = "the code mentions it, but a replay unsets it so as not to wait for other tasks"
        named = filter(used_code_of(stored, attempt).names_variable, counts)
        gaps += (Gap("variable", name, why) for name in named)
    gaps = list(dict.fromkeys(gaps))
    reasons = tuple(obstacles(attempt, of_kind(gaps, "damaged"), changed, _exists))
    writers, cells = _writers(stored), stored.run.last.setup.cells
    return RunOverview(stored.run, stored.folder, metrics, tuple(gaps), reasons, writers, cells)


def _writers(stored: StoredRun) -> dict[str, RunInfo]:
    lineage, attempt = Lineage(Store.of_run(stored.folder)), stored.run.last
    return {
        item.path: use.stored.run.info
        for item in attempt.setup.inputs
        if (use := lineage.writer_of(item, attempt.started, stored.objects))
    }


def _unsaved_and_changed(stored: StoredRun, gaps: list[Gap]) -> Iterator[Change]:
    """The inputs whose content is not in the store, and has changed on disk since the run."""
    attempt = stored.run.last
    now = CurrentInputs(
        attempt, Store.of_run(stored.folder), Redactor(), hashing=Deadline(_HASHING_S)
    )
    for item in attempt.setup.inputs:
        if item.kept or not item.fingerprint or (item.files is None and now.is_untouched(item)):
            continue
        if item.settings and restored_dotenv(item, now.path_of(item)).is_as_recorded:
            continue
        found = now.describe(item)
        if found is None or (found.fingerprint and item.match(found) == "changed"):
            yield Change("input", item.path, item.identity, found and found.identity)
        elif item.match(found) == "unproved":
            gaps.append(Gap("input", f"input {item.path}", UNPROVED))
    gaps += of_kind(now.gaps, "input")


def _exists(url: str) -> bool:
    return os.path.exists(path_of_url(url) or url)


def abridged_data(found: RunOverview) -> dict[str, Any]:
    """A run as `ls --json` gives it."""
    run, attempt = found.run, found.run.last
    metrics = {
        name: {
            **encode(summary),
            "step": None if summary.step is None else encode(int_if_whole(summary.step)),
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


def full_data(found: RunOverview) -> dict[str, Any]:
    """A run as `show --json` gives it."""
    attempt = found.run.last
    data = abridged_data(found) | {key: encode(getattr(attempt.setup, key)) for key in _SETUP_KEYS}
    for source in data["sources"]:
        del source["manifest"]  # The snapshot's, which `content_hash` may have moved on from.
    for item, shown in zip(attempt.setup.inputs, data["inputs"], strict=True):
        writer = found.writers.get(item.path)
        shown.update(hash=item.whole_hash, written_by=writer.id if writer else None)
    data["cells"] = encode(found.cells)
    data["outputs"] = encode(attempt.outputs)
    processes = [
        {"command": list(p.command), "python": encode(p.python), "config": p.config}
        for p in attempt.processes
    ]
    attempts = [
        {
            "number": one.number,
            "started": one.started,
            "command": list(one.setup.command),
            "status": one.ending.status,
            "exit_code": one.ending.exit_code,
        }
        for one in found.run.attempts
    ]
    gaps = data.pop("gaps")
    return data | {
        "processes": processes,
        "attempts": attempts,
        "replayable": not found.obstacles,
        "obstacles": list(found.obstacles),
        "ranks": encode(attempt.ranks),
        "folder": found.folder,
        "store": found.store,
        "gaps": gaps,
    }
