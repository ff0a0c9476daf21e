"""Checksums and sketches of a model's weights."""

import binascii
import struct
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from .named_tuple import NamedTuple

#: What can differ between two runs at one step, in the order of a training step.
StepPart = Literal[
    "initial-weights",
    "optimizer-state",
    "hyperparameters",
    "batch",
    "random-state",
    "gradients",
    "weights",
    "buffers",
    "metrics",
]
#: A linear image of a tensor. The distance of two estimates that of the tensors.
Sketch = tuple[float, ...]

#: A process takes fingerprints for so many of its optimizers.
MAX_OPTIMIZERS = 32
#: How the name of a parameter begins that is in no module. Its place in the optimizer follows.
UNNAMED = "parameter "
#: The `what` of the gap for tensors that got no checksum. It is the same in every format.
SOME_TENSORS = "fingerprints of some tensors"
#: That of the gap for a worker that steps an optimizer.
WORKERS_MODELS = "the models that workers train"
SUM_LENGTH = 16
SKETCH_LENGTH = 16
_SKETCH_FORMAT = f"<{SKETCH_LENGTH}d"
#: Up to this step, each has a fingerprint. From there on, so many have one in each doubling.
DENSE_STEPS, _DENSE_SAVES, _PER_DOUBLING = 16, 8, 2


class StepFacts(NamedTuple):
    """What went into one optimizer step. Texts are checksums, and None is unknown."""

    #: The optimizer's class, and the hyperparameters of each of its parameter groups.
    optimizer: str = ""
    groups: tuple[dict[str, Any], ...] = ()
    #: As it was before the step.
    optimizer_state: str | None = None
    #: The tensors that the script gave to its modules, and those of a DataLoader's latest batch.
    inputs: tuple[str, ...] = ()
    loaded: tuple[str, ...] = ()
    #: Of each global generator that the step drew from, as it was before.
    random_state: dict[str, str] = {}
    gradients: str | None = None


class Sharding(NamedTuple):
    """How the parameters are cut for one rank. Both are checksums."""

    #: Of the numbers of elements in the whole parameters, and in this rank's pieces of them.
    sizes: str
    cuts: str


class Fingerprint(NamedTuple):
    """Named tensors at one moment. Step 0 is before an optimizer's first step."""

    #: `optimizer 0` for the first to step, or `save 0` for the first `torch.save` after a step.
    #: `save fit 0` is the first model that LightGBM or the like has fitted.
    #: `buffers 0`, `frozen 0` and `copies 0` are the rest of optimizer 0's model, and its averages.
    of: str
    step: int
    names: tuple[str, ...]
    #: One checksum after the other, in hexadecimal.
    sums: str
    #: Every rank of its DDP group should have the same.
    replicated: bool = False
    #: Each rank has its own part of them.
    sharded: bool = False
    #: Which of the programs that ran as its rank took it. A reader fills this in.
    stage: int = 0
    #: One sketch after the other, as little-endian doubles in Base64. Empty if it has none.
    sketches: str = ""
    #: It was taken some time after its step: as the script saved a checkpoint, or at the end.
    late: bool = False
    #: Of the step that led to these weights, in an optimizer's fingerprint.
    facts: StepFacts | None = None
    #: Before an optimizer's first step: the count of steps in its own state, if it has one.
    earlier_steps: int | None = None
    #: Of an optimizer's parameters, if they are sharded.
    sharding: Sharding | None = None
    #: Its run has tensors that got no checksum, so it may lack some. A reader fills this in.
    partial: bool = False

    @property
    def kind(self) -> str:
        return self.of.partition(" ")[0]

    @property
    def optimizer(self) -> str:
        """The label of the optimizer that it belongs to. Empty for a save."""
        return "" if self.is_of_a_save else f"optimizer {self.of.partition(' ')[2]}"

    @property
    def is_of_an_optimizer(self) -> bool:
        return self.kind == "optimizer"

    @property
    def is_of_a_fit(self) -> bool:
        return self.of.startswith("save fit")

    @property
    def is_of_a_save(self) -> bool:
        return self.of.startswith("save")

    def after(self, steps: int) -> "Fingerprint":
        """As it would be had the process taken so many steps before its own."""
        is_initial = steps and not self.step
        return self._replace(
            step=self.step + steps, earlier_steps=steps if is_initial else self.earlier_steps
        )

    def items(self) -> Iterator[tuple[str, str]]:
        for number, name in enumerate(self.names):
            yield name, self.sums[number * SUM_LENGTH : (number + 1) * SUM_LENGTH]

    def decoded_sketches(self) -> list[Sketch]:
        """In the order of `names`, or none at all."""
        return decode_sketches(self.sketches)


def decode_sketches(text: str) -> list[Sketch]:
    return list(struct.iter_unpack(_SKETCH_FORMAT, binascii.a2b_base64(text)))


def encode_sketches(sketches: Iterable[Sketch]) -> str:
    packed = b"".join(struct.pack(_SKETCH_FORMAT, *sketch) for sketch in sketches)
    return binascii.b2a_base64(packed, newline=False).decode()


def is_sampled(step: int, every: int | None) -> bool:
    """Whether a step gets a fingerprint. By default 0 to 16, 24, 32, 48, … do."""
    if every:
        return step % every == 0
    return _is_on_schedule(step, DENSE_STEPS)


def next_sampled(step: int, every: int | None) -> int:
    """The first step after this one that `is_sampled`."""
    spacing = every or (1 if step < DENSE_STEPS else _spacing_at(step))
    return step - step % spacing + spacing


def is_save_sampled(number: int) -> bool:
    """Whether a step's save of this number gets a fingerprint. Readers rely on this schedule."""
    return _is_on_schedule(number, _DENSE_SAVES)


def _is_on_schedule(number: int, dense: int) -> bool:
    return number <= dense or number % _spacing_at(number) == 0


def _spacing_at(number: int) -> int:
    return (1 << number.bit_length() - 1) // _PER_DOUBLING
