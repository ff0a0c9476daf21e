"""Finds where the difference between two traced steps begins.

The search runs backwards, from the loss or the weights along the values that only one run has. So
it never comes to a difference that has no effect, or that a later operation undoes.
"""

from collections.abc import Callable, Iterable
from typing import Literal

from ...model.named_tuple import NamedTuple
from ...model.operations import Operation, OperationKind
from .pair import TracePair

Differs = Literal["operation", "arguments", "input", "output"]

#: What a step is judged by. Each group counts only if those before it are equal.
_RESULTS: tuple[tuple[OperationKind, ...], ...] = (
    ("loss", "weights"),
    ("buffers", "optimizer-state"),
)
#: They compute nothing, so an input that differs is told of at the operation that does.
_PASS_ON = ("entry", "view", "allocation", "collective")
#: An operation can magnify the noise in its inputs by chance, but hardly this much.
_MAGNIFIED = 30
_RECENT = 8


class Place(NamedTuple):
    side: int
    position: int


class Start(NamedTuple):
    """The first operation that differs."""

    place: Place
    differs: Differs
    #: The first operation that both runs have and that it changes the result of.
    effect: Place
    reaches: OperationKind
    #: Of another operation: what the other run does instead, if anything.
    instead: Place | None = None
    #: Of another input: which one, and the operation that brought it in, if one was traced.
    input: int | None = None
    origin: Place | None = None


def find_start(pair: TracePair) -> Start | None:
    """None if no difference reaches the results, or none that stands out from the noise."""
    for kinds in _RESULTS:
        if results := [place for place in _marks(pair, kinds) if _result_differs(pair, place)]:
            reaches = _at(pair, min(results, key=lambda place: pair.order(*place))).kind
            start = _Search(pair).start_of(results, reaches)
            return None if _may_be_noise(pair, start) else start
    return None


def _marks(pair: TracePair, kinds: Iterable[OperationKind]) -> Iterable[Place]:
    for side, own in enumerate(pair.sides):
        yield from (Place(side, n) for n, one in enumerate(own.operations) if one.kind in kinds)


def _result_differs(pair: TracePair, place: Place) -> bool:
    a, b = pair.operations(*place)
    if not (value := _at(pair, place).inputs[0]).checksum:
        return False
    if a and b:
        return not pair.are_same(a.inputs[0], b.inputs[0])
    return _at(pair, place).kind in _RESULTS[0] and not pair.is_shared(place.side, value)


def _at(pair: TracePair, place: Place) -> Operation:
    return pair.sides[place.side].operations[place.position]


