"""Compares and mixes the seeds of two Setups' programs, line by line."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ...model.chance import GivenSeed, SystemSeed
from ...model.paths import program_of
from ...model.setup import Program, Setup


def own_programs(setup: Setup) -> list[Program]:
    return [p for p in setup.programs if p.runs_own_code or p is setup.programs[0]]


def _own_seeds(setup: Setup) -> Iterator[SystemSeed]:
    return (seed for program in own_programs(setup) for seed in program.system_seeds)


def system_seeds_of(setup: Setup) -> dict[str, SystemSeed]:
    """The first line of each site."""
    firsts: dict[str, SystemSeed] = {}
    for seed in _own_seeds(setup):
        firsts.setdefault(seed.site, seed)
    return firsts


def other_lines_text(seed: SystemSeed, setup: Setup) -> str:
    """Workers that several lines of a function start share a site, and are tested together."""
    lines = {one.location: None for one in _own_seeds(setup) if one.site == seed.site}
    lines.pop(seed.location, None)
    return f", here and at {', '.join(lines)}" if lines else ""


def counterparts(
    programs: Sequence[Program], others: Sequence[Program]
) -> Iterator[tuple[Program, Program | None]]:
    """Each program, and the one of the others that runs the same script in the same role."""
    by_role = dict(zip(_roles(others), others, strict=True))
    return zip(programs, map(by_role.get, _roles(programs)), strict=True)


def seeds_given_otherwise(old: Program | None, new: Program) -> Iterator[tuple[str, GivenSeed]]:
    """Each seed of `new` or of its workers that `old` had another value for, after that value."""
    earlier = {s.site: s.value for s in (*old.given_seeds, *old.worker_seeds)} if old else {}
    for seed in (*new.given_seeds, *new.worker_seeds):
        if (value := earlier.get(seed.site, seed.value)) != seed.value:
            yield value, seed


def entropy_at(site: str, program: Program) -> str | None:
    """What the seeds of a site follow from, or would have if the program had come to it."""
    own = (seed.entropy for seed in program.system_seeds if seed.site == site)
    return next(own, program.entropy.value if program.entropy else None)


def with_seeds_at(
    site: str, programs: Sequence[Program], donors: Sequence[Program]
) -> tuple[Program, ...]:
    """The programs, with the seeds that their counterparts among the donors have at that site."""

    def mixed(program: Program, donor: Program) -> Program:
        kept = (seed for seed in program.system_seeds if seed.site != site)
        taken = (seed for seed in donor.system_seeds if seed.site == site)
        seeds = sorted((*kept, *taken), key=lambda seed: (seed.site, seed.location))
        return program._replace(system_seeds=tuple(seeds))

    return _mixed(programs, donors, mixed)


def with_generator(
    name: str, programs: Sequence[Program], donors: Sequence[Program]
) -> tuple[Program, ...]:
    def mixed(program: Program, donor: Program) -> Program:
        kept = (one for one in program.generators if one.name != name)
        taken = (one for one in donor.generators if one.name == name)
        return program._replace(generators=(*kept, *taken))

    return _mixed(programs, donors, mixed)


def with_entropy(programs: Sequence[Program], donors: Sequence[Program]) -> tuple[Program, ...]:
    """Each site that a program has on record keeps its seeds."""
    return _mixed(programs, donors, lambda program, donor: program._replace(entropy=donor.entropy))


def _mixed(
    programs: Sequence[Program],
    donors: Sequence[Program],
    mix: Callable[[Program, Program], Program],
) -> tuple[Program, ...]:
    return tuple(mix(p, donor) if donor else p for p, donor in counterparts(programs, donors))


def _roles(programs: Sequence[Program]) -> Iterator[tuple[object, int]]:
    """Programs that are alike are numbered. The main script is the same under any name."""
    seen = Counter[object]()
    for program in programs:
        is_main = program_of(program.command) == program_of(programs[0].command)
        role = None if is_main else program_of(program.command), program.rank, program.is_worker
        seen[role] += 1
        yield role, seen[role]
