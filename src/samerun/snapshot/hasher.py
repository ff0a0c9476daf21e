"""Hashes files whole, within a time limit, and only once: the cache remembers each hash."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from ..model.content import ListedFile, Version, stamp_of
from ..model.named_tuple import NamedTuple
from ..model.progress import SILENT, Progress
from ..store.cache.index import CacheIndex

#: How long a command, such as `diff RUN now`, may hash one input.
COMMAND_LIMIT_S = 60.0
#: A file above this size has an entry of its own in the cache, which is found from any path.
#: Smaller ones are remembered with their folder, if together they are as much work.
LARGE_BYTES = 8 * 1024 * 1024
_BLOCK_BYTES = 1024 * 1024
#: Opening a file takes about as long as hashing so much.
_BYTES_PER_OPEN = 32 * 1024
#: How long the speed is measured before it is trusted.
_MEASURING_S = 0.5
#: How coarse a file's times can be, on file systems with and without fractions of a second.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


def hash_limit_s(default: float) -> float:
    try:
        return float(os.environ["SAMERUN_HASH_TIMEOUT"])
    except (KeyError, ValueError):
        return default


class FileStatus(NamedTuple):
    """What tells one version of one file from any other, without reading it."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileStatus":
        return cls(
            device=status.st_dev,
            inode=status.st_ino,
            size=status.st_size,
            modified_ns=status.st_mtime_ns,
            changed_ns=status.st_ctime_ns,
        )

    def is_settled(self, at_ns: int) -> bool:
        """Whether any edit after that time would change its times, given how coarse they are."""
        tick_ns = _FINE_TICK_NS if self.changed_ns % 1_000_000_000 else _COARSE_TICK_NS
        return self.changed_ns < at_ns - tick_ns

    def listed(self, whole_hash: str | None) -> ListedFile:
        return ListedFile(self.size, self.modified_ns, self.changed_ns, whole_hash)

    @property
    def stamp(self) -> str:
        return stamp_of([("", self.listed(None))])

    def version(self, at_ns: int) -> Version:
        """`at_ns` is a time before the status was taken."""
        return Version(self.stamp, is_settled=self.is_settled(at_ns))


