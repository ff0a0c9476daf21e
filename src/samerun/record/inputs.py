"""Describes a file or folder of data: a fingerprint always, and the content if it is small."""

import itertools
import os
import stat
import time
from collections.abc import Container

from ..model.manifest import File, Manifest, content_hash, dump_manifest, hash_bytes
from ..model.setup import Gap, Input
from ..probes.child import ProbeError, time_limit_s
from ..probes.fingerprint import (
    FULL_HASH_BYTES,
    SAMPLE_BYTES,
    SAMPLES,
    fingerprint_file,
    sample_file,
    walk_files,
)
from ..probes.redaction import Redactor
from ..store.files import read_whole
from ..store.objects import Objects
from .snapshot import CREDENTIAL, MIB

#: The most that is kept of one file or folder, and by one process in all.
KEEP_BYTES = 8 * MIB
KEEP_TOTAL_BYTES = 128 * MIB
KEEP_FOLDER_FILES = 2_000
#: Every file of a folder is read up to these limits. Past them, names and sizes stand in, with
#: samples of some files; and past `MAX_LISTED_FILES`, the rest of the folder is not looked at.
FULL_FOLDER_FILES = 20_000
FULL_FOLDER_BYTES = 512 * MIB
SAMPLED_FILES = 256
MAX_LISTED_FILES = 200_000

#: The mode of data does not matter to a run, so it is no part of a fingerprint.
_FILE_MODE = stat.S_IFREG | 0o644


class InputReader:
    def __init__(self, objects: Objects, redactor: Redactor) -> None:
        self._objects, self._redactor = objects, redactor
        self._room_bytes = KEEP_TOTAL_BYTES

    def describe(
        self, path: str, gaps: list[Gap], *, keep: bool, without: Container[str] = ()
    ) -> Input:
        """`keep` asks for the content too. `without` has paths to leave out of a folder."""
        if os.path.isdir(path):
            return self._folder(path, gaps, keep, without)
        file = self._file(path, os.stat(path).st_size, gaps, keep)
        sampled = file.size > FULL_HASH_BYTES
        return Input(path, file.size, file.hash or None, sampled=sampled, kept=file.kept)

    def _file(self, path: str, size: int, gaps: list[Gap], keep: bool) -> File:
        if any(map(self._redactor.is_credential_file, (path, os.path.realpath(path)))):
            gaps.append(Gap(f"input {path}", CREDENTIAL))
            return File(_FILE_MODE, 0, "", kept=False)
        if not keep or size > KEEP_BYTES:
            return File(_FILE_MODE, size, fingerprint_file(path, size), kept=False)
        content = read_whole(path)
        if (redacted := self._redactor.content(content)) != content:
            # This hash tells of a change to the rest of the file, and nothing of the secret.
            gaps.append(Gap(f"input {path}", CREDENTIAL))
            return File(_FILE_MODE, len(redacted), hash_bytes(redacted), kept=False)
        if size > self._room_bytes:
            return File(_FILE_MODE, size, hash_bytes(content), kept=False)
        self._room_bytes -= size
        return File(_FILE_MODE, len(content), self._objects.put(content))

    def _folder(self, path: str, gaps: list[Gap], keep: bool, without: Container[str]) -> Input:
        deadline = time.monotonic() + time_limit_s()
        found = (item for item in walk_files(path) if os.path.join(path, item[0]) not in without)
        sizes = {}
        for name, status in itertools.islice(found, MAX_LISTED_FILES):
            _check(deadline)
            sizes[name] = status.st_size
        total = sum(sizes.values())
        if len(sizes) == MAX_LISTED_FILES:
            gaps.append(Gap(f"input {path}", f"only its first {len(sizes):,} files are covered"))
        to_read = (SAMPLES * SAMPLE_BYTES if s > FULL_HASH_BYTES else s for s in sizes.values())
        if len(sizes) > FULL_FOLDER_FILES or sum(to_read) > FULL_FOLDER_BYTES:
            return Input(path, total, self._sample(path, sizes, deadline), len(sizes), sampled=True)

        keep = keep and len(sizes) <= KEEP_FOLDER_FILES and total <= KEEP_BYTES
        manifest: Manifest = {}
        for name, size in sizes.items():
            _check(deadline)
            manifest[name] = self._file(os.path.join(path, name), size, gaps, keep)
        sampled = any(size > FULL_HASH_BYTES for size in sizes.values())
        listing = self._objects.put(dump_manifest(manifest)) if keep else None
        return Input(
            path, total, content_hash(manifest), len(sizes), sampled, keep, manifest=listing
        )

    def _sample(self, folder: str, sizes: dict[str, int], deadline: float) -> str:
        manifest = {name: File(_FILE_MODE, size, str(size)) for name, size in sizes.items()}
        for name in list(sizes)[:: len(sizes) // SAMPLED_FILES + 1]:
            _check(deadline)
            if not self._redactor.is_credential_file(path := os.path.join(folder, name)):
                manifest[name] = File(_FILE_MODE, sizes[name], sample_file(path, sizes[name], 4))
        return content_hash(manifest)


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise ProbeError(f"reading the folder took more than {time_limit_s():g} s")
