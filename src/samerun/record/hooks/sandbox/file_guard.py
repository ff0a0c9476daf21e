"""Keeps a process of a Trial to the Trial's own code, environment and folders.

Unlike the other hooks, these do alter the run. They guard against accidents, not against code
that wants to get out.
"""

import _thread
import contextlib
import errno
import importlib.machinery as machinery
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from ....model.events import LeftSandbox, WriteBlocked
from ....model.paths import is_within, path_and_parents
from ....model.sandbox import SandboxSpec
from ...core.launch_context import RECORDER_FOLDER
from ...session.session import Session
from ..audit import NATIVE_WRITE, WRITE_FLAGS, finds_it_taken, path_of
from ..dispatcher import Dispatcher
from .copy_up import copy_up

#: The recorder loads parts of itself late, and may well be one of the user's editable installs.
_SAMERUN = os.path.realpath(os.path.dirname(RECORDER_FOLDER))
_MAX_REPORTED = 50
_LEFT_SANDBOX_EXIT_CODE = 125
_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


class FileGuard:
    """Refuses writes outside the Trial, and ends a process that runs the user's own copy."""

    def __init__(self, sandbox: SandboxSpec, session: Session, dispatcher: Dispatcher) -> None:
        self._sandbox, self._dispatcher = sandbox, dispatcher
        self._writer, self._classifier = session.writer, session.router.classifier
        self._copying_threads: set[int] = set()
        self._originals = {source.path for source in sandbox.sources}
        self._is_other_environment = os.path.realpath(sys.prefix) != sandbox.prefix
        self._folders_with_unlinked = set(map(os.path.dirname, sandbox.unlinked))
        self._reported: set[str] = set()

    def install(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            NATIVE_WRITE: self._change,
            "os.truncate": lambda file, _: self._change(file),
            "os.chmod": lambda file, _, folder: self._change(file, folder),
            "os.chown": lambda file, _, __, folder: self._change(file, folder),
            "os.utime": lambda file, _, __, folder: self._change(file, folder),
            "os.mkdir": self._make_folder,
            "os.remove": self._change_entry,
            "os.rmdir": self._change_entry,
            "shutil.rmtree": self._remove_tree,
            "os.symlink": lambda _, link, folder: self._change_entry(link, folder),
            "os.link": self._move,
            "os.rename": self._move,
            "os.chdir": self._check_working_folder,
            "cpython.run_file": self._check_code,
            "exec": lambda code: self._check_code(getattr(code, "co_filename", None)),
        }
        self._check_working_folder(".")
        sys.path_hooks.insert(0, self._finder_for_copy)
        for entry in [entry for entry in sys.path_importer_cache if self._is_original(entry)]:
            del sys.path_importer_cache[entry]
        self._dispatcher.intercept(handlers)

    def _is_original(self, path: str) -> bool:
        """Whether it lies in a folder of which the Trial has a copy. Environments do not count."""
        real = os.path.realpath(path)
        return (
            not self._originals.isdisjoint(path_and_parents(real))
            and not is_within(real, self._sandbox.folder)
            and not is_within(real, _SAMERUN)
            and self._classifier.kind_of(real) not in ("site", "ignored")
        )

    def _finder_for_copy(self, entry: str) -> machinery.FileFinder:
        """A script that puts an absolute path on `sys.path` gets the copy's modules."""
        copy = self._sandbox.copy_of(os.path.realpath(entry))
        if not self._is_original(entry) or not os.path.isdir(copy):
            raise ImportError("not one of the user's folders")
        return machinery.FileFinder(copy, *_LOADERS)

    def _check_working_folder(self, folder: object) -> None:
        if (path := path_of(folder)) and self._is_original(path):
            self._stop(f"the command went to {path}, which is not the copy")

    def _check_code(self, file: object) -> None:
        path = path_of(file) if isinstance(file, str) and not file.startswith("<") else None
        kind = self._classifier.kind_of(path) if path else "ignored"
        if path is None or kind in ("site", "ignored") or not os.path.isfile(path):
            return
        if self._is_original(path):
            self._stop(f"the command ran {path}, which is not the copy")
        if kind == "source" and self._is_other_environment:
            self._stop(f"the command chose another environment, {sys.prefix}")

    def _stop(self, why: str) -> NoReturn:
        self._writer.add(LeftSandbox(why))
        os._exit(_LEFT_SANDBOX_EXIT_CODE)

    def _open(self, file: object, _mode: str | None, flags: int) -> None:
        if flags & WRITE_FLAGS:
            if not finds_it_taken(path_of(file), flags):
                self._change(file, keeps_content=not flags & os.O_TRUNC)
        elif self._folders_with_unlinked:
            folder = os.path.dirname(path_of(file) or "")
            if folder in self._folders_with_unlinked:
                self._copy_up(folder, with_content=True)

    def _change(self, file: object, folder: int | None = None, keeps_content: bool = True) -> None:
        if path := _path_at(file, folder):
            self._copy_up(path, with_content=keeps_content)
            self._check_write(self._resolved(path))

    def _change_entry(self, file: object, folder: int | None = None) -> None:
        """Check an operation that acts on a link itself, and not on its target."""
        if path := _path_at(file, folder):
            parent, name = os.path.split(path)
            self._copy_up(parent, with_content=True)
            self._check_write(os.path.join(self._resolved(parent), name))

    def _resolved(self, path: str) -> str:
        """The script has not looked at it, so no hook may link the user's file there again."""
        with self._dispatcher.paused():
            return os.path.realpath(path)

    def _remove_tree(self, file: object, folder: int | None = None) -> None:
        """`rmtree` refuses a link to a folder."""
        self._change_entry(file, folder)
        if path := _path_at(file, folder):
            self._copy_up(path, with_content=True)

    def _copy_up(self, path: str, *, with_content: bool) -> None:
        has_links = self._sandbox.linked or self._sandbox.unread_files_before
        if has_links and (thread := _thread.get_ident()) not in self._copying_threads:
            self._copying_threads.add(thread)
            try:
                with self._dispatcher.paused():
                    copy_up(self._sandbox, path, with_content=with_content)
            finally:
                self._copying_threads.discard(thread)

    def _make_folder(self, file: object, _mode: int, folder: int) -> None:
        if not os.path.lexists(path := _path_at(file, folder) or "/"):
            self._change_entry(file, folder)
        else:  # A write is to follow, maybe by a path whose links have been resolved.
            self._copy_up(path, with_content=True)

    def _move(self, old: object, new: object, old_folder: int, new_folder: int) -> None:
        self._change_entry(new, new_folder)
        self._change_entry(old, old_folder)

    def _check_write(self, real: str) -> None:
        if self._sandbox.may_write(real):
            return
        is_new = "/__pycache__" not in real and real not in self._reported
        if is_new and len(self._reported) < _MAX_REPORTED:
            self._reported.add(real)
            self._writer.add(WriteBlocked(real))
        raise PermissionError(errno.EACCES, "samerun keeps a trial from writing here", real)


def _path_at(file: object, folder: int | None) -> str | None:
    """The absolute path of `file`. A relative one starts from the descriptor `folder`, if given."""
    if folder is not None and folder >= 0 and isinstance(file, str | bytes | os.PathLike):
        with contextlib.suppress(OSError):
            return os.path.join(os.readlink(f"/proc/self/fd/{folder}"), os.fsdecode(file))
        return None
    return path_of(file)
