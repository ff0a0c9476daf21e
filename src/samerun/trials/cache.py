"""The results of Trials that have a cache key. The worker that ran one puts it in the store."""

import contextlib
import os
import time
from typing import Any

from ..model.codec import decode, encode
from ..model.errors import FormatError
from ..model.named_tuple import NamedTuple
from ..store import trial_index
from ..store.store import Store
from .trial import Trial, TrialResult


class CachedTrial(NamedTuple):
    #: When it was cached, and by which executor it was run.
    time: float
    executor: str
    outcome: TrialResult
    #: Its `Trial.cache_metadata`.
    about: dict[str, Any]


def put(trial: Trial, result: TrialResult, executor: str) -> None:
    """A Trial that could not be built is not cached, since it may well be built tomorrow."""
    if trial.cache_key and result.folder:
        # The reader works the folder out, since stores are moved and shared.
        stored = result._replace(folder=None, command=())
        entry = CachedTrial(time.time(), executor, stored, trial.cache_metadata)
        run_id = os.path.basename(result.folder)
        trial_index.put(Store(trial.store), trial.cache_key, run_id, encode(entry, defaults=False))


def find(store: Store, key: str) -> list[CachedTrial]:
    """The newest first. Their runs may have failed or been stopped."""
    found = []
    for folder, data in trial_index.read(store, key):
        with contextlib.suppress(FormatError):
            entry = decode(CachedTrial, data)
            found.append(entry._replace(outcome=entry.outcome._replace(folder=folder)))
    return sorted(found, key=lambda entry: entry.time, reverse=True)
