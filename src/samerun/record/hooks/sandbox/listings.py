"""Has a Trial list each folder in the order that is on record."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from ....model.listing import key_of
from ....model.paths import is_within
from ....model.sandbox import SandboxSpec
from ..audit import path_of
from . import os_functions

T = TypeVar("T")


def install(sandbox: SandboxSpec) -> None:
    listings = {listing.path: listing for listing in sandbox.listings if listing.order}

    @functools.cache
    def ranks_in(path: str) -> dict[str, int]:
        return {key: rank for rank, key in enumerate(listings[path].keys)}

    def recorded_ranks(folder: object) -> dict[str, int]:
        path = path_of("." if folder is None else folder)
        if path and is_within(path, sandbox.root):
            path = path.removeprefix(sandbox.root)
        return ranks_in(path) if path in listings else {}

    def listdir(original: Callable[..., Any], /, path: Any = None) -> Any:
        names, ranks = original(path), recorded_ranks(path)
        return _reordered(names, names, ranks) if ranks else names

    def scandir(original: Callable[..., Any], /, path: Any = None) -> Any:
        found = original(path)
        if not (ranks := recorded_ranks(path)):
            return found
        with found:
            entries = list(found)
        return _Entries(_reordered(entries, (entry.name for entry in entries), ranks))

    if listings:
        os_functions.wrap("listdir", listdir)
        os_functions.wrap("scandir", scandir)


def _reordered(items: list[T], names: Iterable[str | bytes], ranks: Mapping[str, int]) -> list[T]:
    """The items whose names are on record trade places. Any other stays where it is."""
    keys = enumerate(map(key_of, names))
    known = {place: ranks[key] for place, key in keys if key in ranks}
    result = items.copy()
    for place, origin in zip(known, sorted(known, key=known.__getitem__), strict=True):
        result[place] = items[origin]
    return result


class _Entries:
    """Stands for the iterator that `os.scandir` returns."""

    def __init__(self, entries: list[os.DirEntry[Any]]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> "_Entries":
        return self

    def __next__(self) -> os.DirEntry[Any]:
        return next(self._entries)

    def __enter__(self) -> "_Entries":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
