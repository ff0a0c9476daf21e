"""Keeps a sink that waits for a server or a database out of the training loop."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from ..model.errors import SamerunError
from .base import Provenance, Row, Sink

MAX_WAITING_ROWS = 100_000
FLUSH_LIMIT_S = 60.0
_BATCH_ROWS = 1_000


class BackgroundSink:
    """A thread passes on in batches what has come. Its error is raised by the next call."""

    def __init__(self, sink: Sink, within: Callable[[], AbstractContextManager[None]]) -> None:
        self.name, self._sink, self._within = sink.name, sink, within
        #: None ends the thread. This kind of queue can be added to from a signal handler.
        self._waiting: queue.SimpleQueue[Provenance | Row | None] = queue.SimpleQueue()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="samerun-sink", daemon=True)
        self._thread.start()

    def describe(self, provenance: Provenance) -> None:
        self._check()
        self._waiting.put(provenance)

    def write(self, rows: Sequence[Row]) -> None:
        self._check()
        for row in rows:
            self._waiting.put(row)

    def flush(self) -> None:
        """The last call."""
        self._waiting.put(None)
        self._thread.join(FLUSH_LIMIT_S)
        self._check()
        if self._thread.is_alive():
            raise SamerunError(f"it did not take the last rows within {FLUSH_LIMIT_S:g} s")

    def _check(self) -> None:
        if self._error is None and self._waiting.qsize() > MAX_WAITING_ROWS:
            self._error = SamerunError(f"it fell {MAX_WAITING_ROWS:,} rows behind")
        if self._error is not None:
            raise self._error

    def _work(self) -> None:
        rows: list[Row] = []
        try:
            with self._within():
                while self._error is None:
                    if isinstance(item := self._waiting.get(), Row):
                        rows.append(item)
                    elif item is not None:
                        self._sink.describe(item)
                    if rows and (self._waiting.empty() or len(rows) == _BATCH_ROWS):
                        self._sink.write(rows)
                        rows = []
                    if item is None:
                        return self._sink.flush()
        except Exception as error:
            self._error = error
