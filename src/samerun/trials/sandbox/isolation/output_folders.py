"""The folders that a run wrote to by paths which a Trial cannot redirect, such as a config file's.

A Trial gets a private view of each, without what the run and later ones have left there.
"""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator

from ....model.paths import innermost, path_and_parents
from ....probes.system_files import names_in
from ..path_map import PathMap
from .caches import CacheFolders


def written_folders(path_map: PathMap, caches: CacheFolders, own: Collection[str]) -> set[str]:
    """`own` are the folders that hold more than outputs, such as a source and those above it."""

    def is_shared(folder: str) -> bool:
        return folder in own or folder == "/" or bool(os.stat(folder).st_mode & stat.S_ISVTX)

    folders, elsewhere = set(), {*path_map.sources, *path_map.moved, "/dev"}
    for output in path_map.outputs:
        if elsewhere.isdisjoint(path_and_parents(output)) and not caches.contains(output):
            parent = os.path.dirname(output)
            was_there = innermost(parent, path_map.output_folders) or parent
            existing = [*filter(os.path.isdir, path_and_parents(output))]
            # The one that the run found or, if that is gone, the nearest; or else one within it.
            found = next((n for n, one in enumerate(existing) if len(one) <= len(was_there)), -1)
            folders.update([one for one in existing[found::-1] if not is_shared(one)][:1])
    return folders


def left_since(
    began: float | None, folder: str, path_map: PathMap, needed: Collection[str]
) -> Iterator[str]:
    """What the run wrote to a folder, and what is newer. A script might resume from either."""
    written = {above for output in path_map.outputs for above in path_and_parents(output)}
    found = {above for one in path_map.output_folders for above in path_and_parents(one)}
    data = {path for path, item in path_map.inputs.items() if not item.names_only}
    is_data = not data.isdisjoint(path_and_parents(folder))
    for path in (f"{folder}/{name}" for name in names_in(folder)):
        with contextlib.suppress(OSError):
            is_newer = began and not is_data and os.lstat(path).st_mtime > began
            if (path in written or is_newer) and path not in needed and path not in found:
                yield path
