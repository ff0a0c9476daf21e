"""Gives a Trial the files of the project that its run found there, and never read.

No record has a file that git ignores and a script only tests for, as a loader does before it
trusts its cache. If the file has not changed since before the run, the run saw it as it is now.
"""

import contextlib
import os
import stat
from collections.abc import Callable
from typing import Any

from ....model.manifest import hash_bytes
from ....model.paths import ENVIRONMENT_MARKERS, is_code, path_and_parents
from ....model.sandbox import SandboxSpec
from ...session.session import Session
from ..audit import WRITE_FLAGS, path_of
from ..dispatcher import Dispatcher, Handler
from . import os_functions
from .copy_up import copy_up

_GIVEN = "not on record, so the trial was given those that are older than the run"
_NEWER = "the trial looked for one that is not on record and is newer than the run, and got none"
#: An earlier run's output may be written again, and native code cannot write through a link.
_MAX_COPIED_OUTPUT_BYTES = 8 * 1024**2


def install(sandbox: SandboxSpec, dispatcher: Dispatcher) -> None:
    if sandbox.unread_files_before is None:
        return
    linker = _Linker(sandbox, sandbox.unread_files_before)

    def after(handler: Handler) -> Callable[..., Any]:
        def call(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
            if options.get("dir_fd") is None:
                dispatcher.dispatch(handler, arguments[0] if arguments else options.get("path"))
            return original(*arguments, **options)

        return call

    for name in ("stat", "lstat", "access"):
        os_functions.wrap(name, after(linker.on_test))
    for name in ("listdir", "scandir"):
        os_functions.wrap(name, after(linker.on_listing))
    removals = dict.fromkeys(("os.remove", "os.rmdir", "os.rename"), linker.on_removal)
    dispatcher.observe({"open": linker.on_open, "shutil.rmtree": linker.on_removal, **removals})


class _Linker:
    """It links each file by itself, since a folder may hold newer ones at any depth."""

    def __init__(self, sandbox: SandboxSpec, older_than: float) -> None:
        self._sandbox, self._root, self._older_than = sandbox, sandbox.root, older_than
        self._copies = tuple(f"{sandbox.copy_of(source.path)}/" for source in sandbox.sources)
        self._listed: set[str] = set()
        self._removed = f"{sandbox.folder}/removed"

    def on_test(self, session: Session, file: object) -> None:
        self._give(session, file)

    def on_open(self, session: Session, file: object, _mode: str | None, flags: int) -> None:
        """The recorder has heard of this call already, and found no file."""
        if flags & os.O_EXCL:
            self._give(session, file)
        elif not flags & WRITE_FLAGS and (copy := self._give(session, file)):
            session.router.note_read(copy)

    def on_removal(self, _session: Session, file: object, *others: object) -> None:
        """What the Trial removes must stay away, in all of its processes."""
        is_relative_to_a_descriptor = any(isinstance(one, int) and one >= 0 for one in others)
        copy = None if is_relative_to_a_descriptor else path_of(file)
        if copy and copy.startswith(self._copies) and os.path.lexists(copy[len(self._root) :]):
            os.makedirs(self._mark_of_removal(copy), exist_ok=True)

    def _mark_of_removal(self, copy: str) -> str:
        return f"{self._removed}/{hash_bytes(os.fsencode(copy))}"

    def on_listing(self, session: Session, folder: object) -> None:
        copy = path_of("." if folder is None else folder)
        if copy is None or copy in self._listed or not f"{copy}/".startswith(self._copies):
            return
        self._listed.add(copy)
        self._give(session, copy)
        with contextlib.suppress(OSError):
            for name in os.listdir(copy.removeprefix(self._root)) if os.path.isdir(copy) else ():
                if status := self._original(session, f"{copy}/{name}"):
                    self._link(f"{copy}/{name}", status)

    def _give(self, session: Session, file: object) -> str | None:
        """The path of the new link, if it has made one."""
        if (copy := path_of(file)) is None or (status := self._original(session, copy)) is None:
            return None
        path, is_linked = copy.removeprefix(self._root), self._link(copy, status)
        if not stat.S_ISREG(status.st_mode):
            return None
        is_output = any(map(session.writer.store.was_written, path_and_parents(path)))
        if is_linked:
            session.writer.add_gap("trial", "files that the run only checked for", _GIVEN)
            if is_output and status.st_size <= _MAX_COPIED_OUTPUT_BYTES:
                copy_up(self._sandbox, copy, with_content=True)
        elif not is_output:
            session.writer.add_gap("trial", f"files in {os.path.dirname(path)}", _NEWER)
        return copy if is_linked else None

    def _original(self, session: Session, copy: str) -> os.stat_result | None:
        """The status of the user's file or folder, if the copy lacks it and may have it."""
        if not copy.startswith(self._copies) or os.path.lexists(copy):
            return None
        path = copy.removeprefix(self._root)
        try:
            status = os.stat(path)
        except OSError:
            return None
        kinds = {session.router.kind_of(one) for one in (path, copy)}
        is_excluded = (
            is_code(path)  # Code must not run from the user's folder.
            or path.endswith(".so")
            or not kinds.isdisjoint(("site", "ignored"))
            or any(os.path.exists(f"{path}/{marker}") for marker in ENVIRONMENT_MARKERS)
            or any(os.path.exists(self._mark_of_removal(one)) for one in path_and_parents(copy))
        )
        return None if is_excluded else status

    def _was_there(self, path: str, status: os.stat_result) -> bool:
        """A link on the way must be old too, since it may have led elsewhere."""
        links = filter(os.path.islink, path_and_parents(path))
        if not all(self._is_old(os.lstat(link)) for link in links):
            return False
        if self._is_old(status) or not stat.S_ISDIR(status.st_mode):
            return self._is_old(status)
        with contextlib.suppress(OSError), os.scandir(path) as entries:  # Any new one changes it.
            return any(self._is_old(entry.stat(follow_symlinks=False)) for entry in entries)
        return False

    def _is_old(self, status: os.stat_result) -> bool:
        """Not by the time of its content, which `mv` and `cp -p` keep."""
        return status.st_ctime < self._older_than

    def _link(self, copy: str, status: os.stat_result) -> bool:
        path, folder = copy.removeprefix(self._root), os.path.dirname(copy)
        if not self._was_there(path, status):
            return False
        if os.path.realpath(folder) != folder:  # Nothing is ever written through a link.
            return False
        with contextlib.suppress(OSError):  # Another process may have come first.
            os.makedirs(folder, exist_ok=True)
            if stat.S_ISDIR(status.st_mode):
                os.mkdir(copy)
            elif stat.S_ISREG(status.st_mode):
                os.symlink(path, copy)
        return os.path.lexists(copy)
