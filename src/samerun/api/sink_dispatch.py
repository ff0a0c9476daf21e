"""Writes to a run's sinks. A sink that fails is switched off, and training goes on."""

import os
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..model.errors import reason
from ..probes.process import rank
from ..record.logs.metrics import flatten_numbers, to_step
from ..runs.open import read_run
from ..runs.provenance import provenance_of
from ..sinks import sink_for
from ..sinks.base import Provenance, Row, Sink

if TYPE_CHECKING:
    from ..record.run_handle import RunHandle


class SinkDispatcher:
    """Passes a run's provenance and each `log` call to its sinks, on rank 0."""

    def __init__(self, handle: "RunHandle", targets: list[object]) -> None:
        self._handle, self._pid = handle, os.getpid()
        self._sinks: list[Sink] = []
        self._counts: Counter[str] = Counter()
        self._provenance: Provenance | None = None
        if rank.rank() != 0:
            return
        for target in targets:
            try:
                self._sinks.append(sink_for(target, handle.unheard))
            except Exception as error:
                handle.complain(f"sink {type(target).__name__}", f"not used: {reason(error)}")
        self._describe()

    def log(self, values: Any, step: Any) -> None:
        if not self._is_on():
            return
        try:
            rows = self._rows(flatten_numbers(values, lambda *_: None), to_step(step))
        except Exception:
            return  # The recorder has met the same, and said so.
        self._call_each(lambda sink: sink.write(rows))

    def close(self) -> None:
        self._describe()  # By now more may be known: a Trainer's config, or code imported late.
        self._call_each(lambda sink: sink.flush())

    def _rows(self, values: dict[str, float], step: float | None) -> list[Row]:
        """Group the values by step. With none, each name is counted from 0, as in the store."""
        steps: dict[float, dict[str, float]] = {}
        for name, value in values.items():
            steps.setdefault(self._counts[name] if step is None else step, {})[name] = value
            self._counts[name] += 1
        return [Row(at, time.time(), part) for at, part in steps.items()]

    def _describe(self) -> None:
        if not self._is_on() or self._handle.folder is None:
            return
        try:
            provenance = provenance_of(read_run(self._handle.folder).run)
        except Exception as error:
            self._handle.complain("the provenance for sinks", reason(error))
            return
        if provenance != self._provenance:
            self._provenance = provenance
            self._call_each(lambda sink: sink.describe(provenance))

    def _is_on(self) -> bool:
        """A forked child has the writers and not their threads, so a call there could hang."""
        return bool(self._sinks) and os.getpid() == self._pid

    def _call_each(self, call: Callable[[Sink], None]) -> None:
        if not self._is_on():
            return
        with self._handle.unheard():
            for sink in self._sinks:
                try:
                    call(sink)
                except Exception as error:
                    self._sinks = [other for other in self._sinks if other is not sink]
                    why = reason(error).partition("\n")[0]
                    self._handle.complain(f"the {sink.name} sink", f"switched off: {why}")
