"""Takes fingerprints of a process's weights, as its optimizers step and as it saves tensors."""

import collections
import sys
import time
from collections.abc import Sequence
from typing import Any

from ....model.weights import Fingerprint, is_sampled
from ....probes.command import time_limit_s
from ....store.weights import WeightsWriter
from ...core.event_writer import EventWriter
from ...session.attempt import note_losses
from .checksums import Checksums, PendingChecksums
from .parameter_names import tensors_in

_MAX_OPTIMIZERS = 32
_POLL_S, _AFTER_A_FAILURE_S = 0.002, 1.0


class TrackedOptimizer:
    """One optimizer. It holds the parameters for no longer than the optimizer does."""

    def __init__(self, number: int) -> None:
        self.of = f"optimizer {number}"
        self.has_fingerprints = number < _MAX_OPTIMIZERS
        self.parameters: list[Any] = []
        self.names: tuple[str, ...] = ()
        self.is_replicated = False
        self.steps = 0
        #: How many calls of `step` have begun and not ended, as when one calls `super().step()`.
        self.depth = 1
        #: Until this step, counting is all that there is to do.
        self.next_check = 0
        self.sampled_step = -1
        self.versions = 0
        #: How many optimizers there were at its latest step.
        self.optimizer_count = 0

    def current_versions(self) -> int:
        """It grows when the weights are changed in place. It is read at every step, so from two."""
        try:
            return int(self.parameters[0]._version + self.parameters[-1]._version)
        except (IndexError, RuntimeError):  # An inference tensor has no version.
            return 0


class FingerprintRecorder:
    def __init__(self, torch: Any, writer: EventWriter, every: int | None) -> None:
        self._torch, self._writer, self._every = torch, writer, every
        self._checksums = Checksums(torch)
        self._file = WeightsWriter(writer.journal)
        self._pending: collections.deque[tuple[Fingerprint, PendingChecksums]] = collections.deque()
        self._saves = (0, 0)

    def is_due(self, track: TrackedOptimizer, step: int) -> bool:
        return self._every != 0 and track.has_fingerprints and is_sampled(step, self._every)

    def sample(self, track: TrackedOptimizer) -> None:
        if not self._is_capturing():  # Or the step is left to `finish`, once the graph has run.
            track.sampled_step = track.steps
        template = Fingerprint(track.of, track.steps, track.names, "", track.is_replicated)
        self._take(template, track.parameters)

    def finish(self, track: TrackedOptimizer, *, is_timely: bool = True) -> None:
        """The last step's, as the program has left the weights: clipped, say, or at their best.

        Unless it `is_timely`, chance has chosen the moment, so only untouched weights will do.
        """
        is_untouched = track.versions == track.current_versions()
        is_missing = (
            self._every != 0 and track.has_fingerprints and track.sampled_step != track.steps
        )
        if is_missing and (is_untouched or is_timely):
            track.is_replicated &= is_untouched  # One rank alone may have loaded a checkpoint.
            self.sample(track)

    def before_save(self, saved: Any, step: int) -> None:
        """A program may save a file per example, so saves are sampled as steps are."""
        if self._every != 0 and (tensors := tensors_in(saved, self._torch)):
            number = self._saves[1] if self._saves[0] == step else 0
            self._saves = step, number + 1
            if is_sampled(number, None):
                self._take(
                    Fingerprint(f"save {number}", step, tuple(tensors), ""), [*tensors.values()]
                )

    def _is_capturing(self) -> bool:
        """While a CUDA graph is captured, even a query of an event makes the capture fail."""
        cuda = self._torch.cuda
        return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())

    def _take(self, template: Fingerprint, tensors: Sequence[Any]) -> None:
        if self._is_capturing():
            self._writer.add_gap("weights", "fingerprints", "steps within a CUDA graph have none")
            return
        shards = [getattr(tensor, "_local_tensor", tensor) for tensor in tensors]
        pairs = zip(template.names, shards, strict=True)
        usable = {name: shard for name, shard in pairs if self._checksums.can_sum(shard)}
        if len(usable) < len(shards):
            why = "only dense tensors that are in the memory of a CPU or a CUDA device have one"
            self._writer.add_gap("weights", "fingerprints of some tensors", why)
        if usable:
            sharded = any(shard is not whole for shard, whole in zip(shards, tensors, strict=True))
            template = template._replace(names=tuple(usable), sharded=sharded)
            self._pending.append((template, self._checksums.of([*usable.values()])))
            self.collect()

    def collect(self) -> None:
        """Write those that are ready."""
        while self._pending and not self._is_capturing():
            if (sums := self._pending[0][1]()) is None:
                return
            self._file.write(self._pending.popleft()[0]._replace(sums=sums))

    def close(self) -> None:
        """A GPU that waits in a collective for a rank that is gone would never answer."""
        has_failed = hasattr(sys, "last_value")  # Then its launcher should learn of that at once.
        limit_s = min(time_limit_s(), _AFTER_A_FAILURE_S) if has_failed else time_limit_s()
        deadline = time.monotonic() + limit_s
        self.collect()
        while self._pending and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            self.collect()
        if self._pending:
            why = f"the GPU did not finish them within {limit_s:g} s"
            self._pending.clear()
            self._writer.add_gap("weights", "the last fingerprints", why)
        note_losses(self._writer, "fingerprints", self._file.close())
