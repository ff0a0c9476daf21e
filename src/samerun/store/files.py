"""The two ways in which a store's files are written: by rename, and by appending."""

import _thread
import contextlib
import errno
import fcntl
import os
import stat
from collections import deque
from collections.abc import Callable, Iterator

#: How much an `Appender` holds in memory while the disk refuses it.
BACKLOG_BYTES = 16 * 1024 * 1024
#: A longer line is read in pieces. It has room for a row with as many metrics as a run may have.
MAX_LINE_BYTES = 64 * 1024 * 1024
#: The end of the name of a file or folder that is still being written, or whose writer was killed.
PARTIAL = ".partial"
#: That of one which is being deleted.
REMOVED = ".removed"

OnError = Callable[[OSError], None]


def make_folder(path: str) -> None:
    """Create a folder in an existing one, with its permissions: a team's store stays the team's."""
    try:
        os.mkdir(path)
    except FileExistsError:
        return
    inherit_mode(path)


def inherit_mode(path: str) -> None:
    with contextlib.suppress(OSError):  # Some network file systems have no modes.
        os.chmod(path, stat.S_IMODE(os.stat(os.path.dirname(path)).st_mode))


def write_atomically(path: str, content: bytes) -> None:
    """Put a file in place at once: a reader sees all of it or none."""
    partial = f"{path}.{os.urandom(6).hex()}{PARTIAL}"
    try:
        with open(partial, "xb") as file:
            file.write(content)
        os.replace(partial, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError):
            error.filename = path
        raise


def make_folder_atomically(path: str, files: dict[str, bytes]) -> bool:
    """Put a folder of files in place at once. False if another process has done so first."""
    draft = os.path.join(os.path.dirname(path), f".{os.urandom(6).hex()}{PARTIAL}")
    make_folder(draft)
    try:
        for name, content in files.items():
            with open(os.path.join(draft, name), "xb") as file:
                file.write(content)
        os.rename(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            remove_flat(draft)
        if not os.path.isdir(path):
            raise
        return False
    return True


def remove_flat(folder: str) -> None:
    """Remove a folder of files. Importing `shutil` would cost each process milliseconds."""
    for name in os.listdir(folder):
        os.unlink(os.path.join(folder, name))
    os.rmdir(folder)


def list_folder(folder: str) -> list[str]:
    """A folder's names, sorted. There are none if it is missing, or is no folder."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def read_whole(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def read_blocks(path: str, offset: int = 0, size_bytes: int = 1 << 20) -> Iterator[bytes]:
    """A file in blocks that end where a line does; only the very last may not.

    It ends where the file did when it was opened, since a writer can outrun any reader.
    """
    with open(path, "rb") as file:
        end = file.seek(0, os.SEEK_END)
        file.seek(offset)
        while block := file.read(max(0, min(size_bytes, end - file.tell()))):
            yield block if block.endswith(b"\n") else block + file.readline(MAX_LINE_BYTES)


def _open_to_append(path: str) -> int:
    """A high number, which a program that closes all descriptors will not get for its own file."""
    low = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    for lowest in (900, 200):
        with contextlib.suppress(OSError):
            high = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, lowest)
            os.close(low)
            return high
    return low


class Appender:
    """Adds to the end of a file without buffering, so that what was written survives `kill -9`.

    It never raises. What the disk refuses waits in a bounded backlog and goes out, in order,
    with a later write; `lost` counts the writes that found the backlog full.
    """

    def __init__(self, path: str, on_error: OnError) -> None:
        self.path = path
        self.lost = 0
        self._on_error = on_error
        self._descriptor: int | None = None
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = 0
        self._flushing = _thread.allocate_lock()

    def write(self, content: bytes) -> None:
        if self._descriptor is not None and not self._backlog:
            try:
                written = os.write(self._descriptor, content)
            except OSError as error:
                written = 0
                if error.errno == errno.EBADF:  # The program closed it.
                    self._descriptor = None
            if written == len(content):
                return
            content = content[written:]
        self._queue(content)
        self.flush()

    def write_and_close(self, content: bytes) -> None:
        """Unlike `write` and then `close`, it may be called by several threads at once."""
        self._queue(content)
        self.close()

    def _queue(self, content: bytes) -> None:
        if self._backlog and self._backlog_bytes + len(content) > BACKLOG_BYTES:
            self.lost += 1
        else:
            self._backlog.append(content)
            self._backlog_bytes += len(content)

    def flush(self, *, then_close: bool = False) -> None:
        # Whoever holds the lock, another thread or the code that a signal handler interrupted,
        # writes our part too. Waiting for it could hang.
        while self._backlog or (then_close and self._descriptor is not None):
            if not self._flushing.acquire(blocking=False):
                return
            try:
                self._write_backlog()
            except OSError as error:
                self._on_error(error)
                return
            finally:
                if then_close:
                    self._close_descriptor()
                self._flushing.release()

    def _write_backlog(self) -> None:
        if self._descriptor is None:
            self._descriptor = _open_to_append(self.path)
        while self._backlog:
            written = os.write(self._descriptor, self._backlog[0])
            self._backlog_bytes -= written
            if rest := self._backlog[0][written:]:
                self._backlog[0] = rest
            else:
                self._backlog.popleft()

    @property
    def unwritten(self) -> int:
        """How many writes have not reached the file."""
        return self.lost + len(self._backlog)

    def close(self) -> None:
        """Give the descriptor back. A later write opens the file again."""
        self.flush(then_close=True)

    def _close_descriptor(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)
