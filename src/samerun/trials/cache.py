"""The outcomes of Jobs that have a key, filed in the store by whichever worker ran them."""

import contextlib
import os
import time
from typing import Any, NamedTuple

from ..model.codec import decode, encode
from ..model.errors import FormatError
from ..store import trial_index
from ..store.store import Store
from .worker.perform import Job, Outcome


class Entry(NamedTuple):
    #: When it was filed, and by way of which executor it was run.
    time: float
    executor: str
    outcome: Outcome
    about: dict[str, Any]


def file(job: Job, outcome: Outcome, executor: str) -> None:
    """A Trial that could not be built is not filed, since it may well be built tomorrow."""
    if job.key and outcome.folder:
        # The folder is worked out by the reader, since stores are moved and shared.
        entry = Entry(time.time(), executor, outcome._replace(folder=None, command=()), job.about)
        run_id = os.path.basename(outcome.folder)
        trial_index.put(Store(job.trial.store), job.key, run_id, encode(entry, defaults=False))


def find(store: Store, key: str) -> list[Entry]:
    """The newest first. Their runs may have failed or been stopped."""
    found = []
    for folder, data in trial_index.read(store, key):
        with contextlib.suppress(FormatError):
            entry = decode(Entry, data)
            found.append(entry._replace(outcome=entry.outcome._replace(folder=folder)))
    return sorted(found, key=lambda entry: entry.time, reverse=True)
