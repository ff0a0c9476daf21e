"""Notes the folders that git does not: a script may count on an empty or ignored one."""

import itertools
import os
from collections.abc import Container, Iterator

from ...model.events import Subfolders
from ...model.paths import ENVIRONMENT_MARKERS

#: A folder with more entries is not listed, nor are more folders than this.
_MAX_ENTRIES, _MAX_FOLDERS = 1_000, 50


def list_subfolders(root: str, cwd: str, saved: Container[str]) -> Iterator[Subfolders]:
    """The subfolders of both, and of those of them that hold no `saved` file."""
    tops = list(filter(None, map(_subfolders, dict.fromkeys((root, cwd)))))
    inner = (os.path.join(top.path, name) for top in tops for name in top.names)
    yield from tops
    unsaved = (folder for folder in inner if folder not in saved)
    yield from filter(None, map(_subfolders, itertools.islice(unsaved, _MAX_FOLDERS)))


def _subfolders(folder: str) -> Subfolders | None:
    try:
        with os.scandir(folder) as found:
            entries = list(itertools.islice(found, _MAX_ENTRIES + 1))
        names = sorted(entry.name for entry in entries if entry.name[0] != "." and entry.is_dir())
    except OSError:
        return None
    is_environment = any(entry.name in ENVIRONMENT_MARKERS for entry in entries)
    return (
        None if is_environment or len(entries) > _MAX_ENTRIES else Subfolders(folder, tuple(names))
    )
