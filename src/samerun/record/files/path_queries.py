"""The paths that a Trial looks at without reading them. A later Trial might find them changed.

Only a Trial notes this, so that `compare` can tell whether its run still counts.
"""

import glob
import itertools
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator

from ...model.events import PathQuery, QueryKind
from ...model.manifest import hash_bytes
from ...model.paths import is_within
from ...model.sandbox import SandboxSpec
from ...snapshot.data import MAX_LISTED_FILES
from ...snapshot.file_hash import walk_files
from ..core.event_writer import EventWriter
from .callers import CallerFinder
from .path_kinds import PathClassifier

#: Past so many queries about one folder's files, the folder stands for them.
_MAX_IN_A_FOLDER = 16
_MAX_QUERIES = 50_000


class PathQueryLog:
    """Records the paths that a Trial tests for, lists or hands to other programs."""

    def __init__(
        self,
        writer: EventWriter,
        classifier: PathClassifier,
        callers: CallerFinder,
        sandbox: SandboxSpec,
    ) -> None:
        self._writer, self._classifier, self._root = writer, classifier, sandbox.root
        self._sandbox, self._callers = sandbox, callers
        self._noted: set[tuple[str, QueryKind]] = set()
        self._counts = Counter[tuple[str, QueryKind]]()

    def note(self, path: str, kind: QueryKind) -> None:
        if (path, kind) in self._noted or self._classifier.kind_of(path) in ("site", "ignored"):
            return
        folder = os.path.dirname(path)
        if self._counts[folder, kind] > _MAX_IN_A_FOLDER:
            return
        if len(self._noted) >= _MAX_QUERIES:
            why = f"a process lists only its first {_MAX_QUERIES:,}"
            self._writer.add_gap("unseen-input", "files that were tested for", why)
            return
        self._noted.add((path, kind))
        if self.is_in_the_copy(path):  # What the copy has is in the key; what it lacks is not.
            if kind == "matches" or not os.path.exists(path):
                self._writer.add(PathQuery(path, kind))
            return
        path = self._original(path)
        if kind != "matches" and not self._classifier.is_too_wide(folder):
            self._counts[folder, kind] += 1
        if self._counts[folder, kind] > _MAX_IN_A_FOLDER:
            path = os.path.dirname(path)
            if kind == "size":
                path, kind = f"{glob.escape(path)}/*", "matches"
        elif kind == "content" and self._classifier.is_too_wide(path):
            kind = "size"
        location = self._callers.find().location if kind == "size" else None
        self._writer.add(PathQuery(path, kind, answer_query(kind, path), location))

    def note_read(self, path: str) -> None:
        """Note which line reads a file outside the copy. A few for each folder and line will do."""
        folder = os.path.dirname(path)
        if self._counts[folder, "read"] >= _MAX_IN_A_FOLDER or self.is_in_the_copy(path):
            return
        self._counts[folder, "read"] += 1
        if self._classifier.kind_of(path) in ("site", "ignored"):
            return
        caller = self._callers.find()
        if caller.file and self._counts[caller.location, "read"] < _MAX_IN_A_FOLDER:
            self._counts[caller.location, "read"] += 1
            self._writer.add(PathQuery(self._original(path), "read", location=caller.location))

    def _original(self, path: str) -> str:
        """The user's file, for a link to it in the copy."""
        is_a_link = is_within(path, self._root)
        return os.path.realpath(path).removeprefix(self._root) if is_a_link else path

    def note_shell_path(self, path: str) -> None:
        """Note a file, folder or pattern in a shell script. All that it matches may be read."""
        if re.search(r"[*?]", path):
            self.note(path, "matches")
            if not self.is_in_the_copy(path):
                for match in glob_matches(path):
                    self.note(match, "content")
        elif os.path.isdir(path) and self.is_in_the_copy(path):
            self.note(f"{glob.escape(path)}/*", "matches")
        else:
            self.note(path, "content")

    def is_in_the_copy(self, path: str) -> bool:
        """Whether a path lies in the Trial's own copy, and no link leads out of it."""
        is_own = is_within(path, self._root) and not self._sandbox.is_linked(path)
        return is_own and is_within(os.path.realpath(path), self._root)


def answer_query(kind: QueryKind, path: str) -> str | None:
    """A query's answer today, or None if nothing is there. No file is read: it may be a secret."""
    if kind == "matches":
        return _digest(f"{match} {answer_query('size', match)}" for match in glob_matches(path))
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISDIR(status.st_mode):
        return _stamp(status) if kind == "content" else str(status.st_size)
    if kind == "size":
        return "folder"
    return _digest(f"{name} {_stamp(found)}" for name, found in walk_files(path))


def glob_matches(pattern: str) -> Iterator[str]:
    return itertools.islice(glob.iglob(pattern, recursive=True), MAX_LISTED_FILES)


def _stamp(status: os.stat_result) -> str:
    """What changes with a file's content. `mv` and `cp -p` keep the mtime, but not the ctime."""
    return f"{status.st_size} {status.st_ctime_ns}"


def _digest(lines: Iterator[str]) -> str:
    return hash_bytes(os.fsencode("\0".join(sorted(itertools.islice(lines, MAX_LISTED_FILES)))))
