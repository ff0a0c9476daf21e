"""A run's inputs as they are on disk at this moment."""

import math
import os
from collections.abc import Callable

from ..model.errors import SamerunError, reason
from ..model.gap import Gap
from ..model.progress import SILENT, Progress
from ..model.run import Attempt
from ..model.setup import Input
from ..redaction.redactor import Redactor
from ..snapshot.data import InputReader, ReadingLimits, make_output_filter
from ..snapshot.file_hash import walk_files
from ..snapshot.hasher import Deadline
from ..store.objects import NullObjectStore
from ..store.store import Store


class CurrentInputs:
    """Looks up the recorded inputs of an attempt on today's disk."""

    def __init__(
        self,
        attempt: Attempt,
        store: Store,
        redactor: Redactor,
        moved: Callable[[str], str] = lambda path: path,
        *,
        hashing: Deadline | None = None,
        progress: Progress = SILENT,
    ) -> None:
        """`moved` maps an absolute path that the attempt recorded to where it is now."""
        self._attempt, self._moved = attempt, moved
        outputs = (moved(attempt.setup.absolute(output.path)) for output in attempt.setup.outputs)
        self._reader = InputReader(
            NullObjectStore(),
            redactor,
            make_output_filter(outputs, store),
            limits=ReadingLimits(hashing=hashing, progress=progress),
        )
        self.gaps: list[Gap] = []

    def path_of(self, item: Input) -> str:
        return self._moved(self._attempt.setup.absolute(item.path))

    def describe(self, item: Input) -> Input | None:
        """The input as it is now, or None if it is gone. An unreadable one adds to `gaps`."""
        try:
            return self._reader.describe_again(item, self.path_of(item), self.gaps)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, SamerunError) as error:
            self.gaps.append(Gap("input", f"input {item.path}", reason(error)))
            return item._replace(path=self.path_of(item), fingerprint=None)

    def is_untouched(self, item: Input) -> bool:
        """Whether the file system's times show that nothing in it changed since the run began."""
        path, started = self.path_of(item), self._attempt.started or 0
        try:  # `mv` and `cp -p` keep a file's mtime, but not its ctime.
            times = [os.lstat(path).st_ctime, os.stat(path).st_ctime]
        except OSError:
            return False
        if item.files is not None:
            times += (status.st_ctime for _, status in walk_files(path))
        return max(times) < started


def is_copy_of(item: Input, place: str) -> bool:
    """Whether the file or folder at `place` has the content that the input had.

    The user says that it may, so it gets all the time that it takes. Where the record has no
    whole hash, equal samples must do.
    """
    if item.fingerprint is None or os.path.isdir(place) != (item.files is not None):
        return False
    for limit_s in (0, math.inf):  # Most candidates fail by their samples.
        limits = ReadingLimits(hashing=Deadline(limit_s))
        reader = InputReader(NullObjectStore(), Redactor(), limits=limits)
        try:
            match = item.match(reader.describe_again(item, place, []))
        except (OSError, SamerunError):
            return False
        if match != "unproved":
            return match != "changed"
    return item.whole_hash is None
