"""Shows a Trial the saved or given inputs from outside its sources at their own paths.

Code finds `~/.keras/keras.json` or `/data/rows.csv` by itself, so no argument can be pointed to the
copy. A view of links has those of the home folder already, since it lies among the Trial's copies.
"""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator

from ....model.gap import Gap
from ....model.paths import innermost, is_within
from ....model.sandbox import FileSystemView
from ...trial import Trial
from ..path_map import PathMap
from .view import upper_place

_NOTHING_TO_COVER = "it can only be mounted over a file or folder, so put an empty one at that path"
_NO_NAMESPACES = "without user namespaces it cannot be mounted there, so link that path to it"


def with_outside_inputs(view: FileSystemView, path_map: PathMap, trial: Trial) -> FileSystemView:
    """Covers each one that is not as the Trial is to find it, unless the Trial may write there."""
    binds = dict(view.binds)
    recorded = (path for path, item in path_map.inputs.items() if not item.settings)
    for path, content in _differing({*recorded, *trial.inputs}, path_map, trial):
        if any(is_within(path, folder) for folder in trial.writable):
            continue
        if place := upper_place(path, view.overlays):
            if not os.path.lexists(place):
                os.makedirs(os.path.dirname(place), exist_ok=True)
                # A bind mount would let the Trial write to the user's copy.
                (shutil.copy2 if is_within(content, path_map.root) else os.symlink)(content, place)
        elif view.has_namespaces and _are_of_one_kind(path, content):
            binds[path] = content
    return view._replace(binds=binds)


def unplaced_inputs(view: FileSystemView, path_map: PathMap, trial: Trial) -> Iterator[Gap]:
    """The given copies that code does not find by the absolute path, and no argument leads to."""
    words = " ".join((*trial.setup.command, *trial.setup.variables.values()))
    for path, _ in _differing(trial.inputs, path_map, trial):
        is_placed = path in view.binds or innermost(path, view.places)
        if not is_placed and path not in words:
            why = _NOTHING_TO_COVER if view.has_namespaces else _NO_NAMESPACES
            yield Gap("input", f"the copy of {path}, where the code has that path", why)


def _differing(paths: Iterable[str], path_map: PathMap, trial: Trial) -> Iterator[tuple[str, str]]:
    """Each path, with the file or folder that is to be found there."""
    for path in sorted(paths):
        if path_map.is_in_a_source(path):
            continue
        if (content := os.path.realpath(path_map.copy_of(path))) == os.path.realpath(path):
            continue
        if is_within(content, path_map.root):
            is_saved = path in trial.inputs or path_map.inputs[path].kept
            if is_saved and os.path.isfile(content) and not _has_content_of(path, content):
                yield path, content
        elif os.path.exists(content):
            yield path, content


def _are_of_one_kind(a: str, b: str) -> bool:
    return any(is_so(a) and is_so(b) for is_so in (os.path.isfile, os.path.isdir))


def _has_content_of(path: str, copy: str) -> bool:
    try:
        return filecmp.cmp(path, copy, shallow=False)
    except OSError:
        return False
