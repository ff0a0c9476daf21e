"""Tells a record that lost some of its bytes from one that never had more.

An attempt's files only grow. So when it ends, their sizes are listed, and a file that is later
missing, shorter, or different at that place has been damaged.
"""

import binascii
import contextlib
import os
from collections.abc import Container, Iterator

from ..model.codec import FORMAT, decode, dumps, encode, loads
from ..model.errors import FormatError, NewerFormatError, reason
from ..model.gap import Gap
from ..model.named_tuple import NamedTuple
from .files import read_whole, write_atomically
from .journal import JOURNAL, OUTPUT, damage_gap, recorder_folders
from .metrics import METRICS, read_summaries
from .weights import WEIGHTS

SIZES = "sizes.json"
_LISTED = (JOURNAL, METRICS, WEIGHTS, OUTPUT)
_CHECKED_BYTES = 256


class _Extent(NamedTuple):
    size: int
    #: The CRC-32 of its last bytes, which a machine that lost power may have left as zeros.
    crc: int


def write_sizes(attempt: str, own_folder: str) -> None:
    extents = {}
    for path in _files_of(attempt):
        size = os.path.getsize(path)
        extents[os.path.relpath(path, attempt)] = _Extent(size, _crc(path, size))
    write_atomically(os.path.join(own_folder, SIZES), _dump_sizes(extents))


def is_complete(attempt: str) -> bool:
    """Whether an attempt's owner has written all that it will."""
    return any(os.path.exists(os.path.join(folder, SIZES)) for folder in recorder_folders(attempt))


def sizes_without(path: str, left_out: Container[str]) -> bytes:
    """The list of sizes at `path`, for a copy of its attempt that leaves out some files on purpose.

    A list that cannot be read is returned as it is, so that the copy is known to be damaged too.
    """
    attempt = os.path.dirname(os.path.dirname(path))
    try:
        extents = _read_sizes(path)
    except (FormatError, NewerFormatError):
        return read_whole(path)
    return _dump_sizes(
        {n: e for n, e in extents.items() if os.path.join(attempt, n) not in left_out}
    )


def _dump_sizes(extents: dict[str, _Extent]) -> bytes:
    return dumps({"format": FORMAT, "files": encode(extents)})


def _read_sizes(path: str) -> dict[str, _Extent]:
    return decode(dict[str, _Extent], loads(read_whole(path)).get("files"))


def find_damage(attempt: str, *, is_cut_short: bool) -> list[Gap]:
    """The damage in an attempt's files. Without a list of sizes, less of it can be seen."""
    gaps, folders = list[Gap](), recorder_folders(attempt)
    lists = list(filter(os.path.exists, (os.path.join(folder, SIZES) for folder in folders)))
    for path in lists:
        try:
            extents = _read_sizes(path)
        except (OSError, FormatError, NewerFormatError) as error:
            gaps.append(damage_gap(path, reason(error)))
        else:
            gaps += _compare_extents(extents, attempt)
    if not lists:
        for folder in folders:
            read_summaries(folder, gaps)
    if not lists and not is_cut_short:
        for path in _files_of(attempt):
            if not _tail(path, os.path.getsize(path)).endswith((b"\n", b"\r")):
                gaps.append(damage_gap(path, "it is empty, or cut short in mid-line"))
    return gaps


def _compare_extents(extents: dict[str, _Extent], attempt: str) -> Iterator[Gap]:
    present = set(_files_of(attempt))
    for name, (size, crc) in extents.items():
        if (path := os.path.join(attempt, name)) not in present:
            yield damage_gap(path, "it is missing")
        elif (found := os.path.getsize(path)) < size:
            yield damage_gap(path, f"it was cut short, from {size:,} bytes to {found:,}")
        elif _crc(path, size) != crc:
            yield damage_gap(path, "its end is not what was written")


def _files_of(attempt: str) -> Iterator[str]:
    paths = (os.path.join(folder, name) for folder in recorder_folders(attempt) for name in _LISTED)
    return filter(os.path.isfile, paths)


def _crc(path: str, end: int) -> int:
    return binascii.crc32(_tail(path, end))


def _tail(path: str, end: int) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(max(end - file.seek(max(end - _CHECKED_BYTES, 0)), 0))
    return b""
