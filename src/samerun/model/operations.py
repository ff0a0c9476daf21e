"""The torch operations of one training step, as a Trial records them for `trace`."""

from typing import Literal

from .named_tuple import NamedTuple
from .weights import Sketch, decode_sketches

#: `setup` is all that comes before a program's first forward pass.
Phase = Literal["setup", "forward", "backward", "optimizer"]
#: A mark computes nothing. Its one input is a result of the step: the tensor that `backward` was
#: called on, or a part of the model or the optimizer as the step left it.
Mark = Literal["loss", "weights", "buffers", "optimizer-state"]
#: An `entry` brings data into torch, an `allocation` gives memory that nothing has written to, and
#: the result of a `collective` depends on other ranks.
OperationKind = Literal["compute", "view", "entry", "allocation", "collective", "compiled", Mark]

#: The `dtype` of the value that stands for a random generator.
RANDOM_STATE = "random state"


class TraceRequest(NamedTuple):
    """Trace from the end of an optimizer's previous step, or from the start, to the end of this."""

    step: int
    #: As in `Fingerprint.of`.
    optimizer: str = "optimizer 0"


class Value(NamedTuple):
    """A tensor at the moment at which an operation read or wrote it."""

    dtype: str
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    device: str = "cpu"
    #: Of its elements in logical order. Empty if they could not be looked at.
    checksum: str = ""
    #: Such as `fc.weight`, `fc.weight.grad` or `fc.weight.exp_avg`, and what kind of thing that is.
    name: str = ""
    role: Literal["", "parameter", "gradient", "optimizer state", "buffer", "batch"] = ""
    #: Of an input: the positions of the operations that made it.
    sources: tuple[int, ...] = ()
    #: Of an input: something other than a torch operation has changed it since it was last seen.
    is_overwritten: bool = False


class Site(NamedTuple):
    """Where an operation was called. In the backward pass, where its forward operation was."""

    #: The module's name within the model, which is empty for the model itself, and its class.
    module: str | None = None
    module_class: str | None = None
    #: The innermost line of the user's code, and the hash of its text, which survives a move.
    location: str | None = None
    line_hash: int = 0
    #: The innermost line of an installed package other than torch, if that is further in.
    library: str | None = None


class Operation(NamedTuple):
    name: str
    phase: Phase
    kind: OperationKind = "compute"
    site: Site = Site()
    #: Those that are no tensors, as Python would write them.
    arguments: dict[str, str] = {}
    inputs: tuple[Value, ...] = ()
    outputs: tuple[Value, ...] = ()
    #: Autograd follows it, as it does all that is computed from the weights.
    has_gradient: bool = False


class Trace(NamedTuple):
    """What one process did in one step."""

    operations: tuple[Operation, ...]
    #: By checksum, as little-endian doubles in Base64.
    sketches: dict[str, str] = {}
    #: How many operations were left out, because there were too many.
    omitted: int = 0

    def sketch_of(self, checksum: str) -> Sketch | None:
        text = self.sketches.get(checksum)
        return decode_sketches(text)[0] if text else None
