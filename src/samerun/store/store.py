"""A store's folder: where it is, and what lies at its top."""

import contextlib
import functools
import os
import pwd
import time
from typing import Any

from ..model.codec import FORMAT, dumps, encode
from ..model.events import RunInfo
from ..model.manifest import hash_bytes
from .files import (
    PARTIAL,
    inherit_mode,
    make_folder,
    make_folder_atomically,
    read_whole,
    write_atomically,
)
from .objects import ObjectStore

#: A store's name in a project's own folder, and in git's.
STORE_NAME, NAME_IN_GIT = ".samerun", "samerun"
#: In a store that is being moved: the link that is to take its place.
WAITING_LINK = f"link{PARTIAL}"
RUN_FILE = "run.json"
ATTEMPTS = "attempts"
_PROJECT_FILE = "project"


class Store:
    """The paths within a store, and the creation of its runs. The folder need not exist yet."""

    def __init__(self, path: str, project: str | None = None) -> None:
        self.path = path
        self.runs = os.path.join(path, "runs")
        self.objects = ObjectStore(os.path.join(path, "objects"))
        self.jobs = os.path.join(path, "jobs")
        self.results = os.path.join(path, "results")
        self.written = os.path.join(path, "written")
        #: The project's other stores, whose runs could not be moved here and are read there.
        self.others: list[Store] = []
        self._given_project = project

    @classmethod
    def of_run(cls, run_folder: str) -> "Store":
        return cls(os.path.dirname(os.path.dirname(run_folder)))

    def create(self) -> None:
        """Make what is missing. A new store is private; an existing one keeps its permissions."""
        os.makedirs(self.path, mode=0o700, exist_ok=True)
        ignore = os.path.join(self.path, ".gitignore")
        # A chosen folder may hold other things, which it is not for us to hide from git.
        found = {name for name in os.listdir(self.path) if not name.endswith(PARTIAL)}
        if found <= {"runs", "objects", "jobs", "results", "written"}:
            write_atomically(ignore, b"*\n")
        for folder in (self.runs, self.objects.path, self.jobs, self.written):
            make_folder(folder)
        self.note_project()

    @functools.cached_property
    def project(self) -> str:
        """The folder that markers are relative to."""
        return self._given_project or self._noted_project()

    def note_project(self) -> None:
        """Tell those who know only the store where its project is, if its place does not."""
        if self._given_project not in (None, self._noted_project()):
            with contextlib.suppress(OSError):
                way = os.path.relpath(self.project, self.path)
                write_atomically(os.path.join(self.path, _PROJECT_FILE), os.fsencode(way))

    def _noted_project(self) -> str:
        if os.path.basename(self.path) == NAME_IN_GIT:
            with contextlib.suppress(OSError):
                way = os.fsdecode(read_whole(os.path.join(self.path, _PROJECT_FILE)))
                return os.path.normpath(os.path.join(self.path, way))
        return os.path.dirname(self.path).removesuffix("/.git") or "/"

    def new_run(self, run_id: str | None = None, **fields: Any) -> str:
        """Create a run with these fields of a `RunInfo`, and return its folder.

        It appears only whole. Of several processes that create one id, the first one's stands.
        """
        self.create()
        info = RunInfo(run_id or new_run_id(), time.time(), current_user(), **fields)
        folder = os.path.join(self.runs, info.id)
        make_folder_atomically(folder, {RUN_FILE: _run_file(info)})
        return folder

    def replace_info(self, info: RunInfo) -> None:
        """Only for the process that created the run, and is still recording it."""
        write_atomically(os.path.join(self.runs, info.id, RUN_FILE), _run_file(info))

    def ensure_attempt(self, attempt: str, **fields: Any) -> None:
        """Create an attempt that several processes have agreed on, and its run if that is new."""
        run = run_folder_of(attempt)
        if not os.path.exists(os.path.join(run, RUN_FILE)):
            self.new_run(os.path.basename(run), **fields)
        for folder in (os.path.dirname(attempt), attempt):
            make_folder(folder)

    def note_written(self, path: str) -> None:
        """Remember that a run wrote this path, so that later runs do not take it for a source."""
        name = self._portable(path)
        with contextlib.suppress(OSError), open(self._marker(name), "xb") as marker:
            marker.write(os.fsencode(name))

    def was_written(self, path: str) -> bool:
        """Whether a run wrote this path. Stores from release 0.1 may spell it in full."""
        return any(os.path.exists(self._marker(name)) for name in {self._portable(path), path})

    def _marker(self, name: str) -> str:
        return os.path.join(self.written, hash_bytes(os.fsencode(name))[:32])

    def _portable(self, path: str) -> str:
        """A spelling that holds when the project is moved."""
        return path.removeprefix(self.project + "/")


def _run_file(info: RunInfo) -> bytes:
    return dumps({"format": FORMAT, **encode(info)})


def new_run_id() -> str:
    return os.urandom(6).hex()


def new_attempt(run_folder: str) -> str:
    """Add an attempt to a run, and return its folder. Two callers never get the same one."""
    attempts = os.path.join(run_folder, ATTEMPTS)
    make_folder(attempts)
    number = max(attempt_numbers(run_folder, merged=True), default=0)
    while True:
        number += 1
        folder = os.path.join(attempts, str(number))
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
            inherit_mode(folder)
            return folder


def attempt_numbers(run_folder: str, *, merged: bool = False) -> list[int]:
    """A run's attempts, in order. `merged` includes those that are links to another attempt."""
    try:
        with os.scandir(os.path.join(run_folder, ATTEMPTS)) as entries:
            names = [entry.name for entry in entries if merged or not entry.is_symlink()]
    except OSError:
        return []
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def is_merged(run_folder: str) -> bool:
    """Whether a run has turned out to be one node's part of another."""
    return os.path.islink(attempt_folder(run_folder, 1)) and not attempt_numbers(run_folder)


def attempt_folder(run_folder: str, number: int) -> str:
    return os.path.join(run_folder, ATTEMPTS, str(number))


def run_folder_of(attempt: str) -> str:
    return os.path.dirname(os.path.dirname(attempt))


def current_user() -> str:
    """The user's name, or the id where it has none, as in many containers."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())
