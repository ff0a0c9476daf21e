"""The folders that a run wrote to by paths which a Trial cannot redirect, such as a config file's.

A Trial gets a private view of each, without the checkpoints that the run and later ones left there.
"""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator

from ....model.paths import innermost, is_within, path_and_parents, without_numbers
from ....probes.system_files import names_in
from ...trial import Trial
from ..path_map import PathMap
from .caches import CacheFolders


def written_folders(path_map: PathMap, caches: CacheFolders, shared: Collection[str]) -> set[str]:
    """The `shared` folders hold more than outputs, as a source does, and all those above it."""
    elsewhere = {*path_map.sources, *path_map.moved, "/dev"}
    return {
        folder
        for output in path_map.outputs
        if elsewhere.isdisjoint(path_and_parents(output)) and not caches.contains(output)
        for found in _found_by_the_run(output, path_map.output_folders)
        if (folder := _folder_to_view(found, output, shared))
    }


def _found_by_the_run(output: str, found: Collection[str]) -> list[str]:
    """The folders that were there before it wrote the output, which may stand for many files."""
    parent = os.path.dirname(output)
    return [one for one in found if is_within(one, output)] or [innermost(parent, found) or parent]


def _folder_to_view(found: str, output: str, shared: Collection[str]) -> str | None:
    """The folder, or the nearest above it that is left. If that is shared, one within it."""
    nearest = next(filter(os.path.isdir, path_and_parents(found)), "/")
    within = (one for one in reversed([*path_and_parents(output)]) if len(one) > len(nearest))
    for folder in filter(os.path.isdir, (nearest, *within)):
        if folder != "/" and folder not in shared and not os.stat(folder).st_mode & stat.S_ISVTX:
            return folder
    return None


def left_by_runs(
    folder: str, trial: Trial, path_map: PathMap, needed: Collection[str]
) -> Iterator[str]:
    """What the run wrote to a folder, and what is newer and named like that, but for numbers.

    A script might resume from either. Any other new file may be meant for a changed Trial.
    """
    written = {above for output in path_map.outputs for above in path_and_parents(output)}
    found = {above for one in path_map.output_folders for above in path_and_parents(one)}
    shapes = {without_numbers(path) for path in written if os.path.dirname(path) == folder}
    is_an_output = not path_map.outputs.isdisjoint(path_and_parents(folder))
    command, asked_for = " ".join(trial.setup.command), " ".join(trial.variables.values())
    for name in names_in(folder):
        path, began = f"{folder}/{name}", trial.setup.time
        is_alike = is_an_output or (without_numbers(path) in shapes and name not in command)
        with contextlib.suppress(OSError):
            is_left = path in written or (is_alike and began and os.lstat(path).st_mtime > began)
            if is_left and path not in needed and path not in found and name not in asked_for:
                yield path
