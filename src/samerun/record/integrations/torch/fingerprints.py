"""Takes fingerprints of a process's weights, as its optimizers step and as it saves tensors."""

import collections
import math
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from ....model.named_tuple import NamedTuple
from ....model.weights import (
    SOME_TENSORS,
    Fingerprint,
    Sketch,
    encode_sketches,
    is_sampled,
    is_save_sampled,
)
from ....probes.command import time_limit_s
from ....store.weights import WeightsWriter
from ...core.event_writer import EventWriter
from .checksums import Checksums, Pending
from .parameter_names import tensors_in
from .shapes import size_of
from .tracked_optimizer import TrackedOptimizer
from .whole_model import Root

_KINDS = ("buffers", "frozen", "copies")
#: Each of those is taken only at the start and the end if it has more elements than this, and than
#: twice what is trained, as the frozen weights beneath a LoRA adapter do.
_SMALL = 1_000_000
#: So many checkpoints are sampled with the steps after them, and then one more every so many steps.
_FREE_SAVES, _STEPS_PER_SAVE, _STEPS_AFTER_SAVE = 16, 200, 2
_POLL_S, _AFTER_A_FAILURE_S = 0.002, 1.0


class _Part(NamedTuple):
    """Some tensors of a fingerprint, whose sums are on their way."""

    names: tuple[str, ...]
    sums: Pending[tuple[str, list[Sketch]]]
    is_sharded: bool


