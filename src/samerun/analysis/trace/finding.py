"""What there is to say about the first differing operation, as plain data that can be stored."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from ...model.named_tuple import NamedTuple
from ...model.operations import Operation, OperationKind, Phase, Site, Trace, Value
from .first import Differs, Place, Start, find_start
from .pair import Side, TracePair

#: The traces of one Trial, by rank.
Traces = Mapping[int, Trace]

_BEFORE, _AFTER = 3, 3


class Compared(NamedTuple):
    """One operation, and how its result compares with that of its counterpart."""

    name: str
    phase: Phase
    site: Site
    is_same: bool
    #: The norm of the difference over that of the result, where both runs have one to compare.
    size: float | None = None
    is_unpaired: bool = False
    is_first: bool = False


class ModuleDifference(NamedTuple):
    """How much a module's output differs, and its gradients and its weights at most.

    Each is a size as in `Compared`, and None if the module has no such thing in both runs.
    """

    name: str
    module_class: str | None = None
    forward: float | None = None
    backward: float | None = None
    weights: float | None = None


class Finding(NamedTuple):
    differs: Differs
    #: The operation in each run. One may lack it.
    a: Operation | None
    b: Operation | None
    rank: int
    reaches: OperationKind
    #: In its run's step.
    position: int
    #: Of the first result that differs, and of the difference between repeats at the same place.
    size: float | None = None
    noise: float | None = None
    #: Of another input: which one, and the operation that brought it in.
    input: int | None = None
    origin: Operation | None = None
    #: Of an operation that one run lacks: the first that both have, and that it changes.
    effect: Operation | None = None
    around: tuple[Compared, ...] = ()
    modules: tuple[ModuleDifference, ...] = ()

    @property
    def operation(self) -> Operation:
        operation = self.b or self.a
        assert operation is not None
        return operation

    @property
    def other_input(self) -> Value | None:
        """The input that differs, where it first came in."""
        if self.origin:
            return (self.origin.inputs or self.origin.outputs)[0]
        inputs = (v for one in (self.b, self.a) if one for v in one.inputs[self.input :])
        return None if self.input is None else next(inputs, None)


def first_difference(a: Sequence[Traces], b: Sequence[Traces]) -> Finding | None:
    """Compare the first Trial of each run. Any others are repeats, which show the noise."""
    findings = []
    for rank in sorted(a[0].keys() & b[0].keys()):
        sides = (Side(own[0][rank], [t[rank] for t in own[1:] if rank in t]) for own in (a, b))
        if start := find_start(pair := TracePair(*sides)):
            findings.append(_finding(pair, start, rank))
    return min(findings, key=_earliness, default=None)


def first_unrepeated(trials: Sequence[Traces]) -> Finding | None:
    """Where Trials of one Setup first differ. A race shows in only some of the pairs."""
    pairs = itertools.combinations(trials, 2)
    return min(
        filter(None, (first_difference([a], [b]) for a, b in pairs)), key=_earliness, default=None
    )


def _earliness(finding: Finding) -> tuple[bool, int]:
    """One rank's difference reaches the others through a collective."""
    is_received = (finding.origin or finding.operation).kind == "collective"
    return is_received, finding.position


def _finding(pair: TracePair, start: Start, rank: int) -> Finding:
    side, position = start.place
    a, b = pair.operations(side, position)
    is_paired = bool(a and b)
    if start.instead:
        a = pair.sides[0].operations[start.instead.position]
    differing = _differing_results(pair, start.place if is_paired else start.effect)
    return Finding(
        start.differs,
        a,
        b,
        rank,
        start.reaches,
        position,
        size=differing and pair.size(*differing),
        noise=differing and pair.noise(*differing),
        input=start.input,
        origin=start.origin and _operation(pair, start.origin),
        effect=None if is_paired else _operation(pair, start.effect),
        around=tuple(_around(pair, start.place)),
        modules=tuple(_modules(pair)),
    )


def _operation(pair: TracePair, place: Place) -> Operation:
    return pair.sides[place.side].operations[place.position]


def _results(pair: TracePair, place: Place) -> list[tuple[Value, Value]]:
    a, b = pair.operations(*place)
    if not (a and b):
        return []
    return list(zip(a.outputs or a.inputs, b.outputs or b.inputs, strict=False))


def _differing_results(pair: TracePair, place: Place) -> tuple[Value, Value] | None:
    known = ((x, y) for x, y in _results(pair, place) if x.checksum and y.checksum)
    return next(((x, y) for x, y in known if not pair.are_same(x, y)), None)


def _around(pair: TracePair, first: Place) -> Iterator[Compared]:
    operations = pair.sides[first.side].operations
    shown = [n for n, one in enumerate(operations) if one.kind in ("compute", "compiled")]
    before = [n for n in shown if n < first.position][-_BEFORE:]
    after = [n for n in shown if n > first.position][:_AFTER]
    for n in (*before, first.position, *after):
        one, place = operations[n], Place(first.side, n)
        is_unpaired = n not in pair.partners[first.side]
        differing = _differing_results(pair, place)
        is_shared = all(pair.is_shared(first.side, value) for value in one.outputs)
        yield Compared(
            *(one.name, one.phase, one.site),
            is_same=is_shared if is_unpaired else differing is None,
            size=differing and pair.size(*differing),
            is_unpaired=is_unpaired,
            is_first=n == first.position,
        )


def _modules(pair: TracePair) -> Iterator[ModuleDifference]:
    """In the order of the forward pass, each before the modules within it."""
    sizes: dict[str, dict[str, float | None]] = {}
    classes: dict[str, str | None] = {}
    for n, one in enumerate(pair.sides[1].operations):
        name = one.site.module
        if one.kind == "weights" and one.inputs[0].name:
            name = one.inputs[0].name.rpartition(".")[0]
        elif name is None or one.kind not in ("compute", "compiled") or one.phase == "setup":
            continue
        elif not name and classes.setdefault("", one.site.module_class) != one.site.module_class:
            continue  # A loss function, or another module that is no part of the model.
        else:
            classes[name] = one.site.module_class
        known = [
            size for x, y in _results(pair, Place(1, n)) if (size := pair.size(x, y)) is not None
        ]
        part = "weights" if one.kind == "weights" else one.phase
        for holder in _holders(name):
            own = sizes.setdefault(holder, {})
            if known and part == "forward":
                own[part] = known[0]
            elif known and part != "optimizer":
                own[part] = max(own.get(part) or 0.0, *known)
    order = {name: place for place, name in enumerate(sizes)}
    for name in sorted(sizes, key=lambda name: [order[holder] for holder in _holders(name)]):
        yield ModuleDifference(name, classes.get(name), **sizes[name])


def _holders(name: str) -> list[str]:
    """The names of the model, and of each module down to this one."""
    parts = name.split(".") if name else []
    return [".".join(parts[:count]) for count in range(len(parts) + 1)]
