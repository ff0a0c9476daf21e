"""Records imports, files and variables from the interpreter's audit events.

An event comes before its operation, so a file is seen as it was.
"""

import contextlib
import contextvars
import os
import sys
from collections.abc import Callable
from typing import Any

from ..core.launch_context import RECORDER_FOLDER
from ..core.patching import wraps
from ..session.session import Session
from .dispatcher import Handler, stack_frames

#: An audit event of samerun's own, for a file that native code is about to write.
NATIVE_WRITE = "samerun.write"
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR
_NON_READING_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_EXCL | os.O_APPEND
_IMPORT_SYSTEM = ("<frozen importlib", "<frozen zipimport", "<frozen runpy")
_reads_inputs = contextvars.ContextVar("samerun_reads_inputs", default=True)


def path_of(file: object) -> str | None:
    """The absolute path in an argument such as `open`'s; None for a descriptor or buffer."""
    if type(file) is str and file.startswith("/"):  # As for each import, so it must be quick.
        return None if "\0" in file else os.path.normpath(file)
    if not isinstance(file, str | bytes | os.PathLike):
        return None
    path = os.fsdecode(file)
    try:
        return None if "\0" in path or not path else os.path.abspath(path)
    except FileNotFoundError:  # The working directory is gone.
        return None


def finds_it_taken(path: str | None, flags: int) -> bool:
    """Whether an `open` with mode "x" is about to fail, and so only tests for the file."""
    return bool(flags & os.O_EXCL and flags & os.O_CREAT and path and os.path.lexists(path))


def note_read(session: Session, file: object) -> None:
    if path := path_of(file):
        session.router.note_read(path)


def without_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a tracker's function that reads the project's files only to describe them."""

    @wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        token = _reads_inputs.set(False)
        try:
            return function(*arguments, **options)
        finally:
            _reads_inputs.reset(token)

    return wrapper


def announce_write(file: object) -> None:
    """Call it before native code writes a file. In a Trial, it raises if that is not allowed."""
    sys.audit(NATIVE_WRITE, file)


def _on_native_write(session: Session, file: object) -> None:
    if path := path_of(file):
        session.router.note_write(path)


def _on_open(session: Session, file: object, _mode: str | None, flags: int) -> None:
    path = path_of(file)
    # A formatted stack has the lines of samerun's wrappers, which the import system reads.
    if path is None or path.endswith(".pyc") or path.startswith(RECORDER_FOLDER):
        return
    if not flags & WRITE_FLAGS and path.endswith(".py") and _is_called_by_import_system():
        session.router.note_code(path)  # It may never get to run, if it has a syntax error.
    elif not flags & _NON_READING_FLAGS and _reads_inputs.get():
        session.router.note_read(path)
    # `tempfile` opens a folder for its file.
    if flags & WRITE_FLAGS and not (os.path.isdir(path) or finds_it_taken(path, flags)):
        session.router.note_write(path)


def _is_called_by_import_system() -> bool:
    """The frames above are the event's handler, `dispatch` and the audit hook."""
    with contextlib.suppress(ValueError):
        return sys._getframe(4).f_code.co_filename.startswith(_IMPORT_SYSTEM)
    return True  # No Python code is running yet, so it is the main script.


def _on_listdir(session: Session, folder: object) -> None:
    if _is_called_by_import_system() or not _reads_inputs.get():
        return
    if path := path_of("." if folder is None else folder):
        files = (frame.f_code.co_filename for frame in stack_frames())
        session.router.note_listing(path, (f for f in files if not f.startswith(RECORDER_FOLDER)))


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


HANDLERS: dict[str, Handler] = {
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
