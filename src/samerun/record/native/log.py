"""Reads the logs that the preloaded library writes: one for each host, in one folder."""

import enum
import os
import struct
import time

from ...model.errors import FormatError
from ...model.named_tuple import NamedTuple
from ...probes.system_files import names_in

#: `struct entry` in log.c, up to its path.
_HEADER = struct.Struct("=qqqIc19s")
#: HDF5 opens a file for update just before it truncates it. So an update waits for what follows.
_UPDATE_DELAY_S = 0.1


class Access(enum.Enum):
    """`enum access` in preload.h."""

    READ = b"r"
    UPDATE = b"u"
    WRITE = b"w"
    TRUNCATE = b"t"
    RENAME = b"n"
    MAKE_FOLDER = b"d"
    MAKE_TEMPORARY_FOLDER = b"p"
    LIST = b"l"
    EXECUTE = b"x"
    MANY_READS = b"R"
    MANY_WRITES = b"W"


_ACCESSES = {access.value: access for access in Access}


class LogEntry(NamedTuple):
    time: float
    access: Access
    path: str
    #: The name of the program that did it.
    program: str
    #: As the file was when it had been opened.
    size: int
    modified_ns: int

    def is_unchanged(self) -> bool:
        try:
            status = os.stat(self.path)
        except OSError:
            return False
        return (status.st_size, status.st_mtime_ns) == (self.size, self.modified_ns)


class FileLog:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._offsets: dict[str, int] = {}
        self._waiting: list[LogEntry] = []

    def new_entries(self, *, is_final: bool) -> list[LogEntry]:
        """Those that have not been returned yet, in order of time."""
        entries = [*self._waiting, *(e for host in names_in(self.folder) for e in self._read(host))]
        entries.sort(key=lambda entry: entry.time)
        truncated = {entry.path: entry.time for entry in entries if entry.access is Access.TRUNCATE}
        entries = [
            entry
            for entry in entries
            if entry.access is not Access.UPDATE
            or not 0 <= truncated.get(entry.path, 0) - entry.time < _UPDATE_DELAY_S
        ]
        young = (
            index
            for index, entry in enumerate(entries)
            if entry.access is Access.UPDATE and time.time() - entry.time < _UPDATE_DELAY_S
        )
        ready = len(entries) if is_final else next(young, len(entries))
        self._waiting = entries[ready:]
        return entries[:ready]

    def _read(self, host: str) -> list[LogEntry]:
        with open(os.path.join(self.folder, host), "rb") as file:
            start = file.seek(self._offsets.get(host, 0))
            data = file.read()
        entries, offset = [], 0
        while offset + _HEADER.size <= len(data):
            time_ns, size, modified_ns, length, access, program = _HEADER.unpack_from(data, offset)
            if (end := offset + _HEADER.size + length) > len(data):
                break
            if access not in _ACCESSES or b"\0" in data[end - length : end]:
                raise FormatError(f"the log of {host} is damaged at byte {start + offset:,}")
            entry = LogEntry(
                time=time_ns / 1e9,
                access=_ACCESSES[access],
                path=os.path.normpath(os.fsdecode(data[end - length : end])).replace("//", "/"),
                program=os.fsdecode(program.rstrip(b"\0")),
                size=size,
                modified_ns=modified_ns,
            )
            entries.append(entry)
            offset = end
        self._offsets[host] = start + offset
        return entries
