"""Describes a file or folder of data: a fingerprint always, and the content if it is small."""

import contextlib
import itertools
import math
import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping

from ..model.content import (
    FileList,
    ListedFile,
    Version,
    dump_file_list,
    file_list_of_manifest,
    stamp_of,
)
from ..model.dotenv import dotenv_fingerprint, is_dotenv, parse_dotenv
from ..model.gap import Gap
from ..model.library_files import is_library_scratch
from ..model.manifest import File, Manifest, content_hash, dump_manifest, hash_bytes
from ..model.named_tuple import NamedTuple
from ..model.progress import SILENT, Progress
from ..model.setup import Input
from ..probes.command import ProbeError, time_limit_s
from ..probes.system_files import names_in
from ..redaction.redactor import Redactor
from ..store.files import read_whole
from ..store.objects import ObjectStore
from ..store.store import Store
from .file_hash import (
    FULL_HASH_BYTES,
    SAMPLE_BYTES,
    SAMPLES,
    fingerprint_file,
    sample_file,
    walk_files,
)
from .hasher import COMMAND_LIMIT_S, Deadline, FileStatus, Hasher, hash_limit_s
from .source import MIB

#: The most that is kept of one file or folder, and by one process in all.
KEEP_BYTES = 8 * MIB
KEEP_TOTAL_BYTES = 128 * MIB
KEEP_FOLDER_FILES = 2_000
#: A folder's fingerprint covers each of its files up to these limits. Past them, it covers the
#: names and sizes of `MAX_LISTED_FILES` files and samples of some, and its version tells the rest.
FULL_FOLDER_FILES = 20_000
FULL_FOLDER_BYTES = 512 * MIB
SAMPLED_FILES = 256
MAX_LISTED_FILES = 200_000
#: Past this, the rest of a folder is not looked at.
MAX_FOLDER_FILES = 2_000_000
#: A larger file is not searched for secrets that the run might go on to print.
SETTINGS_BYTES = 64 * 1024

#: The mode of data does not matter to a run, so it is no part of a fingerprint.
_FILE_MODE = stat.S_IFREG | 0o644
_IS_CREDENTIAL = "a credential file is neither kept nor compared"
_HOLDS_CREDENTIAL = "it seems to hold a credential, so only the rest counts; it is not kept as data"


class ReadingLimits(NamedTuple):
    """How long an `InputReader` may take. Without a deadline, each input has a command's time."""

    #: For a folder's fingerprint. Past it, the reader raises.
    listing: Deadline | None = None
    #: For the whole hash of what is sampled. Past it, only known hashes are given.
    hashing: Deadline | None = None
    #: How much of files between `KEEP_BYTES` and `FULL_HASH_BYTES` is hashed whatever the time.
    always_bytes: float = math.inf
    #: Hears of hashing that has no deadline of its own.
    progress: Progress = SILENT


_OF_A_COMMAND = ReadingLimits()


