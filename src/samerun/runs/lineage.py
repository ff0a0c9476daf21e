"""Which runs wrote, and which read, a given content. Paths and names play no part in that."""

import contextlib
import functools
import os
from collections.abc import Collection, Iterator
from typing import Literal

from ..model.errors import FormatError, NewerFormatError, SamerunError
from ..model.events import LargeFiles
from ..model.gap import Gap
from ..model.journal import merge_by_time
from ..model.manifest import hash_bytes
from ..model.named_tuple import NamedTuple
from ..model.run import Attempt
from ..model.setup import Input, Output
from ..store import catalog
from ..store.cache.index import CacheIndex
from ..store.integrity import is_complete
from ..store.journal import read_journals
from ..store.objects import ObjectStore
from ..store.store import ATTEMPTS, Store, attempt_folder, attempt_numbers
from .open import StoredRun, files_in, read_run

Role = Literal["wrote", "read"]

#: The index only finds candidates, so the start of a hash will do.
_PREFIX_LENGTH = 12


class Use(NamedTuple):
    """An attempt wrote or read the content, at `path`."""

    stored: StoredRun
    attempt: Attempt
    role: Role
    path: str
    #: Which of the keys that were asked for it has on record.
    key: str


class _Entry(NamedTuple):
    """A run in the index."""

    #: None if the run may yet grow, so that the entry is not reused.
    state: int | None
    #: The starts of its keys, as one text.
    prefixes: str
    #: Those of the folders that it read. Many runs share each, so their keys are not repeated.
    file_lists: tuple[str, ...]


class Lineage:
    """Searches a store by keys: whole hashes and, where there are none, samples or stamps."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.gaps: list[Gap] = []
        self._entries = functools.cache(self._indexed)
        self._read = functools.cache(self._read_run)

    @functools.cached_property
    def _all_written(self) -> str:
        return " ".join(entry.prefixes for entry in self._entries("wrote").values())

    def uses(self, keys: Collection[str], role: Role) -> list[Use]:
        """The newest first."""
        found, prefixes = list[Use](), [key[:_PREFIX_LENGTH] for key in keys]
        if role == "wrote" and not any(prefix in self._all_written for prefix in prefixes):
            return []

        @functools.cache
        def is_listed(store: str, file_list: str) -> bool:
            with contextlib.suppress(FormatError):
                content = Store(store).objects.get(file_list)
                return any(key.encode() in content for key in keys)
            return False

        for folder, entry in self._entries(role).items():
            is_candidate = any(prefix in entry.prefixes for prefix in prefixes) or any(
                is_listed(Store.of_run(folder).path, file_list) for file_list in entry.file_lists
            )
            if is_candidate and (stored := self._read(folder)):
                found += _uses_in(stored, keys, role)
        return sorted(found, key=lambda use: use.attempt.started or 0, reverse=True)

    def writer_of(
        self, item: Input, before: float | None = None, objects: ObjectStore | None = None
    ) -> Use | None:
        """The run that wrote a file, or all the files of a folder, whose list `objects` has."""
        if not item.size:  # Any two empty files are alike.
            return None
        keys = {item.whole_hash, item.version and item.version.stamp}
        if use := self._last_writer(set(filter(None, keys)), item.path, before):
            return use
        if item.files is None or not self._all_written.strip():
            return None
        files = files_in(item, objects) if objects else item.listed_files
        hashes = {file.hash for file in files.values() if file.size}
        if not hashes or None in hashes:
            return None
        name, file = max(files.items(), key=lambda entry: entry[1].size)
        use = self._last_writer({str(file.hash)}, f"{item.path}/{name}", before)
        if use is None:
            return None
        written = {key for _, key in _keys_of_attempt(use.stored, use.attempt, "wrote")}
        return use._replace(path=use.path.removesuffix(f"/{name}")) if hashes <= written else None

    def _last_writer(self, keys: set[str], path: str, before: float | None) -> Use | None:
        """A run that only passed the content on, or samerun's own rerun, comes second."""

        def read_from(use: Use) -> list[str]:
            return [item.path for item in use.attempt.setup.inputs if item.whole_hash == use.key]

        earlier = [
            use
            for use in self.uses(keys, "wrote")
            if not before or (use.attempt.started or 0) < before
            if path not in read_from(use)  # It only took a copy, as many do of their config.
        ]

        def rank(use: Use) -> tuple[bool, bool, bool]:
            return use.stored.run.info.trial, bool(read_from(use)), use.path != path

        return min(earlier, key=rank, default=None)

    def unhashed_writers(self, path: str) -> list[StoredRun]:
        """The runs that wrote to a path, by its absolute spelling, and have no hash of it."""
        uses = self.uses([_key_of_path(path)], "wrote")
        return list({use.stored.folder: use.stored for use in uses}.values())

    def _read_run(self, folder: str) -> StoredRun | None:
        try:
            return read_run(folder, with_files=False)
        except SamerunError as error:
            self.gaps.append(Gap("damaged", f"run {os.path.basename(folder)}", str(error)))
            return None

    def _indexed(self, role: Role) -> dict[str, _Entry]:
        """By each run's folder."""
        index = CacheIndex(f"{role}-1", self._store.path)
        known = {folder: _Entry(*fields) for folder, fields in index.load().items()}
        entries = {}
        for folder in catalog.run_folders(self._store).values():
            with contextlib.suppress(OSError, NewerFormatError):
                state = os.stat(os.path.join(folder, ATTEMPTS)).st_mtime_ns
                is_known = folder in known and known[folder].state == state
                entries[folder] = known[folder] if is_known else _index_entry(folder, state, role)
        if entries != known:
            index.save({folder: tuple(entry) for folder, entry in entries.items()})
        return entries


