"""Which fingerprints of two runs correspond, and the first tensor in which two of them differ."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ...model.named_tuple import NamedTuple
from ...model.result import Result
from ...model.weights import UNNAMED, Fingerprint

#: A parameter that is in no module, and what a saved optimizer has for one of its parameters.
_BY_PLACE = re.compile(rf"{UNNAMED}|(.*\.)?state\.\d+\.")


class Pair(NamedTuple):
    """A fingerprint of run A, and the corresponding one of run B."""

    a: Fingerprint
    b: Fingerprint
    rank: int
    #: The name of the first tensor that differs.
    difference: str | None
    #: It is from before the first step of either run. A resumed run's may have any number.
    is_initial: bool = False

    @property
    def optimizer(self) -> tuple[int, str]:
        return self.a.stage, self.a.optimizer


class _Side:
    """The fingerprints of one rank of one run."""

    def __init__(self, fingerprints: Sequence[Fingerprint]) -> None:
        self.by_position = {(one.stage, one.step, one.of): one for one in fingerprints}
        self._first = {(one.stage, one.of): one for one in reversed(fingerprints)}
        self._first_tensors = functools.cache(self._read_first_tensors)

    def is_initial(self, one: Fingerprint) -> bool:
        """A model that is built within its first step, as Keras's can be, has no initial one."""
        first = self._first.get((one.stage, one.optimizer))
        if first is None or one.is_of_a_save:
            return False
        return one.step == first.step and first.step in (0, first.earlier_steps)

    def is_idle(self, one: Fingerprint, tensor: tuple[str, str]) -> bool:
        """Whether it is in a copy of the model and has not changed, so may never have been used."""
        return one.kind == "copies" and tensor in self._first_tensors(one.stage, one.of)

    def _read_first_tensors(self, stage: int, of: str) -> set[tuple[str, str]]:
        return set(self._first[stage, of].items())

    def final(self) -> dict[object, Fingerprint]:
        """The last of each model, and of each set of tensors that was saved after the last step."""
        stepped = [one for one in self.by_position.values() if one.is_of_an_optimizer]
        last_steps = {one.stage: one.step for one in stepped}
        final: dict[object, Fingerprint] = {(one.stage, one.of): one for one in stepped}
        for one in self.by_position.values():
            if one.is_of_a_fit or (one.is_of_a_save and one.step >= last_steps.get(one.stage, 0)):
                final[one.stage, one.names] = one
            elif one.late and not one.is_of_an_optimizer:
                final[one.stage, one.of] = one
        return final


def shared_ranks(a: Result, b: Result) -> list[int]:
    return [rank for rank in a.weights if a.weights[rank] and b.weights.get(rank)]


def first_difference(a: Fingerprint, b: Fingerprint) -> str | None:
    """The name of the first tensor whose bits differ. Renaming a tensor is no difference."""
    if a.sums == b.sums:
        return None
    sums_a, sums_b = _sums_to_compare(a, b), _sums_to_compare(b, a)
    changed = (name for name in sums_a if name in sums_b and sums_a[name] != sums_b[name])
    unshared = (name for name in {**sums_a, **sums_b} if sums_a.get(name) != sums_b.get(name))
    # Another release of its library may keep more, or fewer, attributes of the same model, and
    # another release of samerun may have a checksum for more kinds of tensor.
    may_lack_some = a.is_of_a_fit or a.partial != b.partial
    is_same_model = may_lack_some and not sums_a.keys().isdisjoint(sums_b)
    return next(changed, None) or (None if is_same_model else next(unshared, None))


def _sums_to_compare(one: Fingerprint, other: Fingerprint) -> dict[str, str]:
    """Less those named by their place that the other has in any, as after `list(set(...))`."""
    spare = Counter(checksum for name, checksum in other.items() if _BY_PLACE.match(name))
    sums = {}
    for name, checksum in one.items():
        if _BY_PLACE.match(name) and spare[checksum]:
            spare[checksum] -= 1
        else:
            sums[name] = checksum
    return sums


def pairs_of(a: Result, b: Result) -> list[Pair]:
    """Those that both runs took at the same point of training: by rank, in the order of run A."""
    pairs = [pair for rank in shared_ranks(a, b) for pair in _pairs_of_rank(a, b, rank)]
    # If a script saves on a timer, two saves at the same step may be of different things.
    if any(not pair.a.is_of_a_save for pair in pairs):
        pairs = [p for p in pairs if p.a.names == p.b.names or not p.a.is_of_a_save]
    return pairs


def final_pairs_of(a: Result, b: Result) -> Iterator[Pair]:
    for rank in shared_ranks(a, b) if a.has_final_weights and b.has_final_weights else ():
        sides = _Side(a.weights[rank]), _Side(b.weights[rank])
        of_a, of_b = (side.final() for side in sides)
        yield from (_pair(of_a[key], of_b[key], rank, sides) for key in of_a if key in of_b)


def _pairs_of_rank(a: Result, b: Result, rank: int) -> Iterator[Pair]:
    sides = _Side(a.weights[rank]), _Side(b.weights[rank])
    for position, one in sides[0].by_position.items():
        if other := sides[1].by_position.get(position):
            pair = _pair(one, other, rank, sides)
            # Between a step and a later moment, the script may have clipped or averaged them.
            if not pair.difference or one.late == other.late or pair.is_initial:
                yield pair


def _pair(a: Fingerprint, b: Fingerprint, rank: int, sides: tuple[_Side, _Side]) -> Pair:
    if a.is_of_an_optimizer or a.is_of_a_save or a.sums == b.sums:
        difference = first_difference(a, b)
    else:
        difference = _first_shared_difference(a, b, sides)
    return Pair(a, b, rank, difference, sides[0].is_initial(a) or sides[1].is_initial(b))


def _first_shared_difference(
    a: Fingerprint, b: Fingerprint, sides: tuple[_Side, _Side]
) -> str | None:
    """A module may be renamed, or live longer in one run. So a tensor differs only if each run has
    one of its sort, such as `running_mean`, whose bits are nowhere in the other."""
    of_a, of_b = list(_unmatched(a, b)), list(_unmatched(b, a))
    used = {_sort_of(one) for one in of_b if not sides[1].is_idle(b, one)}
    sorts = set(map(_sort_of, of_b))
    for one in of_a:
        if _sort_of(one) in (used if sides[0].is_idle(a, one) else sorts):
            return one[0]
    return None


def _sort_of(tensor: tuple[str, str]) -> str:
    return tensor[0].rpartition(".")[2]


def _unmatched(one: Fingerprint, other: Fingerprint) -> Iterator[tuple[str, str]]:
    """Of the tensors that the other lacks under their name, those that it lacks under any."""
    own, others = Counter(one.items()), Counter(other.items())
    spare = Counter(checksum for _, checksum in (others - own).elements())
    for name, checksum in (own - others).elements():
        spare[checksum] -= 1
        if spare[checksum] < 0:
            yield name, checksum
