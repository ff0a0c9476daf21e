"""Changes to seeds.

Each line that took a seed from the system is a Change, and all other random state that the user
did not set is one more. A seed that the program gave usually follows from another Change.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ....model.chance import SystemSeed
from ....model.change import Change, Edits, SetupPart, Suspicion
from ....model.gap import Gap
from ....model.setup import DespiteSeeding, Setup, canonical_name
from ...used_code import UsedCode
from ..drawn_numbers import were_drawn_from_random
from ..pair import SetupPair, change
from ..system_seeds import (
    counterparts,
    entropy_at,
    other_lines_text,
    own_programs,
    seeds_given_otherwise,
    system_seeds_of,
    with_entropy,
    with_generator,
    with_seeds_at,
)
from . import ChangeKind

_Uses = dict[str, DespiteSeeding | None]

NAME = "drawn seeds"
HASH_SEED, _PROGRAMS = SetupPart("seed", "hash"), SetupPart("seed", "programs")
#: What the seeds of workers, and of libraries that are being imported, follow from.
ENTROPY = SetupPart("seed", "entropy")
#: No site begins so, since that begins with a relative path.
_GENERATOR, _PINNED = "/generator ", "/pinned "
GENERATORS = {
    "torch": "torch's generator",
    "cuda": "torch's CUDA generator",
    "numpy": "NumPy's global generator",
    "random": "Python's `random`",
}
_KINDS_OF_GENERATOR = {
    "torch": GENERATORS["torch"],
    "numpy": "a NumPy generator",
    "random": "a generator of `random`",
    "webdataset": "a shuffle",
}
_HOW = {
    None: "drawn from, and never seeded",
    "earlier": "drawn from before a seed was set",
    "from-system": "drawn from after a call such as `seed(None)`, whose seed is not on record",
}
#: Many libraries draw from `random` as they are imported, before any script can seed it. So such
#: a draw counts only if the script seems to make one too: at its top level, above a seeding.
_EARLY_DRAW = (
    r"(?m)^(?=\w).*(?<![\w.])random\.(?!seed|[gs]etstate|Random)\w+\((?s:.){0,5000}?seed\w*\("
)
_NO_EVIDENCE = "they differ in any two runs, and nothing shows that they mattered"
_ALL = "Python's hash seed, and the state of the random generators before they were seeded"


def find(pair: SetupPair) -> Iterator[Change]:
    seeds = _differing_system_seeds(pair)
    yield from (_of_a_line(pair, seed) for seed in seeds)
    yield from _of_the_rest(pair, _edits(pair, seeds))


def find_effects(pair: SetupPair) -> Iterator[Change]:
    """The seeds that lines gave. Several lines that give the same one are a single Change."""
    found: dict[tuple[str, str], Change] = {}
    for new, old in counterparts(own_programs(pair.b), own_programs(pair.a)):
        for value, seed in seeds_given_otherwise(old, new):
            detail = f"{value} → {seed.value}, {seed.location}"
            detail += ", in a loader's worker" if seed.program else ""
            one = change("seed", seed.call, value, seed.value, detail=detail)
            found.setdefault((value, seed.value), one._replace(suspicion=Suspicion.UNSEEDED))
        if found:  # The other ranks usually add their number to it.
            break
    yield from found.values()


def _differing_system_seeds(pair: SetupPair) -> list[SystemSeed]:
    if not (pair.a.has_entropy and pair.b.has_entropy):
        return []
    programs = list(counterparts(own_programs(pair.a), own_programs(pair.b)))
    return [
        seed
        for site, seed in {**system_seeds_of(pair.a), **system_seeds_of(pair.b)}.items()
        if any(b and entropy_at(site, a) != entropy_at(site, b) for a, b in programs)
    ]


def _of_a_line(pair: SetupPair, seed: SystemSeed) -> Change:
    a, b = (system_seeds_of(side).get(seed.site) for side in pair.sides)
    detail = f"{_KINDS_OF_GENERATOR.get(seed.library, seed.library)} took its seed from the system"
    if seed.package:
        detail += f", in {seed.package}"
    detail += other_lines_text(seed, pair.b if b else pair.a)
    if a is None or b is None:
        detail += f", only in {'A' if a else 'B'}"
    is_likely = not seed.is_likely_for_ids and not _has_changed(pair, seed.package)
    return change(
        "seed",
        seed.location,
        a and a.entropy,
        b and b.entropy,
        None if pair.judgement.differs else _NO_EVIDENCE,
        detail=detail,
        suspicion=Suspicion.UNSEEDED if is_likely else Suspicion.UNKNOWN,
        edits={SetupPart("seed", seed.site): pair.moved_to_a(pair.b.programs)},
    )


def _has_changed(pair: SetupPair, package: str | None) -> bool:
    """If so, that is a likelier cause than a generator of the package's, which may go unused."""
    name = canonical_name(package or "")
    a, b = ([p.version for p in s.packages if canonical_name(p.name) == name] for s in pair.sides)
    return a != b


def _of_the_rest(pair: SetupPair, edits: Edits) -> Iterator[Change]:
    """It is a suspect only on evidence: a run drew from a generator that it had not seeded."""
    a, b = ({n: s.value for n, s in side.seeds.items() if s.drawn} for side in pair.sides)
    differing = [name for name in GENERATORS if _states(pair.a, name) != _states(pair.b, name)]
    uses = {**_unseeded(pair.a, pair.code), **_unseeded(pair.b, pair.code)}
    if has_drawn_its_seed := _has_drawn_its_seed(pair):
        uses["random"] = pair.b.seeds["random"].despite_seeding
    unseeded = {
        name: how for name, how in uses.items() if name in differing or how == "from-system"
    }
    if unseeded and pair.judgement.differs:
        suspicion = Suspicion.UNSEEDED if has_drawn_its_seed else _suspicion_of(unseeded, pair)
        detail = _in_words(unseeded)
        yield change("seed", NAME, a, b, detail=detail, suspicion=suspicion, edits=edits)
    elif a and b and (a != b or differing or _have_other_entropy(pair)):
        found = change("seed", NAME, a, b, _NO_EVIDENCE, detail=_ALL, suspicion=Suspicion.UNKNOWN)
        yield found._replace(edits=edits)


