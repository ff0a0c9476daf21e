"""Moves a store, or its runs, to another place. It is safe beside recorders, and safe to kill."""

import contextlib
import ctypes
import errno
import fcntl
import filecmp
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator

from .cleaning import remove
from .files import PARTIAL, REMOVED, list_folder, make_folder, read_whole
from .store import WAITING_LINK, Store

#: A move by another process takes a few system calls. One that takes longer is not waited for.
_LOCK_WAIT_S = 1.0
# From the kernel's `linux/fcntl.h` and `linux/fs.h`.
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextlib.contextmanager
def move_lock(folder: str) -> Iterator[None]:
    """Keeps the movers on one host apart, since a second exchange would undo the first.

    A shared disk may have no locks. It has no exchange either, and all else is safe without them.
    """
    descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + _LOCK_WAIT_S
    try:
        while _is_locked_by_another(descriptor):
            if time.monotonic() > deadline:
                raise TimeoutError(errno.ETIMEDOUT, "another process is moving the store", folder)
            time.sleep(0.005)
        yield
    finally:
        os.close(descriptor)


def _is_locked_by_another(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def move_store(old: Store, new: Store) -> None:
    """Rename a store, and leave a link for the processes that know its old path.

    It raises if the new place is taken, or lies on another file system.
    """
    if old.project != new.project:
        for path in _written_paths(old):
            Store(old.path, new.project).note_written(path)
    link = _link_to(new.path, old.path)
    os.symlink(link, new.path)
    if not _exchange(old.path, new.path):
        os.unlink(new.path)
        with contextlib.suppress(FileExistsError):
            os.symlink(link, os.path.join(old.path, WAITING_LINK))
        try:
            os.rename(old.path, new.path)
        except OSError:
            os.unlink(os.path.join(old.path, WAITING_LINK))
            raise
        os.rename(os.path.join(new.path, WAITING_LINK), old.path)


def recover(old_places: list[str], new: Store) -> None:
    """Undo a `move_store` that was killed before it had moved the store, or else finish it."""
    if os.path.islink(new.path) and not os.path.exists(new.path):
        if not os.path.isabs(os.readlink(new.path)):  # That one leads to a disk that is away.
            os.unlink(new.path)
    elif os.path.islink(waiting := os.path.join(new.path, WAITING_LINK)):
        link = os.readlink(waiting)
        free = [p for p in old_places if _link_to(new.path, p) == link and not os.path.lexists(p)]
        if free:
            os.rename(waiting, free[0])
        else:
            os.unlink(waiting)


def _link_to(target: str, link: str) -> str:
    """A link's text. It is relative, so that it holds in a project that is moved or copied."""
    return os.path.relpath(target, os.path.dirname(link))


def _exchange(one: str, other: str) -> bool:
    """Swap two paths at once, where the system can. See rename(2)."""
    call = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = (_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other))
    return call is not None and call(*paths, _RENAME_EXCHANGE) == 0


def _written_paths(store: Store) -> list[str]:
    """The paths that the store's runs have marked as written."""
    markers = (os.path.join(store.written, name) for name in list_folder(store.written))
    names = (os.fsdecode(read_whole(marker)) for marker in markers)
    return [os.path.join(store.project, name) for name in names if name]


def move_runs(old: Store, new: Store, is_live: Callable[[str], bool], deadline: float) -> None:
    """Move the runs that have ended, each whole and after all that it needs.

    The rest of the old store stays, since a process may be using it. At the `deadline`, by
    `time.monotonic`, this raises `TimeoutError`, and a later call goes on.
    """
    runs = (os.path.join(old.runs, name) for name in list_folder(old.runs) if name[0] != ".")
    ended = [run for run in runs if not is_live(run)]
    if not ended:
        return
    new.create()
    for path in _written_paths(old):
        new.note_written(path)
    _add_objects(old, new, deadline)
    for name in ("jobs", "results", "reports"):
        _add(os.path.join(old.path, name), os.path.join(new.path, name), deadline)
    for run in ended:
        _check_deadline(deadline)
        with contextlib.suppress(OSError):  # One that cannot be moved is read where it is.
            _move_run(run, os.path.join(new.runs, os.path.basename(run)))


def _add_objects(old: Store, new: Store, deadline: float) -> None:
    """Copy the missing objects, and touch them so that `prune` spares them until runs follow.

    Manifests are last, since their presence vouches for their files.
    """
    names = [
        start + rest
        for start in list_folder(old.objects.path)
        for rest in list_folder(os.path.join(old.objects.path, start))
        if not rest.endswith((PARTIAL, REMOVED))
    ]
    missing = [name for name in names if not new.objects.reuse(name)]
    manifests = []
    for name in missing:
        _check_deadline(deadline)
        if old.objects.may_be_manifest(name):
            manifests.append(name)
        else:
            _add_object(old, new, name)
    for name in manifests:
        _add_object(old, new, name)


def _add_object(old: Store, new: Store, name: str) -> None:
    source, target = (os.path.join(s.objects.path, name[:2], name[2:]) for s in (old, new))
    make_folder(os.path.dirname(target))
    _add_file(source, target)
    new.objects.reuse(name)


def _add(source: str, target: str, deadline: float) -> None:
    """Give the target each file that it lacks."""
    _check_deadline(deadline)
    if os.path.isdir(source):
        make_folder(target)
        for name in list_folder(source):
            if not name.endswith((PARTIAL, REMOVED)):
                _add(os.path.join(source, name), os.path.join(target, name), deadline)
    elif os.path.exists(source) and not os.path.exists(target):
        _add_file(source, target)


def _add_file(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        os.replace(shutil.copy2(source, f"{target}.{os.urandom(6).hex()}{PARTIAL}"), target)


def _move_run(source: str, target: str) -> None:
    """The original goes only once the target is known to hold all of it."""
    with contextlib.suppress(OSError):
        os.rename(source, target)
        return
    if not os.path.exists(target):
        draft = os.path.join(os.path.dirname(target), f".{os.urandom(6).hex()}{PARTIAL}")
        try:
            shutil.copytree(source, draft, symlinks=True)
            if _holds_all(draft, source):
                os.rename(draft, target)
        finally:
            remove(draft)
    elif _holds_all(source, target):  # It was copied, and then resumed in the old place.
        _add(source, target, math.inf)
    if _holds_all(target, source) and not os.path.samefile(target, source):
        remove(source)


def _holds_all(copy: str, original: str) -> bool:
    if os.path.islink(original):
        return os.path.islink(copy)
    if os.path.isdir(original):
        names = os.listdir(original)
        return all(_holds_all(f"{copy}/{name}", f"{original}/{name}") for name in names)
    return os.path.isfile(copy) and filecmp.cmp(copy, original, shallow=False)


def _check_deadline(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError(errno.ETIMEDOUT, "the time for moving runs is up")
