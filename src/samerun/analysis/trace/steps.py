"""Which optimizer step to trace, and whether a Trial came to it as the record did."""

from collections.abc import Sequence

from ...model.named_tuple import NamedTuple
from ...model.operations import TraceRequest
from ...model.result import Divergence, Weights
from ...model.weights import Fingerprint
from ..results.fingerprint_pairs import first_difference
from ..results.optimizer_order import renumbered


class StepRange(NamedTuple):
    """The weights are equal before step `first`, and differ after step `last`."""

    optimizer: str
    first: int
    last: int


def of_optimizers(weights: Weights) -> dict[tuple[int, str, int], Fingerprint]:
    """Those of the first program that trains, by step, optimizer and rank."""
    return {
        (one.step, one.of, rank): one
        for rank, own in weights.items()
        for one in own
        if one.is_of_an_optimizer and not one.stage
    }


def first_differing_steps(a: Weights, b: Weights) -> StepRange | None:
    """Initial weights that differ count as a part of step 1."""
    ours, theirs = of_optimizers(a), of_optimizers(renumbered(a, b))
    shared = sorted(ours.keys() & theirs.keys())
    for step, optimizer, _ in (k for k in shared if _differ(ours[k], theirs[k])):
        equal = (n for n, other, _ in shared if other == optimizer and n < step)
        return StepRange(optimizer, max(equal, default=0) + 1, max(step, 1))
    return None


def has_step(weights: Weights, request: TraceRequest) -> bool:
    timely = (key for key, one in of_optimizers(weights).items() if not one.late)
    return any(key[:2] == (request.step, request.optimizer) for key in timely)


def steps_taken(weights: Weights, optimizer: str) -> int:
    return max((step for step, of, _ in of_optimizers(weights) if of == optimizer), default=0)


def agree_through(a: Weights, b: Weights, request: TraceRequest) -> bool:
    """Whether no fingerprint of the optimizer differs, up to the end of the step."""
    ours, theirs = of_optimizers(a), of_optimizers(renumbered(a, b))
    return not any(
        _differ(ours[key], theirs[key])
        for key in ours.keys() & theirs.keys()
        if key[0] <= request.step and key[1] == request.optimizer
    )


def step_in_one_order(runs: Sequence[Weights]) -> bool:
    """Whether their optimizers take turns in the same order, so that their operations line up."""
    return all(renumbered(runs[0], other) == other for other in runs[1:])


def _differ(a: Fingerprint, b: Fingerprint) -> bool:
    """Between a step and a late fingerprint of it, the script may have changed the weights."""
    return a.late == b.late and first_difference(a, b) is not None


def step_of_the_cause(divergence: Divergence | None, steps: StepRange | None) -> int | None:
    """The step to trace, where that is not the one after which the weights first differ.

    At a learning rate of 0 a difference waits in the optimizer's state, and one in the buffers may
    never reach the weights.
    """
    if divergence is None or divergence.first_step is None:
        return None
    if steps is None:
        return max(divergence.first_step, 1) if divergence.first == "buffers" else None
    is_computed = divergence.first in ("batch", "random-state", "gradients")
    return (
        divergence.first_step if is_computed and 0 < divergence.first_step < steps.first else None
    )
