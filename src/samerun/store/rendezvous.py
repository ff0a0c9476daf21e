"""Where the processes of one job agree on their attempt, with no lock and no messages.

A job's key has a folder of numbered rounds. The first process to come puts one in place by a
rename, which only one can win, and each then takes its slot there by making a file.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import TypeVar

from ..model.codec import decode, dumps, encode, loads
from ..model.errors import FormatError, NewerFormatError
from ..model.manifest import hash_bytes
from ..model.named_tuple import NamedTuple
from .files import (
    list_folder,
    make_folder,
    make_folder_atomically,
    read_whole,
    remove_flat,
    write_atomically,
)
from .journal import recorder_folders
from .store import RUN_FILE, Store, is_merged, run_folder_of

T = TypeVar("T")

_ATTEMPT_FILE = "attempt.json"
_SLOT_PREFIX = "seat-"
#: In an attempt's folder: the number of the attempt in which its job went on after a restart.
_RESTARTED = "restarted"


class AttemptRef(NamedTuple):
    run: str
    attempt: int


class SlotHolder(NamedTuple):
    """The process in a slot. While it is alive, its job is running."""

    pid_space: str
    pid: int
    pid_start: str | None


class JobOrigin(NamedTuple):
    """The run of a job that can be restarted, and the id of the start that began that run."""

    run: str
    #: A `JobStart.id`. The name is part of the store's format.
    life: str


class Rendezvous:
    """One job key's folder of rounds. A round names an attempt, and has a file for each slot."""

    def __init__(self, store: Store, key: str) -> None:
        make_folder(folder := _job_path(store, key))
        self._folder = folder

    def round_numbers(self) -> list[int]:
        return sorted(int(name) for name in os.listdir(self._folder) if name.isdigit())

    def path(self, number: int) -> str:
        return f"{self._folder}/{number}"

    def read_attempt(self, number: int) -> AttemptRef | None:
        return _read(AttemptRef, f"{self.path(number)}/{_ATTEMPT_FILE}")

    def holders(self, number: int) -> Iterator[SlotHolder]:
        for name in os.listdir(folder := self.path(number)):
            if name.startswith(_SLOT_PREFIX) and (holder := _read(SlotHolder, f"{folder}/{name}")):
                yield holder

    def take_slot(self, number: int, slot: str, holder: SlotHolder) -> bool:
        """Join a round. False if the slot is taken."""
        return _create(f"{self.path(number)}/{_SLOT_PREFIX}{slot}", holder)

    def create_round(
        self, number: int, attempt_ref: AttemptRef, slot: str, holder: SlotHolder
    ) -> bool:
        """Create a round, and take a slot in it. False if another process has created it first."""
        files = {
            _ATTEMPT_FILE: dumps(encode(attempt_ref)),
            _SLOT_PREFIX + slot: dumps(encode(holder)),
        }
        return make_folder_atomically(self.path(number), files)


def read_origin(store: Store, job_key: str) -> JobOrigin | None:
    return _read(JobOrigin, f"{_job_path(store, job_key)}.json")


def write_origin(store: Store, job_key: str, origin: JobOrigin) -> None:
    """The first one stands."""
    _create(f"{_job_path(store, job_key)}.json", origin)


def write_restart(attempt: str, successor: str) -> None:
    write_atomically(os.path.join(attempt, _RESTARTED), os.fsencode(os.path.basename(successor)))


def current_attempt(attempt: str) -> str:
    """The attempt itself, or the one that it has since been merged into or restarted as."""
    attempt = os.path.realpath(attempt)
    with contextlib.suppress(OSError, ValueError):
        number = int(read_whole(os.path.join(attempt, _RESTARTED)))
        return os.path.join(os.path.dirname(attempt), str(number))
    return attempt


def merge(own: str, into: str) -> None:
    """Move an attempt's recorders into another. A link stays, for those that know the old path."""
    for folder in recorder_folders(own):
        os.rename(folder, os.path.join(into, os.path.basename(folder)))
    remove_flat(own)
    start = os.path.realpath(os.path.dirname(own))
    os.symlink(os.path.relpath(os.path.realpath(into), start), own)  # Stores are moved.
    if is_merged(run := run_folder_of(own)):
        os.unlink(os.path.join(run, RUN_FILE))


def forget_merged(own: str) -> None:
    with contextlib.suppress(OSError):
        if os.path.islink(own):
            os.unlink(own)
            os.rmdir(os.path.dirname(own))  # These fail if the run has other attempts.
            os.rmdir(run_folder_of(own))


def claim(attempt: str, task: str) -> bool:
    """Whether this process is the attempt's first to claim the task. True if the disk fails."""
    try:
        os.close(os.open(f"{attempt}/.{_hashed_name(task)}", os.O_CREAT | os.O_EXCL, 0o666))
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True


def orphans(store: Store, is_gone: Callable[[str], bool]) -> Iterator[str]:
    """The files and folders of jobs whose runs are all gone. `is_gone` is given a run's id."""
    with contextlib.suppress(FileNotFoundError), os.scandir(store.jobs) as entries:
        for entry in entries:
            inner = list_folder(entry.path)
            kept = [_read(AttemptRef, f"{entry.path}/{name}/{_ATTEMPT_FILE}") for name in inner]
            if all(is_gone(one.run) for one in (*kept, _read(JobOrigin, entry.path)) if one):
                yield entry.path


def _hashed_name(key: str) -> str:
    return hash_bytes(os.fsencode(key))[:24]


def _job_path(store: Store, key: str) -> str:
    return os.path.join(store.jobs, _hashed_name(key))


def _create(path: str, record: object) -> bool:
    try:
        with open(path, "xb") as file:
            file.write(dumps(encode(record)))
    except FileExistsError:
        return False
    return True


def _read(kind: type[T], path: str) -> T | None:
    try:
        return decode(kind, loads(read_whole(path)))
    except (OSError, FormatError, NewerFormatError):
        return None
