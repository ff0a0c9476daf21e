"""Puts the saved files from outside the sources, such as `~/.keras/keras.json`, in a Trial's view.

A view of links has them already, since it lies among the Trial's copies.
"""

import filecmp
import os
import shutil

from ....model.library_files import is_settings_file
from ....model.sandbox import FileSystemView
from ..path_map import PathMap
from .view import upper_place


def with_saved_settings(
    view: FileSystemView, path_map: PathMap, variables: dict[str, str]
) -> FileSystemView:
    """Covers each file that is no longer as it was saved. `variables` are the Setup's."""
    binds = dict(view.binds)
    for path, item in path_map.inputs.items():
        copy = path_map.copy_of(path)
        is_settings = item.kept and is_settings_file(path, variables)
        if not is_settings or path_map.is_in_a_source(path) or not os.path.isfile(copy):
            continue
        if _has_content_of(path, copy):
            continue
        if place := upper_place(path, view.overlays):
            os.makedirs(os.path.dirname(place), exist_ok=True)
            shutil.copy(copy, place)
        elif view.has_namespaces and os.path.isfile(path):  # No overlay covers its folder.
            binds[path] = copy
    return view._replace(binds=binds)


def _has_content_of(path: str, copy: str) -> bool:
    try:
        return filecmp.cmp(path, copy, shallow=False)
    except OSError:
        return False
