"""Notes the order in which folders are listed.

The program's own call is left alone, so the folder is listed once more to learn the order.
"""

import os
from collections import Counter

from ...model.events import Event
from ...model.listing import Listing
from ...snapshot.listing import MAX_ORDERED_NAMES, read_listing
from ..core.event_writer import EventWriter
from .callers import Caller

_MAX_FOLDERS = 5_000
#: A folder that keeps changing, such as one of checkpoints, is noted only so often.
_MAX_VERSIONS = 4
#: The order of more names is written by only one of the processes on a host.
_SHARED_FROM = 1_000


class ListingTracker:
    """Takes absolute paths. Only the first event for each order of a folder holds that order."""

    def __init__(self, writer: EventWriter) -> None:
        self._writer = writer
        self._room = MAX_ORDERED_NAMES
        self._digests: dict[str, str] = {}
        self._callers: set[tuple[str, str]] = set()
        self._modified_ns: dict[str, int] = {}
        self._versions = Counter[str]()

    def note(self, folder: str, caller: Caller) -> None:
        # shutil copies or deletes all that it finds, so the order is no matter.
        if caller.module.startswith("shutil") or not caller.file:
            return
        if folder not in self._digests and len(self._digests) >= _MAX_FOLDERS:
            why = f"a process notes it only for its first {_MAX_FOLDERS:,} folders"
            self._writer.add_gap("random-state", "the order of listings", why)
            return
        line = f"{caller.location} ({caller.package})" if caller.package else caller.location
        listing = self._if_changed(folder)
        if listing is None and folder in self._digests and (folder, line) not in self._callers:
            listing = Listing(folder, self._digests[folder])
        if listing is not None:
            listing = listing._replace(callers=(line,))
            self.learn(listing)
            self._writer.add(listing)

    def learn(self, event: Event) -> None:
        """Take in what this process, or another of the attempt, has noted."""
        if isinstance(event, Listing) and self._digests.get(event.path) != event.digest:
            self._digests[event.path] = event.digest
            self._versions[event.path] += 1
            self._room = max(self._room - len(event.keys), 0)
        if isinstance(event, Listing):
            self._callers.update((event.path, line) for line in event.callers)

    def _if_changed(self, folder: str) -> Listing | None:
        try:
            modified_ns = os.stat(folder).st_mtime_ns
        except OSError:
            return None  # The program's own attempt fails too.
        if self._modified_ns.get(folder) == modified_ns or self._versions[folder] >= _MAX_VERSIONS:
            return None
        self._modified_ns[folder] = modified_ns
        listing = read_listing(folder, self._room)
        if listing is None or listing.digest == self._digests.get(folder):
            return None
        is_large = len(listing.keys) > _SHARED_FROM
        if is_large and not self._writer.claim_task(f"list {listing.digest} {folder}"):
            return listing._replace(order=None)
        return listing
