"""How a run began: from scratch, or from a checkpoint."""

from collections.abc import Mapping
from typing import Literal

from .named_tuple import NamedTuple
from .weights import StepPart

#: What a step starts from. Rounding cannot make these differ after an exact resume.
RESTORED_PARTS: tuple[StepPart, ...] = (
    "initial-weights",
    "optimizer-state",
    "hyperparameters",
    "batch",
    "random-state",
)


class TrainerResumed(NamedTuple):
    """A framework's trainer has restored its own count of steps from a checkpoint."""

    path: str
    steps: int
    #: The metrics that it computes over the steps of this process alone.
    partial_metrics: tuple[str, ...] = ()


class Checkpoint(NamedTuple):
    """An input that a run may have resumed from."""

    path: str
    #: Equal for equal content.
    identity: str | None = None
    #: The run wrote it too, or an earlier attempt did. Otherwise only its name speaks for it.
    is_own: bool = False


class LostState(NamedTuple):
    """The first part of a step that a resume changed, and the real optimizer step."""

    part: StepPart
    step: int


class Start(NamedTuple):
    """What a run's own record shows of how its last attempt began."""

    #: The likeliest first. A run that only fine-tunes has some too.
    checkpoints: tuple[Checkpoint, ...] = ()
    #: False leaves it open: only the other run of a comparison may show that it is one.
    is_resume: bool = False
    #: By optimizer, where it is known: the steps that led to the checkpoint.
    steps_before: Mapping[str, int] = {}
    #: The Result's fingerprints have their real steps, and include those of earlier attempts.
    has_real_steps: bool = False
    #: The Result has the metrics of the attempts before the checkpoint.
    has_beginning: bool = False
    partial_metrics: tuple[str, ...] = ()
    lost: LostState | None = None


class Resumed(NamedTuple):
    """That one of two compared runs began from a checkpoint, or both from the same weights."""

    side: Literal["a", "b", "both"]
    checkpoint: str | None = None
    #: Those of its first optimizer that led to the checkpoint.
    steps_before: int | None = None
    lost: LostState | None = None

    @property
    def is_one_sided(self) -> bool:
        return self.side != "both"