class _Search:
    def __init__(self, pair: TracePair) -> None:
        self._pair = pair

    def start_of(self, results: list[Place], reaches: OperationKind) -> Start:
        """Narrow the results down twice, since a harmless difference may join a real one later.

        A refactored forward pass saves other tensors for the backward pass, and a mask may be built
        otherwise long before it is used. What counts is what leads to the first real effect.
        """
        ends = self._narrowed(results, lambda one: one.kind == "loss" or _is_after_forward(one))
        ends = self._narrowed(ends, lambda one: one.has_gradient)
        leading = self._leading_to(ends)
        roots = [place for place, sources in leading.items() if not sources]
        # An allocation or a collective has no output to show, so anything else explains more.
        roots = [place for place in roots if self._is_seen_to_differ(place)] or roots
        place = self._behind(min(roots, key=self._order))
        effect = min(ends, key=self._order)
        if None in self._pair.positions(*place):
            return self._other_operation(place, roots, effect, reaches)
        differs, slot = self._how(place)
        start = Start(place, differs, effect, reaches, input=slot)
        return self._at_first_use(start, leading) if differs == "input" else start

    def _order(self, place: Place) -> tuple[float, int]:
        return self._pair.order(*place), -place.side

    def _narrowed(self, ends: list[Place], counts: Callable[[Operation], bool]) -> list[Place]:
        """The first operation on the way to `ends` that `counts` and that both runs have."""
        pair = self._pair
        shared = [p for p in self._leading_to(ends) if p.position in pair.partners[p.side]]
        first = min((p for p in shared if counts(_at(pair, p))), key=self._order, default=None)
        if first is None:
            return ends
        return [Place(side, n) for side, n in enumerate(pair.positions(*first)) if n is not None]

    def _leading_to(self, ends: Iterable[Place]) -> dict[Place, list[Place]]:
        """The ends and all that leads to them by unshared values, each with its own sources."""
        found: dict[Place, list[Place]] = {}
        pending = list(ends)
        while pending:
            if (place := pending.pop()) not in found:
                found[place] = self._sources(place)
                pending += found[place]
        return found

    def _sources(self, place: Place) -> list[Place]:
        pair, side, operation = self._pair, place.side, _at(self._pair, place)
        unshared = [value for value in operation.inputs if not pair.is_shared(side, value)]
        sources = [Place(side, n) for value in unshared for n in value.sources]
        is_from_outside = operation.kind in ("entry", "allocation") and not sources
        if is_from_outside or any(value.is_overwritten for value in unshared):
            sources += self._just_before(place)
        return [
            s for s in sources if not all(pair.is_shared(side, v) for v in _at(pair, s).outputs)
        ]

    def _just_before(self, place: Place) -> list[Place]:
        """What NumPy or a custom kernel computes from cannot be seen, but was mostly just made."""
        partners = self._pair.partners[place.side]
        recent = range(max(place.position - _RECENT, 0), place.position)
        paired = (Place(place.side, n) for n in recent if n in partners)
        return [
            p
            for p in paired
            if _at(self._pair, p).kind == "compute" and _at(self._pair, p).phase != "setup"
        ]

    def _is_seen_to_differ(self, place: Place) -> bool:
        operation = _at(self._pair, place)
        values = operation.outputs or operation.inputs
        return any(v.checksum and not self._pair.is_shared(place.side, v) for v in values)

    def _behind(self, place: Place) -> Place:
        """An input may differ though its elements occur in both runs, as zeros or a reshape do."""
        pair = self._pair
        while True:
            a, b = pair.operations(*place)
            if not (a and b) or (slot := self._other_input(a, b)) is None:
                return place
            made = [
                Place(side, one.inputs[slot].sources[-1])
                for side, one in enumerate((a, b))
                if slot < len(one.inputs) and one.inputs[slot].sources
            ]
            if unpaired := [p for p in made if p.position not in pair.partners[p.side]]:
                return unpaired[-1]
            if len(made) < 2 or pair.partners[0][made[0].position] != made[1].position:
                return place
            place = made[1]

    def _other_input(self, a: Operation, b: Operation) -> int | None:
        for slot, (x, y) in enumerate(zip(a.inputs, b.inputs, strict=False)):
            is_known = x.checksum and y.checksum
            if x.shape != y.shape or (is_known and not self._pair.are_same(x, y)):
                return slot
        return None if len(a.inputs) == len(b.inputs) else min(len(a.inputs), len(b.inputs))

    def _how(self, place: Place) -> tuple[Differs, int | None]:
        a, b = self._pair.operations(*place)
        assert a is not None
        assert b is not None
        slot = self._other_input(a, b)
        has_other_arguments = [*a.arguments.values()] != [*b.arguments.values()]
        if a.kind == "compiled" and has_other_arguments:
            return "operation", None
        if slot is not None:
            return "input", slot
        if has_other_arguments:
            return "arguments", None
        unknown = (
            n
            for n, pair in enumerate(zip(a.inputs, b.inputs, strict=True))
            if not all(v.checksum for v in pair)
        )
        if (slot := next(unknown, None)) is not None or a.kind in ("allocation", "collective"):
            return "input", slot
        return "output", None

    def _other_operation(
        self, place: Place, roots: list[Place], effect: Place, reaches: OperationKind
    ) -> Start:
        """Of two operations that stand for each other, B's is named."""
        partners = self._pair.partners
        others = [p for p in roots if p.side != place.side and p.position not in partners[p.side]]
        instead = min(others, key=self._order, default=None)
        if instead and instead.side:
            place, instead = instead, place
        return Start(place, "operation", effect, reaches, instead)

    def _at_first_use(self, start: Start, leading: dict[Place, list[Place]]) -> Start:
        pair, place = self._pair, start.place
        while _at(pair, place).kind in _PASS_ON:
            users = [p for p, sources in leading.items() if place in sources]
            user = min(users, default=None) or self._first_reader(place)
            if user is None or user.position not in pair.partners[user.side]:
                break
            slot = next(
                n for n, v in enumerate(_at(pair, user).inputs) if place.position in v.sources
            )
            origin = start.origin or start.place
            start, place = start._replace(place=user, input=slot, origin=origin), user
        return start

    def _first_reader(self, place: Place) -> Place | None:
        operations = self._pair.sides[place.side].operations
        for n in range(place.position + 1, len(operations)):
            if any(place.position in value.sources for value in operations[n].inputs):
                return Place(place.side, n)
        return None


def _is_after_forward(operation: Operation) -> bool:
    return operation.phase in ("backward", "optimizer")


def _may_be_noise(pair: TracePair, start: Start) -> bool:
    """Whether all that speaks against an operation is that it made more of its inputs' noise."""
    a, b = pair.operations(*start.place)
    if not (a and b) or start.differs != "output":
        return False
    if all(x.checksum == y.checksum for x, y in zip(a.inputs, b.inputs, strict=True)):
        return False
    outputs = zip(a.outputs, b.outputs, strict=False)
    return all((pair.size(x, y) or 0) <= _MAGNIFIED * (pair.noise(x, y) or 0) for x, y in outputs)