class FingerprintRecorder:
    """Starts each fingerprint when it is due, and writes it once its device has finished."""

    def __init__(
        self, torch: Any, checksums: Checksums, writer: EventWriter, every: int | None
    ) -> None:
        self._torch, self._checksums, self._writer, self._every = torch, checksums, writer, every
        self._file = WeightsWriter(writer.journal)
        self._pending: collections.deque[Pending[Fingerprint]] = collections.deque()
        self._saves = (0, 0)
        #: Each optimizer that has stepped and is still alive, by its id.
        self.tracked: dict[int, TrackedOptimizer] = {}
        #: Of the modules that were freed since each optimizer's latest step.
        self._freed: dict[str, tuple[int, list[tuple[str, _Part]]]] = {}

    @property
    def is_on(self) -> bool:
        return self._every != 0

    def is_due(self, tracked: TrackedOptimizer, step: int) -> bool:
        is_on_schedule = is_sampled(step, self._every) or step <= tracked.due_through
        return self.is_on and tracked.has_fingerprints and is_on_schedule

    def sample(self, tracked: TrackedOptimizer, more: Pending[dict[str, Any]] = dict) -> None:
        """Fingerprint the whole model after a step. `more` gives the other fields."""
        self._take_weights(tracked, more)
        # By the first step, the first batch has already left its mark on the buffers.
        kinds = _KINDS if tracked.steps else _KINDS[1:]
        limit = max(_SMALL, 2 * tracked.size) if tracked.steps else math.inf
        parts = self._parts_of(self._roots(tracked), kinds, limit)
        self._take_rest(tracked, parts, late=False)

    def sample_at_save(self, tracked: TrackedOptimizer) -> bool:
        """A run that resumes from a checkpoint is compared with its step and the next ones.

        False if the script saves too often for that.
        """
        is_affordable = tracked.sampled_saves < _FREE_SAVES + tracked.steps // _STEPS_PER_SAVE
        if not (self.is_on and tracked.has_fingerprints and is_affordable):
            return False
        if tracked.due_through < tracked.steps + _STEPS_AFTER_SAVE:
            tracked.due_through = tracked.steps + _STEPS_AFTER_SAVE
            tracked.sampled_saves += not is_sampled(tracked.due_through, self._every)
            if tracked.sampled_step != tracked.steps:
                template = _template_of(tracked)._replace(late=True)
                self._take(template, self._part(tracked.named_values()))
        return True

    def finish(self, tracked: TrackedOptimizer, *, is_timely: bool = True) -> None:
        """Fingerprint the final weights as the program left them, clipped or reloaded perhaps.

        Unless it `is_timely`, the garbage collector or a Trial's stop chose the moment, so the
        weights count only if they have not changed since the last step.
        """
        if not (self.is_on and tracked.has_fingerprints):
            return
        if tracked.turns and tracked.turns.is_open:
            tracked.steps, tracked.turns = tracked.steps + 1, None
        is_untouched = tracked.versions == tracked.current_versions()
        if tracked.sampled_step != tracked.steps and (is_untouched or is_timely):
            tracked.is_replicated &= is_untouched  # One rank alone may have loaded a checkpoint.
            self._take_weights(tracked)
        step, freed = self._freed.pop(tracked.label, (0, []))
        if is_timely:
            parts = self._parts_of(self._roots(tracked), _KINDS, math.inf)
            parts += freed if step == tracked.steps else []
            self._take_rest(tracked, parts, late=not tracked.is_stopped)

    def note_freed(self, tracked: TrackedOptimizer, root: Root) -> None:
        """If the optimizer takes no further step, these are the module's final tensors."""
        step, freed = self._freed.get(tracked.label, (0, []))
        parts = self._parts_of([root], _KINDS, math.inf)
        self._freed[tracked.label] = tracked.steps, parts + (freed if step == tracked.steps else [])

    def before_save(self, saved: Any, step: int) -> bool:
        """Whether it has weights. A program may save a file per example, so saves are sampled."""
        found = tensors_in(saved, self._torch).items() if self.is_on else ()
        # That leaves out counters and the states of generators.
        if tensors := [(k, one) for k, one in found if one.is_floating_point() or one.is_complex()]:
            number = self._saves[1] if self._saves[0] == step else 0
            self._saves = step, number + 1
            if is_save_sampled(number):
                template = Fingerprint(f"save {number}", step, (), "")
                self._take(template, self._part(tensors, with_sketches=False))
        return bool(tensors)

    def is_capturing(self) -> bool:
        """While a CUDA graph is captured, even a query of an event makes the capture fail."""
        cuda = self._torch.cuda
        return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())

    def _trained(self) -> set[int]:
        return {one for tracked in self.tracked.values() for one in tracked.trained}

    def _roots(self, tracked: TrackedOptimizer) -> list[Root]:
        return tracked.model.roots(tracked.trained, self._trained())

    def _take_weights(
        self, tracked: TrackedOptimizer, more: Pending[dict[str, Any]] = dict
    ) -> None:
        if not self.is_capturing():  # Or the step is left to `finish`, once the graph has run.
            tracked.sampled_step = tracked.steps
        template = _template_of(tracked)._replace(replicated=tracked.is_replicated)
        self._take(template, self._part(tracked.named_values()), more)

    def _take_rest(
        self, tracked: TrackedOptimizer, parts: list[tuple[str, _Part]], *, late: bool
    ) -> None:
        for kind in _KINDS:
            template = Fingerprint(f"{kind} {tracked.number}", tracked.steps, (), "", late=late)
            self._take(template, [part for of, part in parts if of == kind])

    def _parts_of(
        self, roots: Sequence[Root], kinds: Sequence[str], limit: float
    ) -> list[tuple[str, _Part]]:
        """A kind that has more than `limit` elements is left out."""
        trained, by_kind = self._trained(), {kind: list[tuple[str, Any]]() for kind in _KINDS}
        for kind, name, tensor in (found for root in roots for found in root.tensors(trained)):
            by_kind[kind].append((name, tensor))
        return [
            (kind, part)
            for kind in kinds
            if 0 < sum(size_of(tensor) for _, tensor in by_kind[kind]) <= limit
            for part in self._part(by_kind[kind])
        ]

    def _part(
        self, tensors: Iterable[tuple[str, Any]], *, with_sketches: bool = True
    ) -> list[_Part]:
        """It is empty if none of them can be summed now."""
        if self.is_capturing():
            self._writer.add_gap("weights", "fingerprints", "steps within a CUDA graph have none")
            return []
        names, shards, is_sharded = [], [], False
        for name, tensor in tensors:
            shard = self._checksums.shard_of(tensor)
            if self._checksums.can_sum(plain := self._checksums.without_subclass(shard)):
                names.append(name)
                shards.append(plain)
                is_sharded |= shard is not tensor
            else:
                why = "only dense tensors that are in the memory of a CPU or a CUDA device have one"
                self._writer.add_gap("weights", SOME_TENSORS, why)
        sums = self._checksums.start(shards, with_sketches=with_sketches)
        return [_Part(tuple(names), sums, is_sharded)] if names else []

    def _take(
        self, template: Fingerprint, parts: list[_Part], more: Pending[dict[str, Any]] = dict
    ) -> None:
        def fingerprint() -> Fingerprint | None:
            ready = [found for part in parts if (found := part.sums()) is not None]
            if len(ready) < len(parts) or (fields := more()) is None:
                return None
            return template._replace(
                names=tuple(name for part in parts for name in part.names),
                sums="".join(sums for sums, _ in ready),
                sketches=encode_sketches(one for _, sketches in ready for one in sketches),
                sharded=template.sharded or any(part.is_sharded for part in parts),
                **fields,
            )

        if parts:
            self._pending.append(fingerprint)
            self.collect()

    def collect(self) -> None:
        """Write those that are ready."""
        while self._pending and not self.is_capturing():
            pending = self._pending.popleft()  # One that raises is not tried again.
            if (fingerprint := pending()) is None:
                self._pending.appendleft(pending)
                return
            self._file.write(fingerprint)

    def close(self) -> None:
        """Write the pending fingerprints, within a time limit: a GPU may hang in a collective."""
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
        self._writer.note_losses("fingerprints", self._file.close())


def _template_of(tracked: TrackedOptimizer) -> Fingerprint:
    sharding = tracked.sharding
    return Fingerprint(
        tracked.label, tracked.steps, (), "", sharded=bool(sharding), sharding=sharding
    )
