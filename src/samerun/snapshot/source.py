"""Saves a folder of code as the bytes that are on disk. Git only says which files those are."""

import errno
import functools
import os
import stat
import time
from collections.abc import Iterable
from typing import Any

from ..model.content import Version
from ..model.gap import Gap
from ..model.manifest import File, Manifest, content_hash, dump_manifest, hash_bytes, load_manifest
from ..model.paths import is_code, path_and_parents
from ..model.progress import SILENT, Progress
from ..model.setup import Source
from ..probes import git
from ..redaction.redactor import Redactor
from ..store.cache.index import CacheIndex, cache_folder
from ..store.files import read_whole
from ..store.objects import ObjectStore
from ..store.store import Store
from ..text.plural import abbreviated_list
from . import list_files
from .file_hash import SAMPLE_BYTES, sample_file
from .stamps import Stamp, Stamps

MIB = 1024 * 1024
#: The most that is saved of one file, and of a whole source.
TRACKED_LIMITS = (64 * MIB, 512 * MIB)
UNTRACKED_LIMITS = (8 * MIB, 64 * MIB)
MAX_UNCOMMITTED = 200
#: How many samples stand for a file that is not saved.
SOURCE_SAMPLES = 2

_CREDENTIAL = "left out of the snapshot, because of the credentials in it"
_NAMED_AS_CREDENTIAL = "left out of the snapshot, because files of such a name hold credentials"
_TOO_LARGE = "too large to save, so only fingerprinted"

#: A file as the index remembers it: its stamp, the fields of its `File`, and why it is not kept.
_Entry = tuple[tuple[int, ...] | None, tuple[Any, ...], str | None]
_Stamps = dict[str, Stamp]


