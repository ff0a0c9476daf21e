"""Dates a Trial's restored files, so that `make` and its like find its caches up to date.

No record has the times of files. Left at the time of their writing, the code would be newer than
the data that is linked in, and the Trial would make anew what its run only read.
"""

import contextlib
import os

from ...model.paths import absolute
from ...model.setup import Setup
from .path_map import PathMap


def date_restored_files(setup: Setup, path_map: PathMap) -> None:
    """The sources become older than all other inputs. Those keep their order, if it is known."""
    if setup.time is None:
        return
    sources = {absolute(name, root) for root, files in setup.manifests.items() for name in files}
    times = {
        path: _modified_before(path, setup.time)
        for path in path_map.inputs
        if path not in sources and path_map.is_in_a_source(path)
    }
    if not times:
        return
    for path, time in {**dict.fromkeys(sources, min(times.values()) - 1), **times}.items():
        copy = path_map.copy_of(path)
        with contextlib.suppress(OSError):
            if os.path.realpath(copy) == copy:  # Nothing is ever changed through a link.
                os.utime(copy, (time, time))


def _modified_before(path: str, run_began: float) -> float:
    with contextlib.suppress(OSError):
        return min(os.stat(path).st_mtime, run_began)
    return run_began
