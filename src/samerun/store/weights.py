"""A process's fingerprints: one line each, which repeats the names only when they change."""

import contextlib
import os

from ..model.codec import decode, dumps, encode, loads
from ..model.errors import FormatError, reason
from ..model.setup import Gap
from ..model.weights import SUM_LENGTH, Fingerprint
from .files import Appender, read_blocks
from .journal import JournalWriter, damage

WEIGHTS = "weights.jsonl"


class WeightsWriter:
    def __init__(self, journal: JournalWriter) -> None:
        self._journal = journal
        self._file = Appender(os.path.join(journal.folder, WEIGHTS), journal.on_error)
        self._names: dict[str, tuple[str, ...]] = {}

    def write(self, fingerprint: Fingerprint) -> None:
        row = encode(fingerprint._replace(names=()), defaults=False)
        if self._names.get(fingerprint.of) == fingerprint.names:
            del row["names"]
        else:
            row["names"] = self._names[fingerprint.of] = fingerprint.names
        self._journal.open()
        self._file.write(dumps(row))

    def close(self) -> int:
        """Finish the file, and return the number of rows that the disk would not take."""
        self._file.close()
        return self._file.unwritten


def read_fingerprints(folder: str, gaps: list[Gap]) -> list[Fingerprint]:
    path, found, damaged = os.path.join(folder, WEIGHTS), [], 0
    names: dict[str, tuple[str, ...]] = {}
    try:
        for line in (line for block in read_blocks(path) for line in block.splitlines()):
            damaged += 1
            with contextlib.suppress(FormatError):
                row = decode(Fingerprint, {"names": [], **loads(line)})
                names[row.of] = row.names or names.get(row.of, ())
                if len(row.sums) == SUM_LENGTH * len(names[row.of]):
                    found.append(row._replace(names=names[row.of]))
                    damaged -= 1
    except FileNotFoundError:
        pass
    except OSError as error:
        gaps.append(damage(path, reason(error)))
    if damaged:
        gaps.append(damage(path, "a torn or unreadable line was skipped", damaged))
    return found
