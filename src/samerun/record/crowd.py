"""Keeps a list of paths short: where there are many, their folder stands for them."""

from collections import Counter
from collections.abc import Callable

from ..model.paths import is_within, lineage

#: More entries than this beneath one folder are a crowd.
CROWD_SIZE = 100
#: The most entries in all, for files that lie where no folder can stand for them.
MAX_ENTRIES = 1_000


class Crowd:
    def __init__(self, is_too_wide: Callable[[str], bool]) -> None:
        self._is_too_wide = is_too_wide
        self._entries: set[str] = set()
        self._folders: set[str] = set()
        self._beneath: Counter[str] = Counter()

    def __contains__(self, path: str) -> bool:
        return path in self._entries or not self._folders.isdisjoint(lineage(path))

    @property
    def is_full(self) -> bool:
        return len(self._entries) >= MAX_ENTRIES

    def add(self, path: str) -> str:
        """Add a new path. Return it, or the folder that from now on stands for it and others."""
        self._entries.add(path)
        parents = list(lineage(path))[1:]
        self._beneath.update(parents)
        for folder in parents:
            if self._beneath[folder] > CROWD_SIZE:
                # Narrow it to where most of the crowd is, so as not to take in its neighbours.
                half = self._beneath[folder] / 2
                crowded = next(inner for inner in parents if self._beneath[inner] > half)
                if not self._is_too_wide(crowded):
                    self.add_folder(crowded)
                    return crowded
                break
        return path

    def add_folder(self, folder: str) -> None:
        self._folders.add(folder)
        # The copy is for other threads, which may add meanwhile.
        for path in [path for path in list(self._entries) if is_within(path, folder)]:
            self._entries.discard(path)
            self._beneath.subtract(list(lineage(path))[1:])
        self._entries.add(folder)
        self._beneath.update(list(lineage(folder))[1:])
