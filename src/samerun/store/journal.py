"""A recorder's folder within an attempt, and the journal in it."""

import contextlib
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator

from ..model.codec import FORMAT, decode, dumps, encode, loads
from ..model.errors import FormatError, NewerFormatError, reason
from ..model.events import EVENTS, Began, CodeFile, Event, Role, SandboxInfo
from ..model.gap import Gap
from ..model.journal import Journal, JournalEntry, merge_by_time
from ..model.setup import Input
from .files import Appender, OnError, make_folder, read_blocks, read_whole, write_atomically

JOURNAL = "journal.jsonl"
HEARTBEAT = "heartbeat"
OUTPUT = "output.log"

HEARTBEAT_INTERVAL_S = 30.0
#: A recorder on another host counts as alive until it has missed four heartbeats.
ALIVE_FOR_S = 4 * HEARTBEAT_INTERVAL_S
#: Room on the disk that the heartbeat file holds until the end, so that a run on a full disk can
#: still write how it ended and what it lost.
_RESERVE_BYTES = 16 * 1024
_TAIL_BYTES = 64 * 1024

_NAMES = {kind: name for name, kind in EVENTS.items()}


def journal_line(event: Event, at: float, **extra: int) -> bytes:
    head = {"event": _NAMES[type(event)], **extra, "time": at}
    return dumps({**head, **encode(event, defaults=False)})


class JournalWriter:
    """Appends one recorder's events. It never raises: the disk's errors go to `on_error`.

    The folder appears with the first event after `began`, so an idle helper leaves nothing.
    """

    def __init__(self, attempt: str, began: Began, on_error: OnError) -> None:
        self.attempt = attempt
        self.folder = os.path.join(attempt, f"{began.role}-{began.pid}-{os.urandom(3).hex()}")
        self.on_error = on_error
        self._file = Appender(os.path.join(self.folder, JOURNAL), on_error)
        #: It gives each event its time.
        self.clock: Callable[[], float] = time.time
        self._unsent: Began | None = began
        self._exists = False

    def open(self) -> None:
        if not self._exists:
            try:
                make_folder(self.folder)
                self._exists = True
            except OSError as error:
                self.on_error(error)
        began, self._unsent = self._unsent, None
        if began is not None:
            self._append(began, format=FORMAT)

    def add(self, event: Event) -> None:
        self.open()
        self._append(event)

    def add_lines(self, lines: Iterable[bytes]) -> None:
        """Add many events at once, each as `journal_line` gave it."""
        self.open()
        self._file.write_and_close(b"".join(lines))

    def _append(self, event: Event, **extra: int) -> None:
        # Events are few, and a program may close descriptors that it does not know.
        self._file.write_and_close(journal_line(event, self.clock(), **extra))

    def beat(self) -> None:
        """Show readers on other hosts that this recorder is alive."""
        path = os.path.join(self.folder, HEARTBEAT)
        with contextlib.suppress(OSError):
            if os.path.exists(path):
                os.utime(path)
            else:
                write_atomically(path, b"\n" * _RESERVE_BYTES)
        self._file.close()

    def stop_beating(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(self.folder, HEARTBEAT))


def recorder_folders(attempt: str, role: Role | None = None) -> list[str]:
    try:
        names = os.listdir(attempt)
    except OSError:
        return []
    prefixes = (f"{role}-",) if role else ("launcher-", "process-", "helper-")
    return [os.path.join(attempt, name) for name in sorted(names) if name.startswith(prefixes)]


def output_logs(attempt: str) -> list[str]:
    """The files that hold what an attempt printed. A launcher's has that of its processes too."""
    folders = recorder_folders(attempt, "launcher") or recorder_folders(attempt)
    paths = [os.path.join(folder, OUTPUT) for folder in folders]
    paths.sort(key=lambda path: os.path.basename(os.path.dirname(path)).startswith("helper-"))
    return list(filter(os.path.isfile, paths))


def worker_logs(attempt: str) -> list[str]:
    """The own log of each worker that has printed."""
    paths = (os.path.join(folder, OUTPUT) for folder in recorder_folders(attempt, "helper"))
    return list(filter(os.path.isfile, paths))


def tail_offset(path: str, lines: int) -> int:
    """An offset from which a file has at least its last `lines` lines. A line begins there."""
    with open(path, "rb") as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(end - _TAIL_BYTES, 0))
            block = file.read(end - start)
            lines -= block.count(b"\n")
            if lines < 0:
                return start + block.index(b"\n") + 1
            end = start
    return 0


def read_tail(path: str, lines: int) -> bytes:
    """At least a file's last `lines` lines. Nothing, if it cannot be read."""
    try:
        return b"".join(read_blocks(path, tail_offset(path, lines)))
    except OSError:
        return b""


