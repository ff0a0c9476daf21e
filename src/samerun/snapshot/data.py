"""Describes a file or folder of data: a fingerprint always, and the content if it is small."""

import math
import os
import stat
import time
from collections.abc import Callable, Iterable

from ..model.dotenv import dotenv_fingerprint, is_dotenv, parse_dotenv
from ..model.gap import Gap
from ..model.library_files import is_library_scratch
from ..model.manifest import File, Manifest, content_hash, dump_manifest, hash_bytes
from ..model.setup import Input
from ..probes.command import ProbeError, time_limit_s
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
from .source import MIB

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
#: A larger file is not searched for secrets that the run might go on to print.
_SETTINGS_BYTES = 64 * 1024

#: The mode of data does not matter to a run, so it is no part of a fingerprint.
_FILE_MODE = stat.S_IFREG | 0o644
_HOLDS_CREDENTIAL = "it seems to hold a credential, so it is not kept, and only the rest counts"


class InputReader:
    """Describes inputs. `is_output` tells which files to leave out of a folder."""

    def __init__(
        self,
        objects: ObjectStore,
        redactor: Redactor,
        is_output: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._objects, self._redactor, self._is_output = objects, redactor, is_output
        self._room_bytes = KEEP_TOTAL_BYTES

    def describe(self, path: str, gaps: list[Gap], *, keep: bool, as_of: float = math.inf) -> Input:
        """Fingerprint a file or folder, and save its content too if `keep`.

        A folder that changed since `as_of` gets a gap.
        """
        if os.path.isdir(path):
            return self._folder(path, self._sizes(path, gaps, as_of), gaps, keep)
        size = os.stat(path).st_size
        is_settings = size <= _SETTINGS_BYTES and is_dotenv(path) and self._is_credential(path)
        file = self._file(path, size, [] if is_settings else gaps, keep, is_alone=True)
        if not file.kept and size <= _SETTINGS_BYTES:
            self._redactor.learn_from_file(read_whole(path), is_credential=not file.hash)
        if is_settings:
            return _dotenv(path, gaps)
        sampled = file.size > FULL_HASH_BYTES
        return Input(path, file.size, file.hash or None, sampled=sampled, kept=file.kept)

    def describe_again(self, item: Input, path: str, gaps: list[Gap]) -> Input:
        """What is at `path` now, in the terms of a recorded input, so that the two compare."""
        if item.names_only:
            return describe_listing(path)
        found = self.describe(path, gaps, keep=item.kept)
        if found.fingerprint != item.fingerprint and found.size <= KEEP_BYTES:
            # Only where it was meant to be kept does a fingerprint leave seeming secrets out.
            other = self.describe(path, [], keep=not item.kept)
            found = other if other.fingerprint == item.fingerprint else found
        return found._replace(via=item.via)

    def _is_credential(self, path: str) -> bool:
        return any(map(self._redactor.is_credential_file, (path, os.path.realpath(path))))

    def _file(
        self, path: str, size: int, gaps: list[Gap], keep: bool, *, is_alone: bool = False
    ) -> File:
        if self._is_credential(path):
            gaps.append(
                Gap("secret", f"input {path}", "a credential file is neither kept nor compared")
            )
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

    def _sizes(self, folder: str, gaps: list[Gap], as_of: float) -> dict[str, int]:
        deadline = time.monotonic() + time_limit_s()
        sizes, changed = dict[str, int](), None
        for name, status in walk_files(folder):
            _check_deadline(deadline)
            if len(sizes) == MAX_LISTED_FILES:
                gaps.append(
                    Gap("input", f"input {folder}", f"only its first {len(sizes):,} files count")
                )
                break
            if not self._is_output(os.path.join(folder, name)):
                sizes[name] = status.st_size
                changed = name if status.st_mtime >= as_of else changed
        if changed:
            why = f"{changed} changed during the run, and the folder is recorded as it was after"
            gaps.append(Gap("input", f"input {folder}", why))
        return sizes

    def _folder(self, path: str, sizes: dict[str, int], gaps: list[Gap], keep: bool) -> Input:
        deadline, total = time.monotonic() + time_limit_s(), sum(sizes.values())
        to_read = (SAMPLES * SAMPLE_BYTES if s > FULL_HASH_BYTES else s for s in sizes.values())
        if len(sizes) > FULL_FOLDER_FILES or sum(to_read) > FULL_FOLDER_BYTES:
            return Input(path, total, self._sample(path, sizes, deadline), len(sizes), sampled=True)

        keep = keep and len(sizes) <= KEEP_FOLDER_FILES and total <= KEEP_BYTES
        manifest: Manifest = {}
        for name, size in sizes.items():
            _check_deadline(deadline)
            manifest[name] = self._file(os.path.join(path, name), size, gaps, keep)
        sampled = any(size > FULL_HASH_BYTES for size in sizes.values())
        listing = self._objects.put(dump_manifest(manifest)) if keep else None
        return Input(
            path,
            total,
            content_hash(manifest),
            files=len(sizes),
            sampled=sampled,
            kept=keep,
            manifest=listing,
        )

    def _sample(self, folder: str, sizes: dict[str, int], deadline: float) -> str:
        manifest = {name: File(_FILE_MODE, size, str(size)) for name, size in sizes.items()}
        for name in list(sizes)[:: len(sizes) // SAMPLED_FILES + 1]:
            _check_deadline(deadline)
            if not self._redactor.is_credential_file(path := os.path.join(folder, name)):
                manifest[name] = File(_FILE_MODE, sizes[name], sample_file(path, sizes[name], 4))
        return content_hash(manifest)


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
    names = sorted(n for n in os.listdir(folder) if n[0] != "." and n != "__pycache__")
    fingerprint = hash_bytes(os.fsencode("\0".join(names)))
    return Input(folder, 0, fingerprint, len(names), via="listed", names_only=True)


def _check_deadline(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise ProbeError(f"reading the folder took more than {time_limit_s():g} s")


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
