"""Hashes large data whole, on a thread of the attempt's owner, while the run goes on."""

import _thread
import contextlib
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable

from ...model.content import Version
from ...model.events import Event, LargeFiles
from ...model.setup import Input, Output
from ...snapshot.data import (
    KEEP_BYTES,
    InputReader,
    ReadingLimits,
    is_credential,
    is_small_folder,
    make_output_filter,
)
from ...snapshot.hasher import Deadline, FileStatus, Hasher
from ...store.journal import JournalFollower
from ..core.event_writer import EventWriter, make_began

#: The pauses between two looks at the journals grow from the first to the second.
_MIN_PAUSE_S, _MAX_PAUSE_S = 1.0, 30.0
#: The share of the time in which the thread may use a core or the disk, and its longest stretch.
_BUSY_SHARE, _STRETCH_S = 0.25, 0.02
#: Not the lowest priority: the program would wait too long for the thread to give up the GIL.
_NICENESS = 10
_STOPPING_S = 1.0
#: An output that has not been written for so long is likely to stay as it is.
_AT_REST_S = 10.0

Paused = Callable[[], contextlib.AbstractContextManager[None]]


def unhashed_files(events: Iterable[Event]) -> list[tuple[str, Version]]:
    """The large files that still lack a whole hash: the inputs, and then those of the sources."""
    inputs, others = list[tuple[str, Version]](), list[tuple[str, Version]]()
    for event in events:
        if isinstance(event, Input) and event.version and event.files is None:
            inputs.append((event.path, event.version))
        elif isinstance(event, LargeFiles):
            others += event.versions.items()
    hashed = {(path, version.stamp) for path, version in others if version.hash}
    return [
        (path, version)
        for path, version in dict.fromkeys((*inputs, *others))
        if not version.hash and (path, version.stamp) not in hashed
    ]


def _is_folder_of_data(item: Input) -> bool:
    """A placeholder. A folder that was only listed may yet turn out to hold the run's outputs."""
    return item.files == 0 and item.fingerprint is None and item.via != "listed"


class _Pace(Deadline):
    """Has no end until it is stopped, and rests between short stretches of work."""

    def __init__(self) -> None:
        super().__init__(math.inf)
        self._going_on, self._rested = _thread.allocate_lock(), time.monotonic()
        self._going_on.acquire()
        self._is_stopped = False

    def stop(self) -> None:
        self._is_stopped = True
        self._going_on.release()

    def rest(self, duration_s: float) -> bool:
        """False once it is stopped."""
        if not self._is_stopped:
            self._going_on.acquire(timeout=duration_s)
        self._rested = time.monotonic()
        return not self._is_stopped

    def allows(self, remaining_bytes: int = 0) -> bool:
        if (busy_s := time.monotonic() - self._rested) > _STRETCH_S:
            return self.rest(busy_s / _BUSY_SHARE - busy_s)
        return not self._is_stopped


class BackgroundHasher:
    """Follows the attempt's journals, and writes one of its own.

    What it leaves undone, `finalize_files` goes on with, through the same `Hasher`.
    """

    def __init__(self, owner: EventWriter, hasher: Hasher, paused: Paused = contextlib.nullcontext):
        """`paused` keeps this process's audit hook from seeing what the thread opens."""
        self._writer = EventWriter(owner.context, make_began("helper"), owner.redactor)
        self._hasher, self._paused, self._pace = hasher, paused, _Pace()
        self._journals = JournalFollower(owner.context.attempt, (Input, Output, LargeFiles))
        self._events: list[Event] = []
        self._tried: set[object] = set()
        self._running = _thread.allocate_lock()
        if owner.context.slot == 0:  # The other nodes would only read the same data again.
            with contextlib.suppress(RuntimeError):  # Without a thread, it all waits for the end.
                _thread.start_new_thread(self._loop, ())

    def close(self) -> None:
        self._pace.stop()
        self._running.acquire(timeout=_STOPPING_S)

    def _loop(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        self._running.acquire()
        pause_s = _MIN_PAUSE_S
        while self._pace.rest(pause_s):
            # Whatever fails here is tried again at the end, and becomes a gap then.
            with contextlib.suppress(Exception), self._paused():
                self._hash_what_is_new()
            pause_s = min(1.5 * pause_s, _MAX_PAUSE_S)
        self._running.release()

    def _hash_what_is_new(self) -> None:
        events = self._events
        events += self._journals.new_events()
        outputs = [event.path for event in events if isinstance(event, Output)]
        files = filter(self._take_up, unhashed_files(events))
        for versions in self._hasher.hash_versions(files, self._pace):
            self._writer.add(LargeFiles(versions))
        for event in events:
            if isinstance(event, Input) and _is_folder_of_data(event) and self._take_up(event.path):
                self._hash_folder(event, outputs)
        for path in outputs:
            with contextlib.suppress(OSError):
                self._hash_output(path)

    def _take_up(self, work: object) -> bool:
        """Whether this is new. From then on it is not, so nothing is tried over and over."""
        if work in self._tried or not self._pace.allows():
            return False
        self._tried.add(work)
        if sys.platform == "linux":  # Only there has a thread a priority of its own.
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, _thread.get_native_id(), _NICENESS)
        return True

    def _hash_folder(self, placeholder: Input, outputs: list[str]) -> None:
        """A large one is put on record at once, in case that there is no time for it at the end."""
        writer, folder = self._writer, placeholder.path
        if is_small_folder(folder):
            return
        for hashing in (Deadline(0), self._pace):
            reader = InputReader(
                writer.store.objects,
                writer.redactor,
                make_output_filter(outputs, writer.store),
                limits=ReadingLimits(listing=self._pace, hashing=hashing),
                hasher=self._hasher,
            )
            found = reader.describe(folder, [], keep=False)
            if found.sampled and self._pace.allows():
                writer.add(found._replace(via=placeholder.via))
            if found.whole_hash:
                return

    def _hash_output(self, path: str) -> None:
        """The cache then has its hash at the end, unless it is written again."""
        status = FileStatus.of(os.stat(path))
        is_at_rest = status.changed_ns / 1e9 < time.time() - _AT_REST_S
        is_worth_it = status.size > KEEP_BYTES and is_at_rest and os.path.isfile(path)
        if is_worth_it and not is_credential(path, self._writer.redactor) and self._take_up(path):
            self._hasher.hash_file(path, status, self._pace)