def _suspicion_of(unseeded: _Uses, pair: SetupPair) -> Suspicion:
    if set(unseeded.values()) == {"earlier"}:
        return Suspicion.NUMERIC  # An import may have drawn, to no effect.
    return Suspicion.UNSEEDED if _matter(unseeded, pair.code) else Suspicion.UNKNOWN


def _has_drawn_its_seed(pair: SetupPair) -> bool:
    return any(were_drawn_from_random(pair.sides, (one.a, one.b)) for one in find_effects(pair))


def apply(setup: Setup, values: Mapping[str, Any]) -> Setup:
    programs, generators = values.get(_PROGRAMS.name, (setup.programs, setup.seeds))
    hash_seed = values.get(HASH_SEED.name, setup.seeds["hash"])
    pins = dict(setup.pinned_seeds)
    for name in values.keys() - {_PROGRAMS.name, HASH_SEED.name}:
        if name.startswith(_PINNED):
            pins[name.removeprefix(_PINNED)] = values[name]
        elif name.startswith(_GENERATOR):
            programs = with_generator(name.removeprefix(_GENERATOR), programs, values[name])
        elif name == ENTROPY.name:
            programs = with_entropy(programs, values[name])
        else:
            programs = with_seeds_at(name, programs, values[name])
    seeds = {**generators, "hash": hash_seed}
    return setup._replace(programs=programs, seeds=seeds, pinned_seeds=pins)


def generator_part(name: str) -> SetupPart:
    """The first state of one global generator. Its value is the programs to take that from."""
    return SetupPart("seed", _GENERATOR + name)


def pinned_part(pin: str) -> SetupPart:
    return SetupPart("seed", _PINNED + pin)


def _edits(pair: SetupPair, apart: Iterable[SystemSeed]) -> Edits:
    """The seeds `apart` have Changes of their own, and so has a hash seed that a user set."""
    programs = pair.moved_to_a(pair.b.programs)
    for seed in apart:
        programs = with_seeds_at(seed.site, programs, pair.a.programs)
    edits: dict[SetupPart, object] = {_PROGRAMS: (programs, pair.b.seeds)}
    if all("hash" in side.seeds and side.seeds["hash"].drawn for side in pair.sides):
        edits[HASH_SEED] = pair.b.seeds["hash"]
    return edits


def unseeded_gaps(setup: Setup, code: tuple[UsedCode, ...]) -> Iterator[Gap]:
    """Why its command would give another result now, even if nothing had changed."""
    unseeded = _unseeded(setup, code)
    if unseeded and _matter(unseeded, code):
        yield Gap("random-state", "a new run would draw other numbers", _in_words(unseeded))
    if lines := [s.location for s in system_seeds_of(setup).values() if not s.is_likely_for_ids]:
        why = f"a seed is taken from the system at {', '.join(dict.fromkeys(lines))}"
        yield Gap("random-state", "a new run would draw other numbers", why)


def _unseeded(setup: Setup, code: tuple[UsedCode, ...]) -> _Uses:
    names = (name for name in GENERATORS if _is_unseeded(setup, name))
    uses = {name: setup.seeds[name].despite_seeding for name in names}
    if setup.has_entropy:  # The line that called `seed(None)` is a Change of its own.
        uses = {name: how for name, how in uses.items() if how != "from-system"}
    how = uses.get("random")
    is_own = any(side.has(_EARLY_DRAW) for side in code) if how == "earlier" else True
    if how and not (is_own and _matter(["random"], code)):
        del uses["random"]
    return uses


def can_be_repeated(setup: Setup, code: tuple[UsedCode, ...]) -> bool:
    """False if it is known to have drawn from a seed that is not on record."""
    return "from-system" not in _unseeded(setup, code).values()


def _have_other_entropy(pair: SetupPair) -> bool:
    a, b = ([program.entropy for program in own_programs(side)] for side in pair.sides)
    return any(a) and any(b) and a != b


def _matter(unseeded: Iterable[str], code: tuple[UsedCode, ...]) -> bool:
    """Libraries draw names and ids from `random`, which seldom reach a result."""
    return list(unseeded) != ["random"] or any(side.imports("random") for side in code)


def _in_words(unseeded: _Uses) -> str:
    parts = []
    for how, words in _HOW.items():
        if names := [GENERATORS[name] for name in unseeded if unseeded[name] == how]:
            parts.append(f"{' and '.join(names)} {'was' if len(names) == 1 else 'were'} {words}")
    return "; ".join(parts)


def _states(setup: Setup, name: str) -> list[str]:
    own = own_programs(setup)
    return [found.state for program in own for found in program.generators if found.name == name]


def _is_unseeded(setup: Setup, name: str) -> bool:
    if (seed := setup.seeds.get(name)) is None:
        return False
    if seed.unseeded_use is None and name == "torch" and (torch := setup.torch):
        # It was killed before it could say. One that trained has drawn its first weights.
        has_trained = any(program.has_trained for program in setup.programs)
        return torch.seed is None and not setup.start_number and has_trained
    return bool(seed.unseeded_use)


KIND = ChangeKind("seed", find, find_effects, apply=apply, position=110)
