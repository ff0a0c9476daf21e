"""How many trials `bisect` takes, against its bound, for docs/concepts/bisect.md.

The search is the real one, and the judge is made up: a Trial is counted, and not run.
"""

import random
import statistics
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from samerun.git.linearize import linearize
from samerun.workflows.bisect.minimize import CauseSearch, Mix, SearchHints
from samerun.workflows.search.binary import halvings, turning_points

WORLDS = 300
#: GOOD and BAD come first, and where results are coarse, the two ends are repeated last.
CHECKS = 4
RESULTS: dict[str, Callable[[Mix, Mix], Hashable]] = {
    "add up": lambda causes, mix: causes & mix,
    "matter only together": lambda causes, mix: causes <= mix,
    "each suffice": lambda causes, mix: bool(causes & mix),
}


class Row(NamedTuple):
    what: str
    trials: list[int]
    bound: int


class Counter:
    """A judge. A Trial that was stopped early counts again if it is later needed whole."""

    def __init__(self, result: Callable[[Any], Hashable], ends: tuple[Hashable, Hashable]) -> None:
        self._result, self._ends = result, set(ends)
        self._whole, self._stopped = set(ends), set[Hashable]()

    def __call__(self, state: Hashable, reference: Hashable) -> bool | None:
        self._whole.add(reference)
        a, b = self._result(state), self._result(reference)
        if state not in self._whole:
            (self._whole if a is None or a == b else self._stopped).add(state)
        return None if None in (a, b) else a == b

    @property
    def trials(self) -> int:
        return len(self._whole - self._ends) + len(self._stopped)


def search(count: int, cause_count: int, way: str, chance: random.Random) -> int:
    """The suspects are drawn with no regard to the causes, so they mislead as often as not."""
    causes = Mix(chance.sample(range(count), cause_count))
    judge = Counter(lambda mix: RESULTS[way](causes, mix), (Mix(), Mix(range(count))))
    found = CauseSearch(count, judge, SearchHints(range(chance.randrange(count))))
    found.run()
    assert {proof.changes for proof in found.proofs} == {(cause,) for cause in causes}
    return CHECKS + judge.trials


def narrow(count: int, merging: float, chance: random.Random) -> int:
    """In a history where that share of the commits merge a branch that forked anywhere."""
    parents, main = {"0": ["good"]}, "0"
    while (number := len(parents)) < count:
        if number + 1 < count and chance.random() < merging:
            parents[str(number)] = [chance.choice(list(parents))]
            parents[main := str(number + 1)] = [str(number - 1), str(number)]
        else:
            parents[str(number)], main = [main], str(number)
    line = linearize("good", main, ["good"], parents)
    assert len(line) == count
    guilty = chance.randrange(count)
    judge = Counter(lambda state: state > guilty, (0, count))
    assert turning_points(count, judge) == [(guilty, guilty + 1)]
    return judge.trials


def rows(chance: random.Random) -> Iterator[Row]:
    for count in (4, 32, 256, 4096):
        trials = [search(count, 1, "add up", chance) for _ in range(WORLDS)]
        yield Row(f"One cause among {count:,} changes", trials, halvings(count) + 8)
    for causes in (2, 4):
        for way in RESULTS:
            trials = [search(256, causes, way, chance) for _ in range(WORLDS)]
            yield Row(f"{causes} among 256 that {way}", trials, causes * (halvings(256) + 8))
    for count, merging, among in (
        (10, 0, "releases"),
        (1000, 0, "commits"),
        (1000, 0.25, "commits with merges"),
    ):
        trials = [narrow(count, merging, chance) for _ in range(WORLDS)]
        yield Row(f"Narrowing among {count:,} {among}", trials, halvings(count) + 1)


def main() -> None:
    print("| Search | Mean Trials | Most | Bound |\n|---|---|---|---|")
    holds = True
    for what, trials, bound in rows(random.Random(0)):
        holds &= max(trials) <= bound
        verdict = "" if max(trials) <= bound else ", **missed**"
        print(f"| {what} | {statistics.fmean(trials):.1f} | {max(trials)} | {bound}{verdict} |")
    sys.exit(not holds)


if __name__ == "__main__":
    main()
