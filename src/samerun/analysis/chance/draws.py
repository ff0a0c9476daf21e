"""Setups that differ only in what their command leaves to chance, and the Changes between them."""

import random
from collections.abc import Iterator
from typing import Literal

from ...model.chance import SystemSeed, pin_of
from ...model.change import Change, Edits, SetupPart, Suspicion
from ...model.listing import Listing
from ...model.named_tuple import NamedTuple
from ...model.setup import Program, Seed, Setup
from ..changes.kinds import listings
from ..changes.kinds.seeds import ENTROPY, GENERATORS, HASH_SEED, generator_part, pinned_part
from ..changes.pair import SetupPair
from ..changes.system_seeds import (
    counterparts,
    other_lines_text,
    own_programs,
    seeds_given_otherwise,
    system_seeds_of,
)
from ..used_code import UsedCode
from . import fixes

SourceKind = Literal["unseeded", "seed-value", "hash-seed", "listing-order", "operation", "unknown"]

#: The call that seeds each global generator. Seeding torch seeds its CUDA generators too.
_SEEDED_BY = {
    "torch": "torch.manual_seed",
    "cuda": "torch.manual_seed",
    "numpy": "numpy.random.seed",
    "random": "random.seed",
}


class ChanceSource(NamedTuple):
    """One thing that makes two runs of a command differ."""

    kind: SourceKind
    what: str
    fix: str
    location: str | None = None
    #: The text of that line, and whether the line is only the likeliest one.
    line: str | None = None
    is_location_a_guess: bool = False
    #: The name of a global generator.
    generator: str | None = None


class Draw(NamedTuple):
    """A source that may matter, with the Change that takes it from the other run."""

    source: ChanceSource
    change: Change


def drawn_anew(setup: Setup, number: int, chance: random.Random) -> Setup:
    """With no random state to restore. Folders are listed backwards in run 1, and then shuffled."""

    def reordered(listing: Listing) -> Listing:
        keys = listing.keys[::-1] if number == 1 else chance.sample(listing.keys, len(listing.keys))
        is_other = number and keys != listing.keys
        return (
            listing._replace(order="".join(keys), digest=f"run {number}") if is_other else listing
        )

    def with_new_entropy(program: Program) -> Program:
        """One with none would pass for a record of release 0.1, which most hooks leave alone."""
        entropy = program.entropy and program.entropy._replace(value=chance.randbytes(16).hex())
        return program._replace(generators=(), entropy=entropy, system_seeds=())

    is_hash_seed_set = "hash" in setup.seeds and not setup.seeds["hash"].drawn
    drawn = {} if is_hash_seed_set else {"hash": Seed(chance.randrange(1, 2**32), drawn=True)}
    return setup._replace(
        seeds={**setup.seeds, **drawn},
        programs=tuple(map(with_new_entropy, setup.programs)),
        listings={path: reordered(listing) for path, listing in setup.listings.items()},
    )


def differing_given_seeds(a: Setup, b: Setup) -> dict[str, tuple[str, str, str]]:
    """The location and the two numbers of each line that gave other seeds, by its `pin_of`."""
    from_the_system = {seed.location for seed in system_seeds_of(a).values()}
    found = {}
    for ours, theirs in counterparts(own_programs(a), own_programs(b)):
        others = {seed.location: seed.value for seed in theirs.given_seeds} if theirs else {}
        for seed in ours.given_seeds:
            values = seed.value, others.get(seed.location, seed.value)
            are_numbers = all(value.replace(".", "", 1).isdecimal() for value in values)
            if values[0] != values[1] and are_numbers and seed.location not in from_the_system:
                found[pin_of(ours.rank, seed.location)] = seed.location, *values
    return found


def seed_of_a_worker(a: Setup, b: Setup) -> ChanceSource | None:
    """For runs with the same draws. No Trial can give each worker its seeds back, to prove it."""
    for ours, theirs in counterparts(own_programs(b), own_programs(a)):
        for old, seed in seeds_given_otherwise(theirs, ours):
            if seed.program:
                what = f"a loader's worker has another seed in each run: {old}, then {seed.value}"
                fix = "seed it with `torch.initial_seed() % 2**32`, which follows from torch's seed"
                return ChanceSource("unknown", what, fix, seed.location, is_location_a_guess=True)
    return None


