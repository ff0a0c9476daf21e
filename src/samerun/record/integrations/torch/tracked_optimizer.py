"""What the recorder knows of one optimizer."""

import _thread
from typing import Any

from ....model.weights import MAX_OPTIMIZERS, Sharding
from .shapes import size_of
from .shards import Weight
from .step_facts import OptimizerFacts
from .turns import Turns, parameters_of
from .whole_model import WholeModel


class TrackedOptimizer:
    """An optimizer's step count and parameters, which are let go when the optimizer is freed."""

    def __init__(self, number: int, model: WholeModel) -> None:
        self.number, self.model = number, model
        self.label = f"optimizer {number}"
        self.has_fingerprints = number < MAX_OPTIMIZERS
        self.parameters: list[Any] = []
        self.weights: list[Weight] = []
        #: The ids of the model's parameters. The optimizer's own may be copies of them.
        self.trained: set[int] = set()
        self.sharding: Sharding | None = None
        #: None if each call of `step` is a whole step.
        self.turns: Turns | None = None
        self.is_replicated = False
        self.steps = 0
        #: How many calls of `step` have begun and not ended, as when one calls `super().step()`.
        self.depth = 1
        #: Until this step, counting is all that there is to do.
        self.next_check = 0
        self.sampled_step = -1
        #: Up to this step each is sampled, since a checkpoint was saved just before.
        self.due_through = self.sampled_saves = 0
        #: Whether its next step is sampled, and the facts of that step once it has begun.
        self.is_watched = False
        self.facts: OptimizerFacts | None = None
        #: A Trial has stopped it, in the midst of the script's loop.
        self.is_stopped = False
        self.thread = _thread.get_ident()
        self.versions = 0
        #: How many optimizers there were at its latest step.
        self.optimizer_count = 0

    @property
    def size(self) -> int:
        return sum(one.whole_size or size_of(one.holder) for one in self.weights)

    @property
    def is_between_steps(self) -> bool:
        """Another thread cannot tell, as it saves a checkpoint in the background."""
        is_stepping = self.depth > 0 or (self.turns is not None and self.turns.is_open)
        return not is_stepping and self.thread == _thread.get_ident()

    def has_parameters_of(self, optimizer: Any) -> bool:
        if self.turns:
            return self.turns.knows(optimizer)
        return list(map(id, parameters_of(optimizer))) == list(map(id, self.parameters))

    def named_values(self) -> list[tuple[str, Any]]:
        return [(one.name, one.values()) for one in self.weights]

    def release(self) -> None:
        self.parameters, self.weights = [], []
        self.model.release()

    def current_versions(self) -> int:
        """A number that grows when the weights change in place. Two tensors suffice, for speed."""
        try:
            return int(self.parameters[0]._version + self.parameters[-1]._version)
        except (IndexError, RuntimeError):  # An inference tensor has no version.
            return 0
