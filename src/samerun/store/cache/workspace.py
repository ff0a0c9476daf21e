"""Folders in the cache that are in use for as long as a process holds them.

The hold is a shared lock, which ends with the process. So whatever a killed one left can be told
from what a live one needs, and swept away. On some shared file systems a lock is seen only on its
own host, so a holder also leaves a marker file for other hosts, and keeps touching it.
"""

import contextlib
import fcntl
import os
import shutil
import stat
import threading
import time
from collections.abc import Iterator
from typing import Literal

from ...model.errors import SamerunError
from ...model.manifest import hash_bytes
from .index import cache_folder

WorkspaceKind = Literal["environments", "trials", "packs"]

_LOCK = ".lock"
#: Its presence says that the folder is complete, and worth keeping for the next user.
STAMP = "complete.json"
_MARKER = ".held"
#: A folder that has no lock yet is being made, and a marker counts, unless older than this.
_STALE_S = 3600
_REFRESH_S = 300


def workspace_root(kind: WorkspaceKind) -> str:
    """The cache's folder for workspaces of one kind."""
    if (cache := cache_folder()) is None:
        raise SamerunError("there is no home folder to keep a cache in; set SAMERUN_CACHE_DIR")
    return os.path.join(os.path.realpath(cache), kind)


@contextlib.contextmanager
def new_workspace(kind: WorkspaceKind, key: str = "") -> Iterator[str]:
    """A new folder, which is removed afterwards unless it has been given a `STAMP`."""
    for abandoned in unused(kind, stamped=False):
        remove_unless_held(abandoned, stamped=False)
    folder = os.path.join(workspace_root(kind), key + os.urandom(4).hex())
    os.makedirs(workspace_root(kind), mode=0o700, exist_ok=True)
    os.mkdir(folder)
    try:
        with locked(f"{folder}/{_LOCK}.new", fcntl.LOCK_SH), _marked_as_held(folder):
            os.rename(f"{folder}/{_LOCK}.new", f"{folder}/{_LOCK}")
            yield folder
    finally:
        if not is_stamped(folder):
            try:
                remove_tree(folder)
            finally:
                remove_tree(folder)  # The first may be what a cancellation cuts short.


@contextlib.contextmanager
def hold(folder: str) -> Iterator[bool]:
    """Hold a stamped workspace. It gives False if that has been removed meanwhile."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(FileNotFoundError):
            stack.enter_context(locked(f"{folder}/{_LOCK}", fcntl.LOCK_SH))
            stack.enter_context(_marked_as_held(folder))
        yield is_stamped(folder)


@contextlib.contextmanager
def _marked_as_held(folder: str) -> Iterator[None]:
    marker = os.path.join(folder, f"{_MARKER}.{os.urandom(4).hex()}.{_host()}")
    released = threading.Event()

    def refresh() -> None:
        while not released.wait(_REFRESH_S):
            with contextlib.suppress(OSError):
                os.utime(marker)

    open(marker, "xb").close()
    threading.Thread(target=refresh, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(marker)


def _host() -> str:
    return hash_bytes(os.fsencode(os.uname().nodename))[:16]


def _is_held_elsewhere(folder: str) -> bool:
    markers = (name for name in os.listdir(folder) if name.startswith(f"{_MARKER}."))
    return any(_is_fresh(f"{folder}/{name}") for name in markers if not name.endswith(_host()))


def _is_fresh(path: str) -> bool:
    return os.stat(path).st_mtime > time.time() - _STALE_S


@contextlib.contextmanager
def locked(path: str, operation: int = fcntl.LOCK_EX) -> Iterator[bool]:
    """Lock a file. It gives False if the lock is taken, or the file system has no locks."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, operation)
            is_locked = True
        except OSError:
            is_locked = False
        yield is_locked
    finally:
        os.close(descriptor)


def is_stamped(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, STAMP))


def workspaces(kind: WorkspaceKind, key: str = "") -> list[str]:
    with contextlib.suppress(FileNotFoundError), os.scandir(workspace_root(kind)) as entries:
        folders = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
        return sorted(entry.path for entry in folders if entry.name.startswith(key))
    return []


def unused(kind: WorkspaceKind, *, stamped: bool) -> list[str]:
    """The workspaces that no process holds, and that are, or are not, complete."""
    found = []
    for folder in workspaces(kind):
        if is_stamped(folder) == stamped:
            with _exclusive_lock(folder) as is_alone:
                if is_alone:
                    found.append(folder)
    return found


def remove_unless_held(folder: str, *, stamped: bool) -> None:
    with _exclusive_lock(folder) as is_alone:
        if is_alone and is_stamped(folder) == stamped:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(folder, STAMP))  # First, in case the rest is cut short.
            remove_tree(folder)


@contextlib.contextmanager
def _exclusive_lock(folder: str) -> Iterator[bool]:
    lock = os.path.join(folder, _LOCK)
    with contextlib.ExitStack() as stack:
        is_alone = False
        with contextlib.suppress(OSError):
            if os.path.exists(lock):
                is_free = stack.enter_context(locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB))
                is_alone = is_free and not _is_held_elsewhere(folder)
            else:
                is_alone = not _is_fresh(folder)
        yield is_alone


def empty_folder(folder: str) -> None:
    """Leave nothing in a folder that is itself the user's."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            remove_tree(entry.path)
        else:
            os.unlink(entry.path)


def remove_tree(folder: str) -> None:
    """Remove what lies within a folder, read-only parts too. No link is followed."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not os.path.islink(folder):
        for parent, names, _ in os.walk(folder):
            for inner in (os.path.join(parent, name) for name in names):
                if not os.path.islink(inner):
                    with contextlib.suppress(OSError):
                        os.chmod(inner, stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
