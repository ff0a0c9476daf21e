"""Watches imports, files and variables through the interpreter's audit events (PEP 578).

An audit hook cannot be removed and is called for every event of any kind, so the first thing it
does is a dictionary look-up. An event comes before its operation, so a file is seen as it was.
"""

import _thread
import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ...model.events import Ended
from ..core.launch_context import RECORDER_FOLDER
from ..session.session import Session
from .exit_status import ending_of

#: An audit event of samerun's own, for a file that native code is about to write.
NATIVE_WRITE = "samerun.write"
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR
_NON_READING_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_EXCL | os.O_APPEND
_IMPORT_SYSTEM = ("<frozen importlib", "<frozen zipimport", "<frozen runpy")

Handler = Callable[..., None]


class Dispatcher:
    """Hands what the process does to the current session, except what the recorder does itself."""

    def __init__(self) -> None:
        self.session: Session | None = None
        #: Set if the process is ending by an exception.
        self.uncaught: Ended | None = None
        self._busy: set[int] = set()

    def install(self) -> None:
        find = {**_HANDLERS, "sys.excepthook": self._note_uncaught}.get
        dispatch = self.dispatch

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if handler := find(event):
                dispatch(handler, *arguments)

        sys.addaudithook(audit)

    def dispatch(self, handler: Handler, *arguments: Any) -> None:
        """Call `handler(session, *arguments)`. Nothing that goes wrong reaches the program."""
        session, thread = self.session, _thread.get_ident()
        if session is None or not session.is_open or thread in self._busy:
            return
        self._busy.add(thread)
        try:
            session.catch_up()
            handler(session, *arguments)
        except Exception as error:
            with contextlib.suppress(Exception):  # The stack may be too deep even for this.
                session.writer.add_failure("recorder", "a file or import", error)
        finally:
            self._busy.discard(thread)

    def hook_failed(self, module: str, error: Exception) -> None:
        """Note that a library could not be hooked."""
        self.dispatch(
            lambda session: session.writer.add_failure("recorder", f"calls into {module}", error)
        )

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For the recorder's own work in this thread."""
        thread = _thread.get_ident()
        was_busy = thread in self._busy
        self._busy.add(thread)
        try:
            yield
        finally:
            if not was_busy:
                self._busy.discard(thread)

    def _note_uncaught(self, _: Session, _hook: Any, _kind: Any, error: Any, _trace: Any) -> None:
        if not hasattr(sys, "ps1"):  # At a prompt, an exception ends nothing.
            self.uncaught = ending_of(error)


def path_of(file: object) -> str | None:
    """The absolute path in an argument such as `open`'s; None for a descriptor or buffer."""
    if not isinstance(file, str | bytes | os.PathLike):
        return None
    path = os.fsdecode(file)
    try:
        return None if "\0" in path or not path else os.path.abspath(path)
    except FileNotFoundError:  # The working directory is gone.
        return None


def note_read(session: Session, file: object) -> None:
    if path := path_of(file):
        session.router.note_read(path)


def _on_native_write(session: Session, file: object) -> None:
    if path := path_of(file):
        session.router.note_write(path)


def _on_open(session: Session, file: object, _mode: str | None, flags: int) -> None:
    path = path_of(file)
    if path is None or path.endswith(".pyc"):
        return
    if not flags & WRITE_FLAGS and path.endswith(".py") and _is_called_by_import_system():
        session.router.note_code(path)  # It may never get to run, if it has a syntax error.
    elif not flags & _NON_READING_FLAGS:
        session.router.note_read(path)
    if flags & WRITE_FLAGS and not os.path.isdir(path):  # `tempfile` opens a folder for its file.
        session.router.note_write(path)


def _is_called_by_import_system() -> bool:
    """The frames above are the event's handler, `dispatch` and the audit hook."""
    with contextlib.suppress(ValueError):
        return sys._getframe(4).f_code.co_filename.startswith(_IMPORT_SYSTEM)
    return True  # No Python code is running yet, so it is the main script.


def _on_listdir(session: Session, folder: object) -> None:
    if not _is_called_by_import_system() and (path := path_of(folder)):
        files = (frame.f_code.co_filename for frame in stack_frames())
        session.router.note_listing(path, (f for f in files if not f.startswith(RECORDER_FOLDER)))


def stack_frames() -> Iterator[FrameType]:
    """This thread's stack, the innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _on_exec(session: Session, code: object) -> None:
    _on_run_file(session, getattr(code, "co_filename", None))


def _on_run_file(session: Session, file: object) -> None:
    if isinstance(file, str) and not file.startswith("<") and (path := path_of(file)):
        session.router.note_code(path)


def _on_import(session: Session, _module: str, extension_file: str | None, *_: Any) -> None:
    _on_run_file(session, extension_file)


def _on_rename(session: Session, old: object, new: object, *folders: int) -> None:
    if max(folders) < 0 and (old_path := path_of(old)) and (new_path := path_of(new)):
        session.router.note_move(old_path, new_path)


def _on_mkdir(session: Session, folder: object, _mode: int, parent: int) -> None:
    if parent < 0 and (path := path_of(folder)):
        session.router.note_new_folder(path)


def _on_mkdtemp(session: Session, folder: object) -> None:
    if path := path_of(folder):
        session.router.note_temporary_folder(path)


def _on_sqlite_connect(session: Session, database: object) -> None:
    if isinstance(database, str):
        database = database.removeprefix("file:").partition("?")[0].replace(":memory:", "")
    if path := path_of(database):
        (session.router.note_read if os.path.exists(path) else session.router.note_write)(path)


def _on_putenv(session: Session, name: bytes, value: bytes | None = None) -> None:
    session.note_variable(os.fsdecode(name), None if value is None else os.fsdecode(value))


_HANDLERS: dict[str, Handler] = {
    "open": _on_open,
    NATIVE_WRITE: _on_native_write,
    "exec": _on_exec,
    "import": _on_import,
    "cpython.run_file": _on_run_file,
    "os.listdir": _on_listdir,
    "os.scandir": _on_listdir,
    "os.rename": _on_rename,
    "os.mkdir": _on_mkdir,
    "tempfile.mkdtemp": _on_mkdtemp,
    "sqlite3.connect": _on_sqlite_connect,
    "os.putenv": _on_putenv,
    "os.unsetenv": _on_putenv,
}
