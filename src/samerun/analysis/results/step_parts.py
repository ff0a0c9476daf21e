"""Which parts of a training step differ between two runs, and which of them differed first.

A part may differ to no effect, as a batch does that carries its own time stamp. So the parts decide
no verdict: they only explain weights that are already known to differ.
"""

import itertools
from collections.abc import Iterator
from typing import get_args

from ...model.named_tuple import NamedTuple
from ...model.result import Divergence, Hyperparameter, Result
from ...model.weights import StepFacts, StepPart
from .fingerprint_pairs import Pair, pairs_of

_ORDER: tuple[StepPart, ...] = get_args(StepPart)
#: Schedulers and scripts keep these in a parameter group, and no optimizer reads them.
_NOTES = frozenset(
    {"name", "initial_lr", "max_lr", "min_lr", "swa_lr", "base_momentum", "max_momentum"}
)
#: What goes into a forward pass, apart from the model.
_FED: tuple[StepPart, ...] = ("batch", "random-state")


class _Difference(NamedTuple):
    step: int
    part: StepPart
    #: Which generator, hyperparameter or source of the batch.
    what: str = ""
    hyperparameter: Hyperparameter | None = None


def differing_parts(a: Result, b: Result) -> list[tuple[int, StepPart]]:
    """For every step that both runs sampled, each part whose bits differ, the earliest first.

    A part that either run did not record counts as equal. Metrics are left out. Once the weights
    differ, the rest may follow from them: even the batch does, in reinforcement learning.
    """
    pairs = [pair for pair in pairs_of(a, b) if not pair.a.is_of_a_save]
    found = {(pair.a.stage, one.step, one.part) for pair, one in _differences(pairs)}
    in_order = sorted(found, key=lambda one: (one[0], one[1], _ORDER.index(one[2])))
    return [(step, part) for _, step, part in in_order]


def differing_hyperparameters(a: Result, b: Result) -> Iterator[tuple[int, Hyperparameter]]:
    """Each with its step."""
    for _, one in _differences(pairs_of(a, b)):
        if one.hyperparameter:
            yield one.step, one.hyperparameter


def with_first_part(divergence: Divergence, first: Pair, pairs: list[Pair]) -> Divergence:
    """Add what differed first. `first` is the earliest of the `pairs` whose tensors differ."""
    step, own = first.a.step, [p for p in pairs if p.optimizer == first.optimizer]
    own = [pair for pair in own if pair.a.step <= step]
    found = [one for _, one in _differences(own)]
    causes = [_Difference(step, _part_of(first))]
    if not first.is_initial:
        earlier = _causes(found, sorted({pair.a.step for pair in own}))
        # If the optimizer's weights are equal, only the forward pass can have altered the rest.
        causes += (one for one in earlier if first.a.is_of_an_optimizer or one.part in _FED)
    cause = min(causes, key=lambda one: (one.step, _ORDER.index(one.part)))
    changed = (one.hyperparameter for one in causes if one[:2] == cause[:2])
    return divergence._replace(
        first=cause.part,
        first_step=cause.step,
        hyperparameters=tuple({one.name: one for one in changed if one}.values()),
    )


def _causes(found: list[_Difference], steps: list[int]) -> Iterator[_Difference]:
    """Those that may have made the weights differ, which they do at the last of the `steps`."""

    def goes_on(step: int) -> bool:
        parts = {one.part for one in found if one.step == step}
        return not parts.isdisjoint(("gradients", "optimizer-state"))

    # At a learning rate of 0, as in a warm-up, a difference reaches the weights some steps later.
    start = min(itertools.takewhile(goes_on, reversed(steps)), default=steps[-1])
    follows_a_sample = start - 1 in steps
    for one in (one for one in found if one.step == start):
        earlier = [old for old in found if old.step < start and old[1:3] == one[1:3]]
        if one.part == "hyperparameters":  # One such as momentum acts only a step later.
            if all(old.step == start - 1 for old in earlier):
                yield (*earlier, one)[0]
        elif one.part in _FED:
            if not earlier and _Difference(start, "gradients") in found:
                yield one
        elif follows_a_sample:  # Or else it may only follow from weights that were not sampled.
            yield one


def _differences(pairs: list[Pair]) -> Iterator[tuple[Pair, _Difference]]:
    last_equal: dict[object, int] = {}
    #: The optimizers that hold the same parameters in another order.
    reordered: set[object] = set()
    for pair in pairs:
        step, key = pair.a.step, (pair.rank, pair.optimizer)
        if (facts := pair.a.facts) and pair.b.facts:
            if key in reordered:  # These checksums depend on the order.
                facts = facts._replace(optimizer_state=None, gradients=None)
            from_equal_weights = last_equal.get(key) == step - 1
            for one in _of_facts(step, facts, pair.b.facts, from_equal_weights):
                yield pair, one
        if pair.difference:
            yield pair, _Difference(step, _part_of(pair))
        elif pair.a.is_of_an_optimizer:
            last_equal[key] = step
            if pair.a.sums != pair.b.sums:
                reordered.add(key)


def _part_of(pair: Pair) -> StepPart:
    if pair.a.kind == "buffers":
        return "buffers"
    return "initial-weights" if pair.is_initial else "weights"


def _of_facts(
    step: int, a: StepFacts, b: StepFacts, from_equal_weights: bool
) -> Iterator[_Difference]:
    if a.optimizer == b.optimizer and _are_unequal(a.optimizer_state, b.optimizer_state):
        yield _Difference(step, "optimizer-state")
    for one in _hyperparameters(a, b):
        yield _Difference(step, "hyperparameters", one.name, one)
    # A later input may have come from the weights, as a recurrent network's hidden state does.
    count = None if from_equal_weights else 1
    inputs_a, inputs_b = a.inputs[:count], b.inputs[:count]
    # One run may show more than the other: a mask, a trial pass, or what is not compiled.
    if set(inputs_a) - set(b.inputs) and set(inputs_b) - set(a.inputs):
        yield _Difference(step, "batch", "inputs")
    if set(a.loaded) - set(b.loaded) and set(b.loaded) - set(a.loaded):
        yield _Difference(step, "batch", "loaded")
    for name, state in a.random_state.items():
        if _are_unequal(state, b.random_state.get(name)):
            yield _Difference(step, "random-state", name)
    if _are_unequal(a.gradients, b.gradients):
        yield _Difference(step, "gradients")


def _are_unequal(a: str | None, b: str | None) -> bool:
    return a is not None and b is not None and a != b


def _hyperparameters(a: StepFacts, b: StepFacts) -> Iterator[Hyperparameter]:
    if a.optimizer != b.optimizer:
        yield Hyperparameter("optimizer", a.optimizer, b.optimizer)
    elif len(a.groups) != len(b.groups):
        yield Hyperparameter("parameter groups", len(a.groups), len(b.groups))
    else:
        for of_a, of_b in zip(a.groups, b.groups, strict=True):
            # A key that only one has was added by a scheduler, or by another version of torch.
            names = (name for name in of_a if name in of_b and name not in _NOTES)
            yield from (Hyperparameter(n, of_a[n], of_b[n]) for n in names if of_a[n] != of_b[n])
