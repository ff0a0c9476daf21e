"""All the random state that chance chose, as one Change."""

from collections.abc import Iterator

from ...model.gap import Gap
from ...model.run import Attempt
from ..used_code import UsedCode
from .pair import Likelihood, Pair, Ranked, change

NAME = "drawn seeds"
_GENERATORS = {
    "torch": "torch's generator",
    "cuda": "torch's CUDA generator",
    "numpy": "NumPy's global generator",
    "random": "Python's `random`",
}
_ALL = "the hash seed, which orders sets, and the generators' states at the start"


def changes(pair: Pair, *, results_differ: bool) -> Iterator[Ranked]:
    """It is a suspect only on evidence: a run drew from a generator that it never seeded."""
    a, b = ({n: s.value for n, s in side.setup.seeds.items() if s.drawn} for side in pair.sides)
    differing = [name for name in _GENERATORS if _states(pair.a, name) != _states(pair.b, name)]
    unseeded = [name for name in differing if any(_is_unseeded(s, name) for s in pair.sides)]
    if unseeded and results_differ:
        likelihood = Likelihood.UNSEEDED if _matter(unseeded, pair.code) else Likelihood.UNKNOWN
        yield likelihood, change("seed", NAME, a, b, detail=_in_words(unseeded))
    elif a and b and (a != b or differing):
        cleared = "they differ in any two runs, and nothing shows that they mattered"
        yield Likelihood.UNKNOWN, change("seed", NAME, a, b, cleared, detail=_ALL)


def left_to_chance(attempt: Attempt, code: tuple[UsedCode, ...]) -> Iterator[Gap]:
    """Why its command would give another result now, even if nothing had changed."""
    unseeded = [name for name in _GENERATORS if _is_unseeded(attempt, name)]
    if unseeded and _matter(unseeded, code):
        yield Gap("random-state", "a new run would draw other numbers", _in_words(unseeded))


def _matter(unseeded: list[str], code: tuple[UsedCode, ...]) -> bool:
    """Libraries draw names and ids from `random`, which seldom reach a result."""
    return unseeded != ["random"] or any(side.imports("random") for side in code)


def _in_words(unseeded: list[str]) -> str:
    listed = " and ".join(_GENERATORS[name] for name in unseeded)
    return f"{listed} {'was' if len(unseeded) == 1 else 'were'} drawn from, and never seeded"


def _states(attempt: Attempt, name: str) -> list[str]:
    own = (p for p in attempt.processes if p.runs_own_code or p is attempt.processes[0])
    return [found.state for process in own for found in process.generators if found.name == name]


def _is_unseeded(attempt: Attempt, name: str) -> bool:
    if (seed := attempt.setup.seeds.get(name)) is None:
        return False
    if seed.unseeded_use is None and name == "torch" and (torch := attempt.setup.torch):
        # It was killed before it could say. One that trained has drawn its first weights.
        has_trained = any(process.has_trained for process in attempt.processes)
        return torch.seed is None and not attempt.start_number and has_trained
    return bool(seed.unseeded_use)
