"""Gives the fingerprints of a resumed run the steps that they would have had in one go.

A recorder counts each optimizer's steps from the start of its own process.
"""

from collections.abc import Mapping, Sequence

from ...model.result import Weights
from ...model.weights import Fingerprint

FIRST_OPTIMIZER = "optimizer 0"
#: By optimizer.
StepCounts = Mapping[str, int]


def initial_fingerprints(weights: Weights) -> dict[str, Fingerprint]:
    """Each optimizer's weights before its first step, on rank 0."""
    return {one.of: one for one in weights.get(0, ()) if one.is_of_an_optimizer and not one.step}


def steps_before(weights: Weights, earlier: Weights, known: StepCounts) -> dict[str, int]:
    """How many steps led to each optimizer's initial weights, where anything shows that.

    The `earlier` fingerprints have real steps, and may have the same weights. They count for most,
    since an optimizer may not have been restored. Then comes its own count, and then the `known`.
    """
    found = {}
    for label, initial in initial_fingerprints(weights).items():
        matches = _steps_with_weights(initial, earlier.get(0, ()))
        count = initial.earlier_steps or known.get(label)
        if count and (count in matches or not any(matches)):
            found[label] = count
        elif matches:  # At a learning rate of 0, a fresh start has the weights of several steps.
            found[label] = 0 if 0 in matches else max(matches)
    return found


def _steps_with_weights(initial: Fingerprint, others: Sequence[Fingerprint]) -> set[int]:
    if steps := {one.step for one in others if (one.of, one.sums) == (initial.of, initial.sums)}:
        return steps
    sums = {checksum for _, checksum in initial.items()}
    saves = (one for one in others if one.is_of_a_save and initial.of == FIRST_OPTIMIZER)
    return {one.step for one in saves if sums <= {checksum for _, checksum in one.items()}}


def can_be_shifted(weights: Weights, before: StepCounts) -> bool:
    """Whether one program did the training, and the count of each of its optimizers is known."""
    own = [one for of_rank in weights.values() for one in of_rank]
    return bool(before) and all(not one.stage and _label(one) in before for one in own)


def shifted(weights: Weights, before: StepCounts) -> dict[int, list[Fingerprint]]:
    """The initial buffers are left out: they are from after the next step's forward pass."""
    return {
        rank: [
            one.after(before[_label(one)])
            for one in own
            if one.step or one.is_of_an_optimizer or not before[_label(one)]
        ]
        for rank, own in weights.items()
    }


def joined(earlier: Weights, later: Weights, before: StepCounts) -> dict[int, list[Fingerprint]]:
    """The `earlier` fingerprints up to the checkpoint, and the `later` ones, which are shifted."""

    def is_kept(one: Fingerprint) -> bool:
        end = before.get(_label(one), 0)
        return one.step < end or (one.is_of_a_save and one.step == end > 0)

    return {rank: [*filter(is_kept, earlier.get(rank, ())), *own] for rank, own in later.items()}


def _label(fingerprint: Fingerprint) -> str:
    """The optimizer by whose steps it counts."""
    return fingerprint.optimizer or FIRST_OPTIMIZER
