"""The project that a working directory belongs to, and its store."""

import contextlib
import math
import os
import time

from ..model.errors import SamerunError
from ..model.events import Began
from ..store.files import list_folder
from ..store.journal import ALIVE_FOR_S, last_modified, read_journals
from ..store.store import (
    NAME_IN_GIT,
    STORE_NAME,
    WAITING_LINK,
    Store,
    attempt_folder,
    attempt_numbers,
)
from . import git
from .process import liveness


def project_root(cwd: str) -> str:
    return git.top_level(cwd) or cwd


def find_store(cwd: str | None = None, *, moving_s: float = math.inf) -> Store:
    """The store for a working directory, by default the present one. It need not exist yet.

    A repository's lies in git's folder, out of the reach of `git clean` and `git stash`. Runs in
    the work tree are moved there, for about `moving_s` at most; those that stay are still read.
    """
    cwd = cwd or os.getcwd()
    if chosen := os.path.expanduser(os.environ.get("SAMERUN_DIR", "")):
        return Store(os.path.realpath(os.path.join(cwd, chosen)))
    root = project_root(cwd)
    places, common = _places_in_work_trees(root), git.common_folder(root)
    if common is None:
        return Store(os.path.realpath(places[0]))
    in_git = Store(os.path.join(common, NAME_IN_GIT), git.main_checkout(root))
    if _is_half_moved(in_git) or any(map(_needs_moving, places)):
        with contextlib.suppress(OSError, SamerunError):
            _move(places, in_git, time.monotonic() + moving_s)
    return _choose(places, in_git)


def default_places(root: str) -> list[str]:
    """Where the store of a work tree may lie, unless the user has chosen a place."""
    common = git.common_folder(root)
    return _places_in_work_trees(root) + ([os.path.join(common, NAME_IN_GIT)] if common else [])


def _places_in_work_trees(root: str) -> list[str]:
    tops = dict.fromkeys((git.main_checkout(root) or root, root))
    return [os.path.join(top, STORE_NAME) for top in tops]


def _is_link_or_mount(place: str) -> bool:
    """Users link or mount a store to keep it on another disk, or outside a container."""
    return os.path.isdir(place) and (os.path.islink(place) or os.path.ismount(place))


def _needs_moving(place: str) -> bool:
    return not _is_link_or_mount(place) and _holds_runs(place)


def _is_half_moved(in_git: Store) -> bool:
    is_dangling = os.path.islink(in_git.path) and not os.path.exists(in_git.path)
    return is_dangling or os.path.islink(os.path.join(in_git.path, WAITING_LINK))


def _move(places: list[str], in_git: Store, deadline: float) -> None:
    from ..store import moving  # Importing it would cost every run some milliseconds.

    common = os.path.dirname(in_git.path)
    with moving.move_lock(common):
        moving.recover(places, in_git)
        if (to_move := list(filter(_needs_moving, places))) and not os.path.lexists(in_git.path):
            with contextlib.suppress(OSError):
                git.exclude(common, f"/{STORE_NAME}")  # For the link that is left behind.
                moving.move_store(Store(to_move[0]), in_git)
    if not _is_half_moved(in_git):
        for old in map(Store, filter(_needs_moving, places)):
            moving.move_runs(old, _resolved(in_git), _is_live, deadline)


def _is_live(run: str) -> bool:
    attempts = [attempt_folder(run, number) for number in attempt_numbers(run)]
    return any(map(_is_attempt_live, attempts)) if attempts else _is_fresh(run)


def _is_attempt_live(attempt: str) -> bool:
    """Whether an attempt is running. A new one counts even before it has a journal."""
    journals, here = read_journals(attempt, [Began]), liveness.pid_space()
    for journal in journals:
        if (began := journal.began) and began.pid_space == here:
            if liveness.is_alive(began.pid, began.pid_start):
                return True
        elif _is_fresh(os.path.join(attempt, journal.name)):
            return True
    return not journals and _is_fresh(os.path.dirname(attempt))


def _is_fresh(folder: str) -> bool:
    return time.time() - last_modified(folder) < ALIVE_FOR_S


def _choose(places: list[str], in_git: Store) -> Store:
    """The store that new runs go to. Its `others` are the remaining ones that hold runs."""
    common, real = os.path.dirname(in_git.path), os.path.realpath(in_git.path)
    others = [p for p in places if os.path.realpath(p) != real]
    if own := next(filter(_is_link_or_mount, others), None):
        store = Store(os.path.realpath(own))
        if os.path.islink(own):
            with contextlib.suppress(OSError):  # So that it is found once git has taken the link.
                os.symlink(store.path, in_git.path)
    elif _can_write(in_git.path, common) or not _can_write(places[0], os.path.dirname(places[0])):
        store = _resolved(in_git)
        store.note_project()
    else:
        store = Store(os.path.realpath(places[0]))
    rest = dict.fromkeys(map(os.path.realpath, (in_git.path, *places)))
    store.others = [Store(path) for path in rest if path != store.path and _holds_runs(path)]
    return store


def _resolved(in_git: Store) -> Store:
    return Store(os.path.realpath(in_git.path)) if os.path.islink(in_git.path) else in_git


def _can_write(place: str, parent: str) -> bool:
    return os.access(place if os.path.lexists(place) else parent, os.W_OK)


def _holds_runs(place: str) -> bool:
    with contextlib.suppress(OSError):
        return bool(list_folder(Store(place).runs))
    return False
