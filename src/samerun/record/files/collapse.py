"""Keeps a list of paths short: where there are many, their folder stands for them."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable

from ...model.paths import is_within, path_and_parents

#: A folder that directly holds more files, or more subfolders, than this is collapsed.
COLLAPSE_ABOVE = 100
#: The most entries in all, for files that lie where no folder can stand for them.
MAX_ENTRIES = 2_000
#: In a finished list, a few sibling folders of many files are merged into their parent.
_FOLDER_WEIGHT = 20


class PathCollapser:
    """A set of paths, in which a folder replaces its entries once they are too many.

    That is when it has over `COLLAPSE_ABOVE` children, or its entries at any depth weigh over
    `limit`. The second rule depends on the order in which paths come. So a process sets `limit`
    high, as a last resort, and `collapse_paths` applies it to all paths at once.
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
        """Add a new path. Return it, or the folder that was collapsed because of it."""
        if is_folder:
            self.folders.add(path)
            # The copies are for other threads, which may add meanwhile.
            for inner in [inner for inner in list(self._weights) if is_within(inner, path)]:
                self._weigh(inner, -self._weights.pop(inner, 0))
        self._weights[path] = _FOLDER_WEIGHT if is_folder else 1
        self._weigh(path, self._weights[path])
        chain = list(path_and_parents(path))
        for child, folder in itertools.pairwise(chain):
            self._children.setdefault(folder, set()).add(child)
        for folder in chain[1:]:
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
        """The deepest subfolder that has nearly all of the entries, so its siblings stay listed."""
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
