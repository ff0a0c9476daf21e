"""What a run prints, saved line by line, without redraws and without secrets."""

import os
import time

from ...store.files import Appender
from ...store.journal import OUTPUT
from ...text.ansi import drop_redraws
from ..core.event_writer import EventWriter

#: A longer line is saved in pieces.
MAX_LINE_BYTES = 256 * 1024
#: Lines are measured after each so many bytes. The copies of so much stay in the processor's cache.
_PIECE_BYTES = 48 * 1024
#: How often the state of a line that is being redrawn is saved, for those who follow the log.
_PREVIEW_INTERVAL_S = 5.0


class OutputLog:
    """The output file. Several streams share it, each with its own unfinished line."""

    def __init__(self, writer: EventWriter) -> None:
        self._writer = writer
        self._file = Appender(os.path.join(writer.journal.folder, OUTPUT), writer.journal.on_error)
        self._unfinished: dict[int, bytes] = {}
        self._previewed = time.monotonic()

    def feed(self, stream: int, chunk: bytes | memoryview) -> None:
        for start in range(0, len(chunk), _PIECE_BYTES):
            self._feed_piece(stream, chunk[start : start + _PIECE_BYTES])

    def _feed_piece(self, stream: int, chunk: bytes | memoryview) -> None:
        text = self._unfinished.pop(stream, b"") + chunk
        end = text.rfind(b"\n") + 1
        lines, rest = text[:end], text[end:]
        # Of a redrawn line, keep the last state and the return that may yet replace it.
        drawn, _, drawing = rest.rstrip(b"\r").rpartition(b"\r")
        rest = drawing + b"\r" if rest.endswith(b"\r") else drawing
        if lines:
            self._save(drop_redraws(lines))
        if len(rest) > MAX_LINE_BYTES:
            # Break between words if at all possible, so as not to cut a secret in two.
            cut = rest.rfind(b" ", len(rest) // 2) + 1 or len(rest)
            self._save(drop_redraws(rest[:cut]) + b"\n")
            rest = rest[cut:]
        elif drawn and time.monotonic() > self._previewed + _PREVIEW_INTERVAL_S:
            self._previewed = time.monotonic()
            self._save(drop_redraws(drawn) + b"\r")
        if rest:
            self._unfinished[stream] = self._unfinished.get(stream, b"") + rest

    def _save(self, lines: bytes) -> None:
        self._writer.journal.open()
        text = self._writer.redactor.text(lines.decode("utf-8", "surrogateescape"))
        self._file.write(text.encode("utf-8", "surrogateescape"))

    def flush(self) -> None:
        self._file.flush()

    def close(self, *, is_complete: bool) -> int:
        """Finish the file, and return the number of writes that the disk would not take.

        Unless the program came to its end, chance decided where its last lines break off. They end
        in a carriage return, as previews do, so that no metric is read from them.
        """
        if self._unfinished and not is_complete:
            self._save(b" ".join(map(drop_redraws, self._unfinished.values())) + b"\r")
            self._unfinished.clear()
        for stream in list(self._unfinished):
            self.feed(stream, b"\n")
        self._file.close()
        return self._file.unwritten