def draws_between(a: Setup, b: Setup, code: UsedCode) -> list[Draw]:
    """All of them together turn A into B. Those with evidence against them come last."""
    draws = [
        *_of_given_seeds(a, b),
        *(_of_a_system_seed(seed, a, b, code) for seed in system_seeds_of(a).values()),
        *_of_generators(a, b),
        *_of_listings(a, b, code),
        *_of_the_hash_seed(b, code),
    ]
    workers = "a worker process draws from a generator that the system seeds"
    fix = "seed `random`, NumPy and torch at the start of each worker, from the worker's number"
    draws.append(_draw(ChanceSource("unseeded", workers, fix), {ENTROPY: b.programs}, False))
    draws.sort(key=lambda draw: not draw.change.suspect)
    # A Trial that only tells the suspects from the rest pays if they are few.
    are_many = 2 * sum(draw.change.suspect for draw in draws) > len(draws)
    return [
        Draw(source, change._replace(name=str(number), suspect=change.suspect or are_many))
        for number, (source, change) in enumerate(draws)
    ]


def _draw(source: ChanceSource, edits: Edits, is_suspect: bool) -> Draw:
    change = Change("seed", "", None, None, is_suspect, suspicion=Suspicion.UNSEEDED, edits=edits)
    return Draw(source, change)


def _of_given_seeds(a: Setup, b: Setup) -> Iterator[Draw]:
    """Lines that give the same seed are one source. So are the ranks that run one line."""
    first_lines: dict[tuple[str, str], str] = {}
    groups: dict[str, dict[str, tuple[str, str]]] = {}
    for pin, (location, old, new) in differing_given_seeds(a, b).items():
        groups.setdefault(first_lines.setdefault((old, new), location), {})[pin] = old, new
    for location, pins in groups.items():
        old, new = next(iter(pins.values()))
        what = f"the seed is another in each run: {old}, then {new}"
        fix = "use a fixed number, such as `seed = 0`, or take the seed from an argument"
        edits = {pinned_part(pin): values[1] for pin, values in pins.items()}
        yield _draw(ChanceSource("seed-value", what, fix, location), edits, True)


def _of_a_system_seed(seed: SystemSeed, a: Setup, b: Setup, code: UsedCode) -> Draw:
    what = "a generator takes its seed from the system"
    what += f", in {seed.package}" if seed.package else ""
    what += other_lines_text(seed, a)
    source = ChanceSource("unseeded", what, fixes.for_a_system_seed(seed, code), seed.location)
    return _draw(source, {SetupPart("seed", seed.site): b.programs}, not seed.is_likely_for_ids)


def _of_generators(a: Setup, b: Setup) -> Iterator[Draw]:
    programs = own_programs(a)
    calls = {seed.call for program in programs for seed in program.given_seeds}
    for name, words in GENERATORS.items():
        if any(one.name == name for program in programs for one in program.generators):
            seed = a.seeds.get(name)
            is_used = seed.unseeded_use if seed else None
            is_seeded = _SEEDED_BY[name] in calls or bool(seed and seed.despite_seeding)
            how = "before it is seeded" if is_seeded else "and never seeded"
            what = f"{words} is drawn from{'' if is_seeded else ','} {how}"
            source = ChanceSource("unseeded", what, fixes.for_a_generator(name), generator=name)
            is_suspect = not is_seeded if is_used is None else is_used
            yield _draw(source, {generator_part(name): b.programs}, is_suspect)


def _of_listings(a: Setup, b: Setup, code: UsedCode) -> Iterator[Draw]:
    for change in listings.find(SetupPair(a, b, code=(code,))):
        listing: Listing = next(iter(change.edits.values()))
        own = [caller for caller in listing.callers if not fixes.ignores_order(caller, code)]
        caller = (own or listing.callers or ("",))[0]
        location, _, package = caller.partition(" (")
        what = f"the result depends on the order in which the system lists {change.name}"
        fix = fixes.for_a_listing(location, package.removesuffix(")"), code)
        source = ChanceSource(
            "listing-order", what, fix, location or None, is_location_a_guess=len(own) > 1
        )
        yield _draw(source, change.edits, bool(own) and not package)


def _of_the_hash_seed(b: Setup, code: UsedCode) -> Iterator[Draw]:
    if b.seeds["hash"].drawn:
        what = "the order of a set of strings, or `hash()` of one, follows Python's hash seed"
        location, fix = fixes.for_the_hash_seed(b, code)
        source = ChanceSource("hash-seed", what, fix, location, is_location_a_guess=bool(location))
        yield _draw(source, {HASH_SEED: b.seeds["hash"]}, location is not None)
