"""All the random state that chance chose, as one Change."""

from collections.abc import Iterable, Iterator

from ....model.change import Change
from ....model.gap import Gap
from ....model.run import Attempt
from ....model.setup import DespiteSeeding
from ...used_code import UsedCode
from ..pair import Pair, Ranked, Suspicion, change

_Uses = dict[str, DespiteSeeding | None]

NAME = "drawn seeds"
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
_ALL = "the hash seed, which orders sets, and the generators' states at the start"


def changes(pair: Pair, *, results_differ: bool) -> Iterator[Ranked]:
    """It is a suspect only on evidence: a run drew from a generator that it had not seeded."""
    a, b = ({n: s.value for n, s in side.setup.seeds.items() if s.drawn} for side in pair.sides)
    differing = [name for name in _GENERATORS if _states(pair.a, name) != _states(pair.b, name)]
    uses = {**_unseeded(pair.a, pair.code), **_unseeded(pair.b, pair.code)}
    unseeded = {
        name: how for name, how in uses.items() if name in differing or how == "from-system"
    }
    if unseeded and results_differ:
        suspicion = Suspicion.UNSEEDED if _matter(unseeded, pair.code) else Suspicion.UNKNOWN
        if set(unseeded.values()) == {"earlier"}:  # An import may have drawn, to no effect.
            suspicion = Suspicion.NUMERIC
        yield suspicion, change("seed", NAME, a, b, detail=_in_words(unseeded))
    elif a and b and (a != b or differing):
        cleared = "they differ in any two runs, and nothing shows that they mattered"
        yield Suspicion.UNKNOWN, change("seed", NAME, a, b, cleared, detail=_ALL)


def left_to_chance(attempt: Attempt, code: tuple[UsedCode, ...]) -> Iterator[Gap]:
    """Why its command would give another result now, even if nothing had changed."""
    unseeded = _unseeded(attempt, code)
    if unseeded and _matter(unseeded, code):
        yield Gap("random-state", "a new run would draw other numbers", _in_words(unseeded))


def _unseeded(attempt: Attempt, code: tuple[UsedCode, ...]) -> _Uses:
    names = (name for name in _GENERATORS if _is_unseeded(attempt, name))
    uses = {name: attempt.setup.seeds[name].despite_seeding for name in names}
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


def _states(attempt: Attempt, name: str) -> list[str]:
    own = (p for p in attempt.processes if p.runs_own_code or p is attempt.processes[0])
    return [found.state for process in own for found in process.generators if found.name == name]


def _is_unseeded(attempt: Attempt, name: str) -> bool:
    if (seed := attempt.setup.seeds.get(name)) is None:
        return False
    if seed.unseeded_use is None and name == "torch" and (torch := attempt.setup.torch):
        # It was killed before it could say. One that trained has drawn its first weights.
        has_trained = any(process.has_trained for process in attempt.processes)
        return torch.seed is None and not attempt.setup.start_number and has_trained
    return bool(seed.unseeded_use)
