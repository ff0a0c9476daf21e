"""Fingerprints of models whose weights NumPy can read, and of models that are fitted in one call.

The checksums and sketches are those of torch's tensors, and are taken at the same steps.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...model.manifest import hash_bytes
from ...model.weights import (
    MAX_OPTIMIZERS,
    SUM_LENGTH,
    Fingerprint,
    encode_sketches,
    is_save_sampled,
    next_sampled,
)
from ...store.weights import WeightsWriter
from ..native.sums import native_sums
from ..session.session import Session

#: Gives arrays with their names. It is called only for a step that is sampled.
ReadArrays = Callable[[], Iterable[tuple[str, Any]]]

_NO_LIBRARY = "those of JAX and Keras need samerun's library, which cannot be loaded here"


@functools.cache
def type_name(dtype: Any) -> str:
    """NumPy works it out anew each time, in Python."""
    return str(dtype)


class ArrayFingerprints:
    """Writes those of one session."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._file = WeightsWriter(session.writer.journal)
        self._models: dict[object, SteppedModel] = {}
        self._fits = 0
        session.closers.append(self._close)

    def has_model(self, key: object) -> bool:
        return key in self._models

    def model(self, key: object) -> "SteppedModel":
        """The model of that key. Those before a new one are let go, since they may be done with."""
        if key not in self._models:
            for earlier in self._models.values():
                earlier.finish()
            self._models[key] = SteppedModel(self, next(self.session.optimizer_numbers))
        return self._models[key]

    def rename(self, old: object, new: object) -> None:
        """For a model that turns out, before its first step, to have more parameters."""
        if old in self._models and not self._models[old].steps and new not in self._models:
            self._models[new] = self._models.pop(old)

    def note_fitted(self, read: Callable[[], Mapping[str, bytes]]) -> None:
        """A script may fit thousands of models, so they are sampled as the saves of torch are."""
        number, self._fits = self._fits, self._fits + 1
        if self.session.fingerprint_every != 0 and is_save_sampled(number) and (parts := read()):
            sums = "".join(hash_bytes(part)[:SUM_LENGTH] for part in parts.values())
            self.write(Fingerprint(f"save fit {number}", 0, tuple(parts), sums))

    def write(self, fingerprint: Fingerprint | None) -> None:
        if fingerprint and fingerprint.names:
            self._file.write(fingerprint)

    def of(self, template: Fingerprint, arrays: Iterable[tuple[str, Any]]) -> Fingerprint | None:
        """Each array is copied to the host, and let go, before the next."""
        if (library := native_sums()) is None:
            self.session.writer.add_gap("weights", "fingerprints", _NO_LIBRARY)
            return None
        numpy, names, sums, sketches = sys.modules["numpy"], [], "", []
        for name, value in arrays:
            array = numpy.ascontiguousarray(value)
            checksum = library.checksum(array.ctypes.data, array.size, array.itemsize)
            if not library.can_sketch(type_name(array.dtype)):
                array = array.real.astype("float64")
            names.append(name)
            sums += f"{checksum:0{SUM_LENGTH}x}"
            sketches.append(library.sketch(array.ctypes.data, array.size, type_name(array.dtype)))
        return template._replace(names=tuple(names), sums=sums, sketches=encode_sketches(sketches))

    def _close(self) -> None:
        for model in self._models.values():
            model.finish()
        self.session.writer.note_losses("fingerprints", self._file.close())


class SteppedModel:
    """Counts the steps of one model's optimizer, and fingerprints those that are sampled."""

    def __init__(self, fingerprints: ArrayFingerprints, number: int) -> None:
        self._fingerprints, self._session, self._number = fingerprints, fingerprints.session, number
        self.steps = 0
        #: Up to this step there is nothing to do but count.
        self._quiet_until = 0
        self._is_on = self._session.fingerprint_every != 0 and number < MAX_OPTIMIZERS
        #: How to read the weights and the buffers of the latest step.
        self._latest: tuple[ReadArrays, ReadArrays] | None = None
        #: It is written at the first step. Until then, `begin` may replace it.
        self._initial: Fingerprint | None = None
        if number == MAX_OPTIMIZERS:
            why = "a process has them for its first models only"
            self._session.writer.add_gap("weights", "fingerprints", why)

    def begin(self, weights: ReadArrays) -> None:
        """Give it the weights before the first step."""
        if not self.steps:
            self._initial = self._fingerprint("optimizer", weights)

    def count_step(self, weights: ReadArrays, buffers: ReadArrays, count: int = 1) -> bool:
        """It cannot fail, so it needs no hook. False if `step` must be called instead."""
        if self.steps + count > self._quiet_until:
            return False
        self.steps, self._latest = self.steps + count, (weights, buffers)
        return True

    def step(self, weights: ReadArrays, buffers: ReadArrays, count: int = 1) -> None:
        """`count` steps have just been taken. In a Trial that has had enough, it never returns."""
        self._write_initial()
        earlier, self.steps = self.steps, self.steps + count
        self._latest = weights, buffers
        every = self._session.fingerprint_every
        if next_sampled(earlier, every) <= self.steps:
            self._take("optimizer", weights)
            self._take("buffers", buffers)
        sandbox = self._session.writer.sandbox
        last_step = sandbox.last_step if sandbox and not self._number else None
        # A script logs a step after it has taken it, so the Trial stops one step later.
        if last_step is not None and earlier >= last_step:
            self._latest = None
            self._session.stop_after(last_step)
        due = next_sampled(self.steps, every)
        self._quiet_until = due - 1 if last_step is None else min(due - 1, last_step)

    def finish(self) -> None:
        """Fingerprint the latest weights, which may be the last, and let go of them."""
        self._write_initial()
        if self._latest:
            (weights, buffers), self._latest = self._latest, None
            self._take("optimizer", weights)
            self._take("buffers", buffers, late=True)

    def _write_initial(self) -> None:
        initial, self._initial = self._initial, None
        self._fingerprints.write(initial)

    def _take(self, kind: str, read: ReadArrays, *, late: bool = False) -> None:
        self._fingerprints.write(self._fingerprint(kind, read, late=late))

    def _fingerprint(
        self, kind: str, read: ReadArrays, *, late: bool = False
    ) -> Fingerprint | None:
        if self._is_on:
            with self._session.writer.gap_on_error("weights", "fingerprints", loud=False):
                template = Fingerprint(f"{kind} {self._number}", self.steps, (), "", late=late)
                return self._fingerprints.of(template, read())
        return None