class Deadline:
    """The time that there is for reading. Work that cannot end in time is given up early."""

    def __init__(self, limit_s: float, progress: Progress = SILENT, what: str = "the data") -> None:
        self._progress, self._what = progress, f"Hashing {what}, in MB:"
        self.limit_s, self._end = limit_s, time.monotonic() + limit_s
        self._done_bytes, self._spent_s = 0, 0.0

    def note_progress(self, size_bytes: int, duration_s: float) -> None:
        self._done_bytes += size_bytes
        self._spent_s += duration_s

    def allows(self, remaining_bytes: int = 0) -> bool:
        if remaining_bytes:
            total_bytes = self._done_bytes + remaining_bytes
            self._progress.update(self._what, self._done_bytes // 10**6, total_bytes // 10**6)
        soonest_s = 0.0
        if self._spent_s > _MEASURING_S:  # It may yet go twice as fast.
            soonest_s = remaining_bytes * self._spent_s / self._done_bytes / 2
        return time.monotonic() + soonest_s < self._end


class Hasher:
    """Gives the SHA-256 of files. One that ran out of time is taken up where it was left."""

    def __init__(self) -> None:
        self._known: dict[FileStatus, str] = {}
        self._unfinished: dict[FileStatus, tuple[hashlib._Hash, int]] = {}

    def hash_file(
        self, path: str, status: FileStatus, deadline: Deadline, *, after_bytes: int = 0
    ) -> str | None:
        """None if time ran out, or the file is no longer as `status` has it.

        `after_bytes` is the work that must follow for this hash to be of use.
        """
        if status.size <= LARGE_BYTES:
            return self._read(path, status, deadline, after_bytes)
        if known := self.known_hash(status):
            return known
        if not deadline.allows(after_bytes):
            return None
        if not status.is_settled(time.time_ns()):  # Or a new checkpoint would not be remembered.
            time.sleep(_FINE_TICK_NS / 1e9)
        is_settled = status.is_settled(time.time_ns())
        found = self._read(path, status, deadline, after_bytes)
        if not is_settled:
            self._unfinished.pop(status, None)
        elif found:
            self._known[status] = found
            _index_of(status).save({"status": tuple(status), "hash": found})
        return found

    def known_hash(self, status: FileStatus) -> str | None:
        """That of a large file, if it was hashed before."""
        if status not in self._known:
            entry = _index_of(status).load()
            if entry.get("status") != status:
                return None
            self._known[status] = entry["hash"]
        return self._known[status]

    def hash_folder(
        self,
        folder: str,
        files: Mapping[str, FileStatus],
        deadline: Deadline,
        is_credential: Callable[[str], bool],
    ) -> dict[str, str]:
        """The hashes that are known or could be made in time, by name. A credential's is empty."""
        index = CacheIndex("folder-hashes-1", os.path.realpath(folder))
        return self._hash_all(index, folder, files, deadline, is_credential)

    def hash_versions(
        self, versions: Iterable[tuple[str, Version]], deadline: Deadline
    ) -> Iterator[dict[str, Version]]:
        """The files that are still at those versions, with their hashes, as they get done."""
        small: dict[str, FileStatus] = {}
        for path, version in versions:
            with contextlib.suppress(OSError):
                if (status := FileStatus.of(os.stat(path))).stamp != version.stamp:
                    continue
                if status.size <= LARGE_BYTES:
                    small[path] = status
                elif found := self.hash_file(path, status, deadline):
                    yield {path: Version(status.stamp, found)}
        if small:
            index = CacheIndex("source-hashes-1", os.path.commonpath(list(small)))
            if hashes := self._hash_all(index, "/", small, deadline, lambda _: False):
                yield {path: Version(small[path].stamp, found) for path, found in hashes.items()}

    def _hash_all(
        self,
        index: CacheIndex,
        folder: str,
        files: Mapping[str, FileStatus],
        deadline: Deadline,
        is_credential: Callable[[str], bool],
    ) -> dict[str, str]:
        known: dict[tuple[int, ...], str] = index.load().get("hashes", {})
        hashes = {name: known[status] for name, status in files.items() if status in known}
        for name, status in files.items():
            if status.size > LARGE_BYTES and (found := self.known_hash(status)):
                hashes[name] = "" if is_credential(os.path.join(folder, name)) else found
        pending = [name for name in files if name not in hashes]
        remaining_bytes, began_ns = sum(_cost(files[name]) for name in pending), time.time_ns()
        learned: dict[tuple[int, ...], str] = {}
        for name in pending:
            if not deadline.allows(remaining_bytes):
                break
            path, status = os.path.join(folder, name), files[name]
            remaining_bytes -= _cost(status)
            if is_credential(path):
                hashes[name] = ""
                continue
            try:
                found = self.hash_file(path, status, deadline, after_bytes=remaining_bytes)
            except OSError:  # Only its size and times can tell of it.
                continue
            if found:
                hashes[name] = found
                if status.size <= LARGE_BYTES and status.is_settled(began_ns):
                    learned[tuple(status)] = found
        if learned and sum(map(_cost, files.values())) > LARGE_BYTES:
            current = {tuple(status): known[status] for status in files.values() if status in known}
            index.save({"hashes": current | learned})
        return hashes

    def _read(
        self, path: str, status: FileStatus, deadline: Deadline, after_bytes: int
    ) -> str | None:
        digest, offset = self._unfinished.pop(status, (hashlib.sha256(), 0))
        began = time.monotonic()
        # Opening must not wait, should a pipe have taken the file's place.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            while offset < status.size and (block := os.pread(descriptor, _BLOCK_BYTES, offset)):
                digest.update(block)
                offset += len(block)
                deadline.note_progress(len(block) + _BYTES_PER_OPEN, time.monotonic() - began)
                if offset < status.size and not deadline.allows(status.size - offset + after_bytes):
                    if status.size > LARGE_BYTES:
                        self._unfinished[status] = digest, offset
                    return None
                began = time.monotonic()
            is_unchanged = FileStatus.of(os.fstat(descriptor)) == status
        finally:
            os.close(descriptor)
        return digest.hexdigest() if is_unchanged else None


def current_version(path: str, recorded: Version) -> Version:
    """A file as it is now. It is hashed only where that can tell more than its times do."""
    began_ns, status = time.time_ns(), FileStatus.of(os.stat(path))
    version = status.version(began_ns)
    if recorded.hash and version.match(recorded) == "unproved":
        deadline = Deadline(hash_limit_s(COMMAND_LIMIT_S))
        return version._replace(hash=Hasher().hash_file(path, status, deadline))
    return version


def _index_of(status: FileStatus) -> CacheIndex:
    return CacheIndex("file-hashes-1", f"{status.device} {status.inode}")


def _cost(status: FileStatus) -> int:
    return status.size + _BYTES_PER_OPEN
