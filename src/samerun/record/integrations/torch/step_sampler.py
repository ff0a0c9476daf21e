"""Follows a sampled step from the end of the one before, and gives its fingerprint the facts."""

import math
from typing import Any

from ....model.rank import DataLoaderSettings
from ....model.weights import StepFacts
from ...core.event_writer import EventWriter
from .batch_hooks import BatchHooks
from .checksums import Checksums, Pending
from .fingerprints import FingerprintRecorder
from .step_facts import BatchWatch, OptimizerFacts, earlier_steps_of
from .tracked_optimizer import TrackedOptimizer

_WHAT = "what went into each sampled step"


class StepSampler:
    """The facts only explain a difference. If they fail, the weights are still fingerprinted."""

    def __init__(
        self,
        torch: Any,
        checksums: Checksums,
        fingerprints: FingerprintRecorder,
        writer: EventWriter,
        hooks: BatchHooks,
    ) -> None:
        self._torch, self._checksums, self._fingerprints = torch, checksums, fingerprints
        self._writer, self._hooks = writer, hooks
        #: Since any optimizer's latest step. It belongs to the next one that steps.
        self._batch: BatchWatch | None = None
        #: Of the one that gave the latest batch.
        self.loader: DataLoaderSettings | None = None

    def watch_batch(self, *, anew: bool) -> None:
        if anew or self._batch is None or not self._hooks.is_on:  # A job has turned them off.
            with self._writer.gap_on_error("other", _WHAT, loud=False):
                self._batch = BatchWatch(self._torch, self._checksums, self._batch)
                self._hooks.turn_on()

    def stop_watching(self) -> None:
        self._batch = None
        self._hooks.turn_off()

    def note_call(self, module: Any, arguments: Any) -> None:
        if self._batch:
            with self._writer.gap_on_error("other", _WHAT, loud=False):
                self._batch.note_call(module, arguments)
            if self._batch.has_seen_enough:
                self._hooks.ignore_calls()

    def note_batch(self, batch: Any, loader: DataLoaderSettings | None) -> None:
        self.loader = loader
        if self._batch:
            self._batch.loaded = batch

    def note_checkpoint(self, tracked: TrackedOptimizer) -> None:
        if tracked.is_between_steps and self._fingerprints.sample_at_save(tracked):
            tracked.next_check, tracked.is_watched = 0, True
            self.watch_batch(anew=False)

    def before_step(self, tracked: TrackedOptimizer, optimizer: Any, *, has_closure: bool) -> None:
        """Is told of each call of a step that is watched, and of an optimizer's first."""
        is_due = self._fingerprints.is_due(tracked, tracked.steps + 1)
        facts, tracked.facts = tracked.facts if tracked.turns else None, None
        tracked.is_watched = is_due and tracked.turns is not None
        if is_due and not self._fingerprints.is_capturing():
            with self._writer.gap_on_error("other", _WHAT, loud=False):
                facts = facts or OptimizerFacts(self._checksums, optimizer, self._writer.redactor)
                facts.note_call(optimizer)
                tracked.facts = facts
                if not has_closure:  # Now, since some optimizers overwrite them.
                    tracked.facts.note_gradients(optimizer)

    def sample(self, tracked: TrackedOptimizer, optimizer: Any) -> None:
        """Take the fingerprint of the step that has just ended, or of the time before the first."""
        more: Pending[dict[str, Any]] = dict
        if not self._fingerprints.is_capturing():
            with self._writer.gap_on_error("other", _WHAT, loud=False):
                more = self._facts(tracked, optimizer) if tracked.steps else self._start(optimizer)
        self._fingerprints.sample(tracked, more)

    def prepare_next(self, tracked: TrackedOptimizer) -> None:
        """Call it after a step that is sampled, or that comes before one."""
        is_due = self._fingerprints.is_due
        tracked.is_watched = is_due(tracked, tracked.steps + 1)
        # Two optimizers may take turns, as a GAN's do.
        is_another_watched = any(one.is_watched for one in self._fingerprints.tracked.values())
        if tracked.is_watched or (is_another_watched and is_due(tracked, tracked.steps)):
            self.watch_batch(anew=True)
        else:
            self.stop_watching()

    def _start(self, optimizer: Any) -> Pending[dict[str, Any]]:
        if (pending := earlier_steps_of(optimizer, self._checksums)) is None:
            return dict

        def fields() -> dict[str, Any] | None:
            if (count := pending()) is None:
                return None
            return {"earlier_steps": int(count)} if math.isfinite(count) else {}

        return fields

    def _facts(self, tracked: TrackedOptimizer, optimizer: Any) -> Pending[dict[str, Any]]:
        of_optimizer, tracked.facts = tracked.facts, None
        if of_optimizer is None:
            return dict
        if not of_optimizer.has_gradients:  # A closure has computed them within the step.
            of_optimizer.note_gradients(optimizer)
        of_batch = self._batch.finish() if self._batch else StepFacts

        def fields() -> dict[str, Any] | None:
            facts = (started := of_batch()) and of_optimizer.added_to(started)
            return {"facts": facts} if facts else None

        return fields
