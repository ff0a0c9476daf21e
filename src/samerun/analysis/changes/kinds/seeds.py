"""All the random state that the user did not set, as one Change."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ....model.change import Change, Edits, SetupPart, Suspicion
from ....model.gap import Gap
from ....model.setup import DespiteSeeding, Setup
from ...used_code import UsedCode
from ..pair import SetupPair, change
from . import ChangeKind

_Uses = dict[str, DespiteSeeding | None]

NAME = "drawn seeds"
HASH_SEED, _PROGRAMS = SetupPart("seed", "hash"), SetupPart("seed", "programs")
_GENERATORS = {
    "torch": "torch's generator",
    "cuda": "torch's CUDA generator",
    "numpy": "NumPy's global generator",
    "random": "Python's `random`",
}
_HOW = {
    None: "drawn from, and never seeded",
    "earlier": "drawn from before a seed was set",
    "from-system": "drawn from after a call such as `seed(None)`, which no replay can repeat",
}
#: Many libraries draw from `random` as they are imported, before any script can seed it. So such
#: a draw counts only if the script seems to make one too: at its top level, above a seeding.
_EARLY_DRAW = (
    r"(?m)^(?=\w).*(?<![\w.])random\.(?!seed|[gs]etstate|Random)\w+\((?s:.){0,5000}?seed\w*\("
)
_ALL = "Python's hash seed, and the state of the random generators before they were seeded"


def find(pair: SetupPair) -> Iterator[Change]:
    """It is a suspect only on evidence: a run drew from a generator that it had not seeded."""
    a, b = ({n: s.value for n, s in side.seeds.items() if s.drawn} for side in pair.sides)
    differing = [name for name in _GENERATORS if _states(pair.a, name) != _states(pair.b, name)]
    uses = {**_unseeded(pair.a, pair.code), **_unseeded(pair.b, pair.code)}
    unseeded = {
        name: how for name, how in uses.items() if name in differing or how == "from-system"
    }
    if unseeded and pair.judgement.differs:
        suspicion = Suspicion.UNSEEDED if _matter(unseeded, pair.code) else Suspicion.UNKNOWN
        if set(unseeded.values()) == {"earlier"}:  # An import may have drawn, to no effect.
            suspicion = Suspicion.NUMERIC
        detail = _in_words(unseeded)
        yield change("seed", NAME, a, b, detail=detail, suspicion=suspicion, edits=_edits(pair))
    elif a and b and (a != b or differing):
        cleared = "they differ in any two runs, and nothing shows that they mattered"
        found = change("seed", NAME, a, b, cleared, detail=_ALL, suspicion=Suspicion.UNKNOWN)
        yield found._replace(edits=_edits(pair))


def apply(setup: Setup, values: Mapping[str, Any]) -> Setup:
    programs, generators = values.get(_PROGRAMS.name, (setup.programs, setup.seeds))
    hash_seed = values.get(HASH_SEED.name, setup.seeds["hash"])
    return setup._replace(programs=programs, seeds={**generators, "hash": hash_seed})


def _edits(pair: SetupPair) -> Edits:
    """A hash seed that a user set is a variable, and goes with the variable's Change."""
    edits: dict[SetupPart, object] = {_PROGRAMS: (pair.moved_to_a(pair.b.programs), pair.b.seeds)}
    if all("hash" in side.seeds and side.seeds["hash"].drawn for side in pair.sides):
        edits[HASH_SEED] = pair.b.seeds["hash"]
    return edits


def unseeded_gaps(setup: Setup, code: tuple[UsedCode, ...]) -> Iterator[Gap]:
    """Why its command would give another result now, even if nothing had changed."""
    unseeded = _unseeded(setup, code)
    if unseeded and _matter(unseeded, code):
        yield Gap("random-state", "a new run would draw other numbers", _in_words(unseeded))


def _unseeded(setup: Setup, code: tuple[UsedCode, ...]) -> _Uses:
    names = (name for name in _GENERATORS if _is_unseeded(setup, name))
    uses = {name: setup.seeds[name].despite_seeding for name in names}
    how = uses.get("random")
    is_own = any(side.has(_EARLY_DRAW) for side in code) if how == "earlier" else True
    if how and not (is_own and _matter(["random"], code)):
        del uses["random"]
    return uses


def can_be_repeated(found: Change) -> bool:
    return _HOW["from-system"] not in (found.detail or "")


def _matter(unseeded: Iterable[str], code: tuple[UsedCode, ...]) -> bool:
    """Libraries draw names and ids from `random`, which seldom reach a result."""
    return list(unseeded) != ["random"] or any(side.imports("random") for side in code)


def _in_words(unseeded: _Uses) -> str:
    parts = []
    for how, words in _HOW.items():
        if names := [_GENERATORS[name] for name in unseeded if unseeded[name] == how]:
            parts.append(f"{' and '.join(names)} {'was' if len(names) == 1 else 'were'} {words}")
    return "; ".join(parts)


def _states(setup: Setup, name: str) -> list[str]:
    own = (p for p in setup.programs if p.runs_own_code or p is setup.programs[0])
    return [found.state for program in own for found in program.generators if found.name == name]


def _is_unseeded(setup: Setup, name: str) -> bool:
    if (seed := setup.seeds.get(name)) is None:
        return False
    if seed.unseeded_use is None and name == "torch" and (torch := setup.torch):
        # It was killed before it could say. One that trained has drawn its first weights.
        has_trained = any(program.has_trained for program in setup.programs)
        return torch.seed is None and not setup.start_number and has_trained
    return bool(seed.unseeded_use)


KIND = ChangeKind("seed", find, apply=apply, position=110)