def read_journals(
    attempt: str, kinds: Collection[type[Event]] = EVENTS.values(), role: Role | None = None
) -> list[Journal]:
    """The journals of an attempt, with the events of the given kinds only."""
    return [read_journal(folder, kinds) for folder in recorder_folders(attempt, role)]


def read_trial_journals(attempt: str) -> list[Journal]:
    """An attempt's journals, with each path in a Trial's copy replaced by the original's."""
    sandboxes = [
        e for j in read_journals(attempt, [SandboxInfo], "launcher") for e in j.all(SandboxInfo)
    ]
    root = dumps(sandboxes[0].root).strip(b'"\n') if sandboxes else None
    return [read_journal(folder, root=root) for folder in recorder_folders(attempt)]


def paths_as_opened(attempt: str) -> set[str]:
    """The files that a Trial read or ran. Those in its own folder still begin with its root."""
    journals = read_journals(attempt, [Input, CodeFile])
    events = (event for journal in journals for _, event in journal.entries)
    return {event.path for event in events if isinstance(event, Input | CodeFile)}


def read_journal(
    folder: str, kinds: Collection[type[Event]] = EVENTS.values(), root: bytes | None = None
) -> Journal:
    """What can be read of a journal. Each damaged part becomes a gap that names it."""
    path = os.path.join(folder, JOURNAL)
    try:
        content = read_whole(path)
        lines = (
            content.replace(root + b"/", b"/").replace(root, b"/") if root else content
        ).splitlines()
        problems = [] if lines else ["it is empty"]
    except OSError as error:
        lines, problems = [], [error.strerror or reason(error)]
    entries = list(_entries(path, lines, kinds, problems))
    if problems:
        entries.append(JournalEntry(0.0, _bad_lines(path, problems[0], len(problems))))
    return Journal(os.path.basename(folder), entries)


class JournalFollower:
    """Reads an attempt's journals as they grow. Damaged lines are left to `read_journal`."""

    def __init__(self, attempt: str, kinds: Collection[type[Event]]) -> None:
        self._attempt, self._kinds = attempt, kinds
        self._offsets: dict[str, int] = {}

    def new_events(self) -> list[Event]:
        """Those of the given kinds that were added since the last call, merged by time."""
        return merge_by_time(list(map(self._new_part, recorder_folders(self._attempt))))

    def _new_part(self, folder: str) -> Journal:
        path, entries = os.path.join(folder, JOURNAL), []
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            offset = file.seek(self._offsets.get(folder, 0))
            whole_lines, newline, _ = file.readall().rpartition(b"\n")
            if newline:
                self._offsets[folder] = offset + len(whole_lines) + 1
                entries = list(_entries(path, whole_lines.splitlines(), self._kinds, []))
        return Journal(os.path.basename(folder), entries)


def _entries(
    path: str, lines: list[bytes], kinds: Collection[type[Event]], problems: list[str]
) -> Iterator[JournalEntry]:
    """Each line that cannot be read adds to `problems`."""
    unwanted = tuple(
        b'{"event":"%b"' % name.encode() for name, kind in EVENTS.items() if kind not in kinds
    )
    for number, line in enumerate(lines, 1):
        if line.startswith(unwanted):
            continue
        try:
            data = loads(line)
            if kind := EVENTS.get(str(data.get("event"))):
                yield JournalEntry(decode(float, data.get("time")), decode(kind, data))
        except FormatError as error:
            problems.append(f"line {number}: {error}")
        except NewerFormatError as error:
            raise NewerFormatError(f"{path} was {error}") from None


def damage_gap(path: str, problem: str, count: int = 1) -> Gap:
    more = f" (and {count - 1} more lines)" if count > 1 else ""
    return Gap("damaged", "a damaged file", f"{path}: {problem}{more}")


def _bad_lines(path: str, problem: str, count: int) -> Gap:
    """A last line with no end is where its writer was killed, or still is. Nothing was lost."""
    gap = damage_gap(path, problem, count)
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        if count == 1 and file.read() not in (b"\n", b"\0"):
            return gap._replace(kind="ending")
    return gap


class SkippedLines:
    """Counts the lines that a reader could not parse."""

    lines = 0


@contextlib.contextmanager
def reading_rows(path: str, gaps: list[Gap]) -> Iterator[SkippedLines]:
    """A failed read and the lines counted as skipped become gaps. A missing file is no damage."""
    skipped = SkippedLines()
    try:
        yield skipped
    except FileNotFoundError:
        pass
    except OSError as error:
        gaps.append(damage_gap(path, reason(error)))
    if skipped.lines:
        gaps.append(_bad_lines(path, "a torn or unreadable line was skipped", skipped.lines))


def last_modified(folder: str) -> float:
    """When the recorder last touched its folder; 0 if that cannot be told."""
    try:
        with os.scandir(folder) as entries:
            return max((entry.stat().st_mtime for entry in entries), default=0.0)
    except OSError:
        return 0.0
