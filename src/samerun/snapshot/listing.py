"""Reads the order in which the system lists a folder."""

import hashlib
import itertools
import os

from ..model.listing import Listing, key_of

#: The order of so many names is kept, in all. Of any more there is only a digest for each folder.
MAX_ORDERED_NAMES = 100_000
_NAMES_AT_ONCE = 10_000


def read_listing(folder: str, room: int) -> Listing | None:
    """The order is kept if it has at most `room` names. None if the folder cannot be listed."""
    digest, count = hashlib.sha256(), 0
    kept: list[bytes] = []
    try:
        with os.scandir(os.fsencode(folder)) as entries:
            while names := [entry.name for entry in itertools.islice(entries, _NAMES_AT_ONCE)]:
                digest.update(b"/".join(names) + b"/")
                count += len(names)
                if count <= room:
                    kept += names
    except OSError:
        return None
    order = "".join(map(key_of, kept)) if count <= room else None
    return Listing(folder, digest.hexdigest()[:16], order)