def _index_entry(folder: str, state: int, role: Role) -> _Entry:
    attempts = [attempt_folder(folder, number) for number in attempt_numbers(folder)]
    is_final = bool(attempts) and is_complete(attempts[-1])
    kinds = (Output,) if role == "wrote" else (Input, LargeFiles)
    keys, file_lists, objects = set[str | None](), set[str | None](), Store.of_run(folder).objects
    for attempt in attempts:
        for event in merge_by_time(read_journals(attempt, kinds)):
            if isinstance(event, LargeFiles):
                keys.update(version.hash for version in event.versions.values())
            elif isinstance(event, Input):
                keys.update(_keys_of(event, event.path))
                file_lists.add(event.file_list or event.manifest)
            elif isinstance(event, Output):
                keys.update(_keys_of(event, event.path))
                keys.update(file.hash for file in files_in(event, objects).values())
    return _Entry(
        state=state if is_final else None,
        prefixes=" ".join(sorted({key[:_PREFIX_LENGTH] for key in keys if key})),
        file_lists=tuple(sorted(filter(None, file_lists))),
    )


def _key_of_path(path: str) -> str:
    return hash_bytes(os.fsencode(f"path {path}"))


def _keys_of(item: Input | Output, absolute_path: str) -> list[str]:
    """A whole hash, or else whatever stands in for it."""
    if isinstance(item, Input):
        return list(filter(None, [item.whole_hash or item.fingerprint]))
    if item.hash:
        return [item.hash]
    return list(filter(None, (item.samples, item.stamp))) or [_key_of_path(absolute_path)]


def _keys_of_attempt(stored: StoredRun, attempt: Attempt, role: Role) -> Iterator[tuple[str, str]]:
    """Each path that it wrote or read, with each of its keys."""
    items: tuple[Input | Output, ...] = attempt.outputs
    if role == "read":
        items = tuple(item for item in attempt.setup.inputs if not item.names_only)
    for item in items:
        yield from ((item.path, key) for key in _keys_of(item, attempt.setup.absolute(item.path)))
        for name, file in files_in(item, stored.objects).items():
            if file.hash:
                yield f"{item.path}/{name}", file.hash


def _uses_in(stored: StoredRun, keys: Collection[str], role: Role) -> list[Use]:
    uses = {
        (attempt.number, path): Use(stored, attempt, role, path, key)
        for attempt in stored.run.attempts
        for path, key in _keys_of_attempt(stored, attempt, role)
        if key in keys
    }
    return list(uses.values())