class InputReader:
    """Describes inputs. `is_output` tells which files to leave out of a folder."""

    def __init__(
        self,
        objects: ObjectStore,
        redactor: Redactor,
        is_output: Callable[[str], bool] = lambda _: False,
        *,
        limits: ReadingLimits = _OF_A_COMMAND,
        hasher: Hasher | None = None,
    ) -> None:
        self._objects, self._redactor, self._is_output = objects, redactor, is_output
        self._limits, self._hasher = limits, hasher or Hasher()
        self._room_bytes, self._always_bytes = KEEP_TOTAL_BYTES, limits.always_bytes

    def describe(
        self,
        path: str,
        gaps: list[Gap],
        *,
        keep: bool,
        as_of: float = math.inf,
        recorded: Input | None = None,
    ) -> Input:
        """Fingerprint a file or folder, and save its content too if `keep`.

        A folder that changed since `as_of` gets a gap. If the answer is to be held against a
        `recorded` input, nothing is hashed that could not help with that.
        """
        began_ns, status = time.time_ns(), os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            found = self._folder(path, gaps, keep, as_of, recorded)
        elif status.st_size > KEEP_BYTES and not self._is_credential(path):
            found = self._large_file(path, FileStatus.of(status), began_ns, recorded)
        else:
            found = self._small_file(path, status.st_size, gaps, keep)
        target = os.path.realpath(path)
        return found._replace(target=None if target == path else target)

    def describe_again(self, item: Input, path: str, gaps: list[Gap]) -> Input:
        """What is at `path` now, in the terms of a recorded input, so that the two compare."""
        if item.names_only:
            return describe_listing(path)
        found = self.describe(path, gaps, keep=item.kept, recorded=item)
        if found.fingerprint != item.fingerprint and found.size <= KEEP_BYTES and not found.sampled:
            # Only where it was meant to be kept does a fingerprint leave seeming secrets out.
            other = self.describe(path, [], keep=not item.kept, recorded=item)
            found = other if other.fingerprint == item.fingerprint else found
        return found._replace(via=item.via)

    def _small_file(self, path: str, size: int, gaps: list[Gap], keep: bool) -> Input:
        is_settings = size <= SETTINGS_BYTES and is_dotenv(path) and self._is_credential(path)
        file = self._file(path, size, [] if is_settings else gaps, keep, is_alone=True)
        if not file.kept and size <= SETTINGS_BYTES:
            self._redactor.learn_from_file(read_whole(path), is_credential=not file.hash)
        if is_settings:
            return _dotenv(path, gaps)
        return Input(path, file.size, file.hash or None, kept=file.kept)

    def _large_file(
        self, path: str, status: FileStatus, began_ns: int, recorded: Input | None
    ) -> Input:
        version, whole = status.version(began_ns), self._hasher.known_hash(status)
        if whole is None and status.size <= min(FULL_HASH_BYTES, self._always_bytes):
            self._always_bytes -= status.size
            whole = self._hasher.hash_file(path, status, Deadline(math.inf, self._limits.progress))
        elif whole is None:
            whole = self._hasher.hash_file(path, status, self._hashing_time(version, recorded))
        sampled = whole is None or status.size > FULL_HASH_BYTES
        fingerprint = sample_file(path, status.size, SAMPLES) if sampled else whole
        version = version._replace(hash=whole)
        return Input(path, status.size, fingerprint, sampled=sampled, version=version)

    def _hashing_time(self, version: Version, recorded: Input | None) -> Deadline:
        if recorded is not None:
            is_untouched = recorded.version and recorded.version.match(version) == "same"
            if is_untouched or not recorded.whole_hash:
                return Deadline(0)
        return self._limits.hashing or Deadline(
            hash_limit_s(COMMAND_LIMIT_S), self._limits.progress
        )

    def _is_credential(self, path: str) -> bool:
        return is_credential(path, self._redactor)

    def _file(
        self, path: str, size: int, gaps: list[Gap], keep: bool, *, is_alone: bool = False
    ) -> File:
        if self._is_credential(path):
            gaps.append(Gap("secret", f"input {path}", _IS_CREDENTIAL))
            return File(_FILE_MODE, 0, "", kept=False)
        if not keep or size > KEEP_BYTES:
            return File(_FILE_MODE, size, fingerprint_file(path, size), kept=False)
        content = read_whole(path)
        redacted = self._redactor.content(content)
        # A source's file is in the store as it is, so nothing is gained by withholding it here.
        if redacted != content and not (is_alone and self._objects.has(hash_bytes(content))):
            # This hash tells of a change to the rest of the file, and nothing of the secret.
            gaps.append(Gap("secret", f"input {path}", _HOLDS_CREDENTIAL))
            return File(_FILE_MODE, len(redacted), hash_bytes(redacted), kept=False)
        if size > self._room_bytes:
            return File(_FILE_MODE, size, hash_bytes(content), kept=False)
        self._room_bytes -= size
        return File(_FILE_MODE, len(content), self._objects.put(content))

    def _folder(
        self, path: str, gaps: list[Gap], keep: bool, as_of: float, recorded: Input | None
    ) -> Input:
        limit_s = max(time_limit_s(), hash_limit_s(COMMAND_LIMIT_S))
        deadline, began_ns = self._limits.listing or Deadline(limit_s), time.time_ns()
        files = self._statuses(path, gaps, as_of, deadline)
        sizes = [status.size for status in files.values()]
        if keep and _can_be_kept(sizes):
            return self._kept_folder(path, files, gaps)

        to_read = (SAMPLES * SAMPLE_BYTES if size > FULL_HASH_BYTES else size for size in sizes)
        is_huge = len(files) > FULL_FOLDER_FILES or sum(to_read) > FULL_FOLDER_BYTES
        sampled = is_huge or any(size > FULL_HASH_BYTES for size in sizes)
        if is_huge:
            fingerprint, hashes = self._sample(path, files, deadline), dict[str, str]()
        else:
            fingerprint, hashes = self._fingerprint(path, files, deadline)
        version = Version(
            stamp_of((name, status.listed(None)) for name, status in files.items()),
            is_settled=all(status.is_settled(began_ns) for status in files.values()),
        )
        if sampled:
            hashing = self._hashing_time(version, recorded)
            hashes |= self._hasher.hash_folder(path, files, hashing, self._is_credential)
        file_list = file_list_of(path, files, hashes, self._redactor)
        credentials = (name for name, file in file_list.items() if file.hash == "")
        gaps += (Gap("secret", f"input {path}/{name}", _IS_CREDENTIAL) for name in credentials)
        found = Input(
            path,
            sum(sizes),
            fingerprint,
            files=len(files),
            sampled=sampled,
            version=version._replace(hash=hash_of_files(file_list)),
        )
        if self._objects.is_persistent:
            return found._replace(file_list=self._objects.put(dump_file_list(file_list)))
        return found._replace(listed_files=file_list)

    def _statuses(
        self, folder: str, gaps: list[Gap], as_of: float, deadline: Deadline
    ) -> dict[str, FileStatus]:
        files, changed = dict[str, FileStatus](), None
        for name, status in walk_files(folder):
            _check(deadline)
            if len(files) == MAX_FOLDER_FILES:
                why = f"only its first {len(files):,} files count"
                gaps.append(Gap("input", f"input {folder}", why))
                break
            if not self._is_output(os.path.join(folder, name)):
                files[name] = FileStatus.of(status)
                changed = name if status.st_mtime >= as_of else changed
        if changed:
            why = f"{changed} changed during the run, and the folder is recorded as it was after"
            gaps.append(Gap("input", f"input {folder}", why))
        return files

    def _kept_folder(self, path: str, files: dict[str, FileStatus], gaps: list[Gap]) -> Input:
        manifest = {
            name: self._file(os.path.join(path, name), status.size, gaps, keep=True)
            for name, status in files.items()
        }
        return Input(
            path,
            sum(status.size for status in files.values()),
            content_hash(manifest),
            files=len(files),
            kept=True,
            manifest=self._objects.put(dump_manifest(manifest)),
            listed_files={} if self._objects.is_persistent else file_list_of_manifest(manifest),
        )

    def _fingerprint(
        self, folder: str, files: dict[str, FileStatus], deadline: Deadline
    ) -> tuple[str, dict[str, str]]:
        """One that covers each file, and the whole hashes that went into it."""
        whole = {name: status for name, status in files.items() if status.size <= FULL_HASH_BYTES}
        hashes = self._hasher.hash_folder(folder, whole, deadline, self._is_credential)
        manifest: Manifest = {}
        for name, status in files.items():
            path = os.path.join(folder, name)
            if name in hashes and not self._redactor.is_credential_file(path):
                manifest[name] = File(_FILE_MODE, status.size, hashes[name])
            else:
                _check(deadline)
                manifest[name] = self._file(path, status.size, [], keep=False)
        return content_hash(manifest), hashes | {name: manifest[name].hash for name in whole}

    def _sample(self, folder: str, files: dict[str, FileStatus], deadline: Deadline) -> str:
        first = itertools.islice(files.items(), MAX_LISTED_FILES)
        manifest = {name: File(_FILE_MODE, one.size, str(one.size)) for name, one in first}
        for name in list(manifest)[:: len(manifest) // SAMPLED_FILES + 1]:
            _check(deadline)
            if not self._redactor.is_credential_file(path := os.path.join(folder, name)):
                size = files[name].size
                manifest[name] = File(_FILE_MODE, size, sample_file(path, size, 4))
        return content_hash(manifest)


def is_credential(path: str, redactor: Redactor) -> bool:
    return any(map(redactor.is_credential_file, (path, os.path.realpath(path))))


def hash_without_secrets(path: str, redactor: Redactor) -> str:
    """Of a small file. If it holds a password, a hash of all of it would let that be guessed."""
    return hash_bytes(redactor.content(read_whole(path)))


def is_small_folder(folder: str) -> bool:
    """Whether it could be kept. Of a large one, only the start is looked at."""
    files = itertools.islice(walk_files(folder), KEEP_FOLDER_FILES + 1)
    return _can_be_kept([status.st_size for _, status in files])


def _can_be_kept(sizes: list[int]) -> bool:
    return len(sizes) <= KEEP_FOLDER_FILES and sum(sizes) <= KEEP_BYTES


def file_list_of(
    folder: str, files: Mapping[str, FileStatus], hashes: Mapping[str, str], redactor: Redactor
) -> FileList:
    """It has nothing of a credential file but its name, even if the cache knew its hash."""
    file_list, real = dict[str, ListedFile](), os.path.realpath(folder)
    for name, status in files.items():
        paths = {f"{folder}/{name}", f"{real}/{name}"}
        is_withheld = hashes.get(name) == "" or any(map(redactor.is_credential_file, paths))
        file_list[name] = (
            ListedFile(0, 0, 0, "") if is_withheld else status.listed(hashes.get(name))
        )
    return file_list


def hash_of_files(file_list: FileList) -> str | None:
    """The hash of a folder's whole content, as `content_hash` gives it; None if a file has none."""
    if any(file.hash is None for file in file_list.values()):
        return None
    return content_hash({n: File(_FILE_MODE, f.size, str(f.hash)) for n, f in file_list.items()})


def dotenv_settings(given: dict[str, str]) -> dict[str, str]:
    """The settings that are not secrets. The answer depends on the file alone."""
    shown = Redactor().variables(given)
    return {name: value for name, value in given.items() if shown[name] == value}


def _dotenv(path: str, gaps: list[Gap]) -> Input:
    """No value is stored."""
    settings = dotenv_settings(given := parse_dotenv(read_whole(path)))
    if len(settings) < len(given) or not given:
        gaps.append(Gap("secret", f"input {path}", "its credentials are neither kept nor compared"))
    fingerprint = dotenv_fingerprint(settings) if settings else None
    return Input(path, 0, fingerprint, settings=dict.fromkeys(settings))


def describe_listing(folder: str) -> Input:
    """A folder by its names alone. Hidden ones and bytecode come and go, and are left out."""
    names = _listed(os.listdir(folder))
    return Input(folder, 0, _fingerprint_of(names), len(names), via="listed", names_only=True)


def added_since_listing(folder: str, listing: Input) -> list[str] | None:
    """The newest names in a folder, if it is as it was listed without them."""
    names = _listed(names_in(folder))
    if len(names) > (count := listing.files or 0) > 0:
        with contextlib.suppress(OSError):
            names.sort(key=lambda name: os.lstat(os.path.join(folder, name)).st_mtime_ns)
    return names[count:] if _fingerprint_of(names[:count]) == listing.fingerprint else None


def _listed(names: Iterable[str]) -> list[str]:
    return [name for name in names if name[0] != "." and name != "__pycache__"]


def _fingerprint_of(names: Iterable[str]) -> str:
    return hash_bytes(os.fsencode("\0".join(sorted(names))))


def _check(deadline: Deadline) -> None:
    if not deadline.allows():
        raise ProbeError(f"reading the folder took more than {deadline.limit_s:g} s")


def make_output_filter(outputs: Iterable[str], store: Store) -> Callable[[str], bool]:
    """Tells a run's outputs, and their like from earlier runs, such as yesterday's dated log.

    What a library leaves beside its data counts as such too.
    """
    paths = set(outputs)
    kinds = {(os.path.dirname(path), os.path.splitext(path)[1]) for path in paths}

    def is_output(path: str) -> bool:
        is_alike = kinds and (os.path.dirname(path), os.path.splitext(path)[1]) in kinds
        return (
            path in paths or is_library_scratch(path) or bool(is_alike and store.was_written(path))
        )

    return is_output
