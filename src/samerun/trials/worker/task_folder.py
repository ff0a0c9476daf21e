"""The folder through which a pool and the workers of one Trial talk, one on each of its nodes."""

import contextlib
import os
import pickle
from typing import TypeVar

from ...model.named_tuple import NamedTuple
from ...store.files import read_whole, write_atomically
from ..trial import Trial

T = TypeVar("T")
#: It holds, as JSON, the fields of a Trial that must not be written to a file.
SECRETS_VARIABLE = "SAMERUN_SECRETS"


class WorkerRequest(NamedTuple):
    """It holds no secret. Those are among the worker's variables."""

    trial: Trial
    executor: str
    #: Files and folders that the pool saw, and without which the Trial would seem to be at fault.
    data: tuple[str, ...]


class WorkerStatus(NamedTuple):
    what: str
    done: int = 0
    total: int | None = None
    warnings: tuple[str, ...] = ()
    #: The new run's folder. It is named before it is made, so that a lost worker leaves none.
    folder: str | None = None
    #: The command has been started, and its run can be read.
    is_running: bool = False
    host: str = ""

    @property
    def running(self) -> str | None:
        """The folder of the run that goes on."""
        return self.folder if self.is_running else None


class TaskFolder:
    """Its files are pickles, which is safe since the folder is private to one user."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        #: What the worker itself prints, which is nothing unless it breaks.
        self.log = os.path.join(folder, "worker.log")

    @classmethod
    def new(cls, parent: str) -> "TaskFolder":
        files = cls(os.path.join(parent, os.urandom(6).hex()))
        os.mkdir(files.folder, 0o700)
        return files

    def last_log_line(self) -> str | None:
        with contextlib.suppress(OSError, IndexError):
            return read_whole(self.log).decode(errors="replace").splitlines()[-1]
        return None

    def write(self, record: object, node: int = 0) -> None:
        """There is one file for each kind of record and node, and it has one writer."""
        write_atomically(self._path(type(record), node), pickle.dumps(record))

    def read(self, kind: type[T], node: int = 0) -> T | None:
        with contextlib.suppress(FileNotFoundError):
            os.listdir(self.folder)  # A network file system may remember that the file was missing.
            record: T = pickle.loads(read_whole(self._path(kind, node)))
            return record
        return None

    def _path(self, kind: type, node: int) -> str:
        return os.path.join(self.folder, f"{kind.__name__.lower()}-{node}")

    def ask_to_stop(self, run: str) -> None:
        """`run` is that run's folder. A Trial that has started over meanwhile goes on."""
        write_atomically(self._stop(run), b"")

    def is_asked_to_stop(self, run: str) -> bool:
        return os.path.exists(self._stop(run))

    def _stop(self, run: str) -> str:
        return os.path.join(self.folder, f"stop-{os.path.basename(run)}")
