"""Which Trials have been run for a key, so that none need be run twice.

An entry is `results/KEY/RUN.json`. It is written once its run has ended, and counts only for as
long as that run is there.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from ..model.codec import FORMAT, dumps, loads
from ..model.errors import FormatError, NewerFormatError
from .files import list_folder, make_folder, read_whole, write_atomically
from .store import Store


def put(store: Store, key: str, run_id: str, data: dict[str, Any]) -> None:
    for folder in (store.results, os.path.join(store.results, key)):
        make_folder(folder)
    write_atomically(os.path.join(folder, f"{run_id}.json"), dumps({"format": FORMAT, **data}))


def keys(store: Store, start: str = "") -> list[str]:
    return [key for key in list_folder(store.results) if key.startswith(start)]


def read(store: Store, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The folder and the entry of each run under a key. An unreadable entry is skipped."""
    for path, run in _entries(store, key):
        with contextlib.suppress(OSError, FormatError, NewerFormatError):
            if os.path.isdir(run):
                yield run, loads(read_whole(path))


def orphans(store: Store) -> Iterator[str]:
    """The entries whose runs are gone, or their key's folder where that holds no others."""
    for key in keys(store):
        entries = list(_entries(store, key))
        gone = [path for path, run in entries if not os.path.isdir(run)]
        yield from [os.path.join(store.results, key)] if len(gone) == len(entries) else gone


def _entries(store: Store, key: str) -> Iterator[tuple[str, str]]:
    for name in list_folder(folder := os.path.join(store.results, key)):
        if name.endswith(".json"):
            yield os.path.join(folder, name), os.path.join(store.runs, name.removesuffix(".json"))
