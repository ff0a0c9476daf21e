"""What `lstat` says of many files, to tell at little cost that none of them was touched."""

import functools
import os
import stat
from array import array
from collections.abc import Callable, Iterator
from typing import Any

from ..model.manifest import hash_bytes
from ..model.named_tuple import NamedTuple
from ..probes.python.stdlib_imports import standard_library_first
from ..store.c_libraries import c_function
from .hasher import FileStatus

#: Fewer files are done sooner than the library is loaded.
MIN_FILES_FOR_C = 1000


class Stamp(NamedTuple):
    """It changes with any edit of a file, or of its mode."""

    #: Where `lstat` failed, its `errno` with a minus sign.
    mode: int
    inode: int = 0
    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0

    @property
    def status(self) -> FileStatus:
        return FileStatus(0, self.inode, self.size, self.modified_ns, self.changed_ns)


_WIDTH = len(Stamp._fields)


class Stamps:
    """Those of some paths below `root`, taken when the object is made."""

    def __init__(self, root: str, paths: list[str]) -> None:
        self.paths = paths
        names, folder = os.fsencode("\0".join(paths)), os.open(root, os.O_RDONLY)
        try:
            if len(paths) >= MIN_FILES_FOR_C and (stamp_files := _compiled_lstat()):
                self._numbers = array("q", [0]) * (_WIDTH * len(paths))
                stamp_files(folder, names, len(paths), self._numbers.buffer_info()[0])
            else:
                self._numbers = array("q", [n for path in paths for n in _lstat(folder, path)])
        finally:
            os.close(folder)
        #: It stands for all the paths and their stamps.
        self.digest = hash_bytes(names + self._numbers)

    def __iter__(self) -> Iterator[tuple[str, Stamp]]:
        columns = (self._numbers[field::_WIDTH] for field in range(_WIDTH))
        return zip(self.paths, map(Stamp, *columns), strict=True)

    def folders(self) -> list[str]:
        modes = self._numbers[::_WIDTH]
        wanted = {mode for mode in set(modes) if mode > 0 and stat.S_ISDIR(mode)}
        pairs = zip(self.paths, modes, strict=True) if wanted else ()
        return list({path: None for path, mode in pairs if mode in wanted})

    def are_settled(self, at_ns: int) -> bool:
        """Whether any edit after that time would change the digest."""
        newest_ns = max(self._numbers[_WIDTH - 1 :: _WIDTH], default=0)
        return Stamp(0, changed_ns=newest_ns).status.is_settled(at_ns)


def _lstat(folder: int, path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path, dir_fd=folder)
    except OSError as error:
        return Stamp(-int(error.errno or 0))
    numbers = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if max(numbers) >= 2**63 or status.st_mtime_ns < -(2**63):  # They wrap around, as in C.
        return status.st_mode, *((number + 2**63) % 2**64 - 2**63 for number in numbers)
    return status.st_mode, *numbers


@functools.cache
def _compiled_lstat() -> Callable[..., Any] | None:
    """That of stamps.c."""
    types = "void", "c_int", "c_char_p", "c_size_t", "c_void_p"
    with standard_library_first():
        return c_function(os.path.dirname(__file__), "libstamps", "samerun_stamp_files", *types)
