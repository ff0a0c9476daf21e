"""Keeps a list of paths short: where there are many, their folder stands for them."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable

from ...model.paths import is_within, path_and_parents

#: More files, or more subfolders, than this directly in one folder are a crowd.
COLLAPSE_ABOVE = 100
#: The most entries in all, for files that lie where no folder can stand for them.
MAX_ENTRIES = 2_000
#: In a finished list, a few sibling folders of many files are merged into their parent.
_FOLDER_WEIGHT = 20


class PathCollapser:
    """A folder is also a crowd once the entries beneath it, at any depth, weigh over `limit`.

    Unlike the first rule, that one depends on the order in which paths come. So a process sets
    it high, as a last resort, and `grouped` applies it to all paths at once.
    """

    def __init__(self, is_too_wide: Callable[[str], bool], limit: int = MAX_ENTRIES // 4) -> None:
        self._is_too_wide, self._limit = is_too_wide, limit
        self._weights: dict[str, int] = {}
        self._beneath: Counter[str] = Counter()
        self._children: dict[str, set[str]] = {}
        self.folders: set[str] = set()

    def __contains__(self, path: str) -> bool:
        return path in self._weights or not self.folders.isdisjoint(path_and_parents(path))

    @property
    def is_full(self) -> bool:
        return len(self._weights) >= MAX_ENTRIES

    def add(self, path: str, *, is_folder: bool = False) -> str:
        """Add a new path. Return it, or a folder that has become a crowd through it."""
        if is_folder:
            self.folders.add(path)
            # The copies are for other threads, which may add meanwhile.
            for inner in [inner for inner in list(self._weights) if is_within(inner, path)]:
                self._weigh(inner, -self._weights.pop(inner, 0))
        self._weights[path] = _FOLDER_WEIGHT if is_folder else 1
        self._weigh(path, self._weights[path])
        line = list(path_and_parents(path))
        for child, folder in itertools.pairwise(line):
            self._children.setdefault(folder, set()).add(child)
        for folder in line[1:]:
            if len(self._children[folder]) > COLLAPSE_ABOVE:
                collapsed = folder
            elif self._beneath[folder] > self._limit:
                collapsed = self._narrow(folder)
            else:
                continue
            if not self._is_too_wide(collapsed) and collapsed not in self.folders:
                return self.add(collapsed, is_folder=True)
            break
        return path

    def _weigh(self, path: str, weight: int) -> None:
        for folder in list(path_and_parents(path))[1:]:
            self._beneath[folder] += weight

    def _narrow(self, folder: str) -> str:
        """Where nearly all of a crowd is, so as not to take in its neighbours."""
        for child in list(self._children.get(folder, ())):
            if self._beneath[child] > 0.8 * self._beneath[folder]:
                return self._narrow(child)
        return folder


def collapse_paths(
    files: Iterable[str], folders: Iterable[str], is_too_wide: Callable[[str], bool]
) -> set[str]:
    """The folders that stand for these paths. Equal sets of paths give equal folders."""
    files, folders = sorted(files), sorted(folders)
    for limit in (len(files) + _FOLDER_WEIGHT * len(folders), COLLAPSE_ABOVE):
        collapser = PathCollapser(is_too_wide, limit)
        for path in (*folders, *files):
            if path not in collapser:
                collapser.add(path, is_folder=path in folders)
        folders = outermost(collapser.folders)
    return set(folders)


def outermost(folders: set[str]) -> list[str]:
    return sorted(f for f in folders if folders.intersection(path_and_parents(f)) == {f})