class Snapshot:
    """One source, taken when the object is made. The content goes to `objects`.

    Untracked data that is newer than `written_since` is left out, and listed in `written`.
    """

    def __init__(
        self,
        source: Source,
        store: Store,
        objects: ObjectStore,
        redactor: Redactor,
        written_since: float | None = None,
        progress: Progress = SILENT,
    ) -> None:
        name, root = source.name, source.path
        self._root, self._objects, self._redactor = root, objects, redactor
        self._written_since, self._progress = written_since, progress
        self.written: list[str] = []
        self._off_limits = (store.path, cache_folder())
        self._was_written = functools.cache(store.was_written)
        self._began_ns = time.time_ns()
        self._entries: dict[str, _Entry] = {}
        self._unsaved: dict[str, list[str]] = {}
        self.empty_files: list[str] = []
        #: Those of which the manifest has only samples, by their absolute paths.
        self.large_files: dict[str, Version] = {}
        #: Those at the top that hold a file of it.
        self.folders: set[str] = set()

        listing = list_files.list_files(root, self._is_excluded, may_cache=objects.is_persistent)
        self.gaps = list_files.left_out_gaps(name, listing)
        self.source = self._with_history(source, listing)
        try:
            self._save(listing)
        except OSError as error:
            self.gaps.append(Gap("source", f"files of {name}", f"not saved: {error.strerror}"))
        for why in (_NAMED_AS_CREDENTIAL, _CREDENTIAL):
            self.gaps += (Gap("secret", f"{name}/{p}", why) for p in self._unsaved.pop(why, ()))
        for why, paths in self._unsaved.items():
            names = abbreviated_list([f"{name}/{path}" for path in paths], 10)
            self.gaps.append(Gap("source", names, why))

    @property
    def manifest(self) -> Manifest:
        if not self._entries and self.source.manifest and self._objects.is_persistent:
            return load_manifest(self._objects.get(self.source.manifest))
        return {path: File(*entry[1]) for path, entry in self._entries.items()}

    def _is_excluded(self, path: str) -> bool:
        """The store, the cache, and what earlier runs wrote."""
        if path in self._off_limits or self._was_written(path):
            return True
        if is_code(path):
            return False
        since = self._written_since
        if since is not None and os.path.isfile(path) and os.path.getmtime(path) > since:
            self.written.append(path)
            return True
        return any(map(self._was_written, path_and_parents(os.path.dirname(path))))

    def _with_history(self, source: Source, listing: list_files.FileListing) -> Source:
        what, head = f"commit of {source.name}", listing.head
        if head is None:
            self.gaps.append(Gap("history", what, str(listing.no_git)))
            return source
        if not head.commit:
            self.gaps.append(Gap("history", what, "the repository has no commits yet"))
        uncommitted = sorted({*listing.changed, *listing.untracked, *listing.left_out})
        subdirectory = os.path.relpath(self._root, git.top_level(self._root))
        remote = git.main_remote_url(listing.config)
        can_list = head.commit and len(uncommitted) <= MAX_UNCOMMITTED
        return source._replace(
            commit=head.commit,
            branch=head.branch,
            subject=self._redactor.text(head.subject[:200]) if head.commit else None,
            remote=self._redactor.url(remote) if remote else None,
            dirty=bool(uncommitted),
            subdirectory=None if subdirectory == "." else subdirectory,
            uncommitted=tuple(uncommitted) if can_list else None,
            submodules=listing.submodules,
        )

    def _save(self, listing: list_files.FileListing) -> None:
        """Save the listed files. If none was touched since the last snapshot, reuse its result."""
        untracked = Stamps(self._root, listing.untracked)
        tracked = {prefix: stamps.digest for prefix, stamps in listing.stamps.items()}
        index, state = CacheIndex("snapshots-3", self._root), (tracked, untracked.digest)
        outcome = index.load() if self._objects.is_persistent else {}
        if outcome.get("of") != state or not self._objects.reuse(outcome["manifest"]):
            outcome = self._save_files(self._files(listing.tracked()), self._files(untracked))
            is_whole = not self._unsaved and all(entry[0] for entry in self._entries.values())
            if self._objects.is_persistent and is_whole:
                index.save({"of": state, **outcome})
        for path, why in outcome["unsaved"]:
            self._unsaved.setdefault(why, []).append(path)
        self.large_files = {
            os.path.join(self._root, path): Stamp(*stamp).status.version(self._began_ns)
            for path, stamp in outcome["large"]
        }
        self.empty_files = [os.path.join(self._root, path) for path in outcome["blank"]]
        self.folders = {os.path.join(self._root, top) for top in outcome["tops"]}
        self.source = self.source._replace(
            manifest=outcome["manifest"], content_hash=outcome["content_hash"]
        )

    def _save_files(self, tracked: _Stamps, untracked: _Stamps) -> dict[str, Any]:
        index = CacheIndex("sources-3", self._root)
        known = index.load()
        before = known.get("files", {})
        self._add_files(tracked, before, tracked=True)
        self._add_files(untracked, before, tracked=False)
        # A manifest is stored after its files, so its presence vouches for them.
        if self._entries != before or not known or not self._objects.reuse(known["manifest"]):
            self._store_missing(before, tracked, untracked)
            manifest = self.manifest
            known = {"files": self._entries, "content_hash": content_hash(manifest)}
            known["manifest"] = self._objects.put(dump_manifest(manifest))
            if self._objects.is_persistent:
                index.save(known)
        files = ((path, File(*self._entries[path][1])) for path in untracked)
        unsaved = [(path, entry[2]) for path, entry in self._entries.items() if entry[2]]
        large = ((p, tracked.get(p) or untracked[p]) for p, why in unsaved if why == _TOO_LARGE)
        return {
            "manifest": known["manifest"],
            "content_hash": known["content_hash"],
            "unsaved": unsaved,
            "large": [(p, tuple(s)) for p, s in large if s.size > SOURCE_SAMPLES * SAMPLE_BYTES],
            "blank": [path for path, file in files if file.kept and not file.size],
            "tops": {path.partition("/")[0] for path in self._entries},
        }

    def _add_files(self, stamps: _Stamps, before: dict[str, _Entry], *, tracked: bool) -> None:
        too_large = _over_limits(stamps, *(TRACKED_LIMITS if tracked else UNTRACKED_LIMITS))
        what = f"Reading the {'tracked' if tracked else 'untracked'} files"
        for path, stamp in self._progress.each(what, stamps.items()):
            fits = path not in too_large
            key = (*stamp, tracked, fits)
            entry = before.get(path)
            if entry is None or entry[0] != key:
                file, why = self._read(path, stamp, tracked=tracked, fits=fits)
                is_reusable = file.hash and stamp.status.is_settled(self._began_ns)
                entry = (key if is_reusable else None, tuple(file), why)
            self._entries[path] = entry

    def _files(self, stamps: Iterable[tuple[str, Stamp]]) -> _Stamps:
        """The files and links among them. Git may still track one that was deleted."""
        files = {}
        for path, stamp in stamps:
            if stamp.mode > 0:
                if stat.S_IFMT(stamp.mode) in (stat.S_IFREG, stat.S_IFLNK):
                    files[path] = stamp
            elif -stamp.mode not in (errno.ENOENT, errno.ENOTDIR):
                self._unsaved.setdefault(f"not saved: {os.strerror(-stamp.mode)}", []).append(path)
        return files

    def _read(
        self, name: str, stamp: Stamp, *, tracked: bool, fits: bool
    ) -> tuple[File, str | None]:
        path, mode, size = os.path.join(self._root, name), stamp.mode, stamp.size
        is_link = stat.S_ISLNK(mode)
        if not is_link and self._redactor.is_credential_file(path):
            return File(mode, 0, "", kept=False), _NAMED_AS_CREDENTIAL
        try:
            if not fits:
                return File(
                    mode, size, sample_file(path, size, SOURCE_SAMPLES), kept=False
                ), _TOO_LARGE
            content = os.fsencode(os.readlink(path)) if is_link else read_whole(path)
        except OSError as error:
            return File(mode, size, "", kept=False), f"not saved: {error.strerror}"
        # A tracked file must be exact, whatever was typed into it. So must the script of the
        # command, which is saved as it runs.
        if not tracked or (b"PRIVATE KEY" in content[:4096] and not is_code(name)):
            redacted = self._redactor.content(content, name)
            if redacted != content:
                return File(mode, len(redacted), hash_bytes(redacted), kept=False), _CREDENTIAL
        return File(mode, len(content), self._objects.put(content)), None

    def _store_missing(
        self, before: dict[str, _Entry], tracked: _Stamps, untracked: _Stamps
    ) -> None:
        """The index is not the store's, so a file that it knows may be new to the store."""
        for path, entry in self._progress.each("Checking the saved files", self._entries.items()):
            file = File(*entry[1])
            if entry is before.get(path) and file.kept and not self._objects.reuse(file.hash):
                stamp = tracked.get(path) or untracked[path]
                file, why = self._read(path, stamp, tracked=path in tracked, fits=True)
                self._entries[path] = (entry[0], tuple(file), why)


def _over_limits(stamps: _Stamps, file_bytes: int, total_bytes: int) -> set[str]:
    """The files that do not fit. Code is given room first, then the smaller files."""
    over = {path for path, stamp in stamps.items() if stamp.size > file_bytes}
    if sum(stamp.size for stamp in stamps.values()) > total_bytes:
        for path in sorted(stamps.keys() - over, key=lambda p: (not is_code(p), stamps[p].size, p)):
            total_bytes -= stamps[path].size
            if total_bytes < 0:
                over.add(path)
    return over
