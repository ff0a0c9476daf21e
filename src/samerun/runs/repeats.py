"""Finds the runs that have the Setup of a run."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from ..analysis.changes import find_changes
from ..analysis.changes.pair import SetupPair
from ..model.errors import SamerunError
from ..model.named_tuple import NamedTuple
from ..model.result import Judgement
from ..store import catalog, trial_index
from ..store.store import Store
from .open import StoredRun, read_run
from .result import used_code_of

#: How many of a run's replays, and of the store's latest runs, are searched for repeats.
_LATEST_RUNS = 12


class Repeat(NamedTuple):
    stored: StoredRun
    #: The step at which it was stopped on purpose.
    steps: int | None = None


def keep_repeats(store: Store, repeats: Sequence[Repeat]) -> None:
    """Notes that these runs have one Setup. The record of a stopped Trial cannot show that."""
    with contextlib.suppress(OSError):
        for one in repeats:
            for other in repeats:
                if other is not one:
                    run_id = other.stored.run.info.id
                    trial_index.put(store, _key(one.stored), run_id, {"steps": other.steps})


def kept_repeats(stored: StoredRun, stores: Iterable[Store]) -> Iterator[Repeat]:
    for store in stores:
        for folder, entry in trial_index.read(store, _key(stored)):
            steps = entry.get("steps")
            with contextlib.suppress(SamerunError):
                run = read_run(folder, with_files=False)
                yield Repeat(run, steps if isinstance(steps, int) else None)


def _key(stored: StoredRun) -> str:
    return f"repeats-{stored.run.info.id}-{stored.run.last.number}"


def have_same_setup(a: StoredRun, b: StoredRun, *, and_draws: bool = False) -> bool:
    """`and_draws` asks too that they drew the same from any generator that they left unseeded."""
    if a.run.last.setup.command[1:] != b.run.last.setup.command[1:]:
        return False
    old, new = (read_run(stored.folder).run.last for stored in (a, b))
    # Draws are suspects only where the results differ.
    judgement = Judgement("diverged" if and_draws else "unverified")
    pair = SetupPair.of(old, new, judgement=judgement, code=(used_code_of(a, old),))
    changes = find_changes(pair)
    return not any(change.suspect for change in changes)


def likely_repeats(stored: StoredRun) -> Iterator[StoredRun]:
    """The finished runs that may have the same Setup: related ones first, then the latest."""
    info = stored.run.info
    listed = catalog.list_runs(Store.of_run(stored.folder), [], trials=True)
    related = [one for one in listed if info.id == one.info.parent or info.parent == one.info.id]
    for one in dict.fromkeys((*related[-_LATEST_RUNS:], *listed[:_LATEST_RUNS])):
        with contextlib.suppress(SamerunError):
            other = read_run(one.folder, with_files=False)
            if other.run.last.ending.status == "finished":
                yield other
