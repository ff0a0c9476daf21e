"""Which cell of one run stands for which of another."""

import functools
import itertools
import re
from collections.abc import Sequence

from ...model.cells import Cell, Cells, split_at_start

#: The cell of A and that of B. One is None if only the other side ran such a cell.
CellPair = tuple[Cell | None, Cell | None]

#: The share of their words that two versions of one cell have in common, at least.
_MIN_LIKENESS = 0.49


def what_ran(cell: Cell) -> tuple[object, ...]:
    """Equal for two cells that a Trial runs alike."""
    return cell.code, *((cell.outcome, cell.last_line) if cell.has_stopped_early else ())


def shared_cells(a: Cells, b: Cells) -> int:
    """How many of their first cells are the same, as for two runs of one kernel."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((place for place, (x, y) in pairs if x.code != y.code), min(len(a), len(b)))


def named_pairs(a: Cells, b: Cells) -> list[tuple[str, CellPair]]:
    """A cell that ran within one run, and before the other began, has one name for both places."""
    pairs, shared = _paired(a, b), shared_cells(a, b)
    changed = (new for old, new in pairs if new and not (old and what_ran(old) == what_ran(new)))
    of_both = {cell.number for cell in changed if cell.number <= shared}

    def name_of(old: Cell | None, new: Cell | None) -> str:
        cell = new or old
        assert cell is not None
        return cell.name if new or cell.number in of_both else f"{cell.name} of A"

    return [(name_of(*pair), pair) for pair in pairs]


@functools.lru_cache(maxsize=4)
def _paired(a: Cells, b: Cells) -> tuple[CellPair, ...]:
    """All cells of both, in order. Those that began the runs are a pair, so any mix has one."""
    (before_a, within_a), (before_b, within_b) = split_at_start(a), split_at_start(b)
    return (
        *_aligned(before_a, before_b, edit_worth=1),
        (within_a[0], within_b[0]),
        *_aligned(within_a[1:], within_b[1:], edit_worth=0.9),
    )


def _aligned(a: Cells, b: Cells, *, edit_worth: float) -> list[CellPair]:
    """The most pairs that keep their order. A pair of equal cells is worth 1.

    Of several versions of a cell it takes the last, which is the one that prepared the run. Added
    cells come before those left out, one of which may have ended A's run.
    """
    best = [[0.0] * (len(b) + 1) for _ in range(len(a) + 1)]
    worths: dict[tuple[int, int], float] = {}
    for (i, old), (j, new) in itertools.product(enumerate(a), enumerate(b)):
        best[i + 1][j + 1] = max(best[i][j + 1], best[i + 1][j])
        if _likeness(old, new):
            worths[i, j] = best[i][j] + (1 if old.code == new.code else edit_worth)
            best[i + 1][j + 1] = max(best[i + 1][j + 1], worths[i, j])
    pairs: list[CellPair] = []
    i, j = len(a), len(b)
    while i or j:
        if worths.get((i - 1, j - 1)) == best[i][j]:
            i, j = i - 1, j - 1
            pairs.append((a[i], b[j]))
        elif i and best[i - 1][j] == best[i][j]:
            pairs.append((a[i := i - 1], None))
        else:
            pairs.append((None, b[j := j - 1]))
    return pairs[::-1]


def most_alike(cell: Cell, others: Sequence[Cell]) -> Cell | None:
    """The last of those that are most like it, if any is like it at all."""
    best = max(reversed(others), key=functools.partial(_likeness, cell), default=None)
    return best if best and _likeness(cell, best) else None


def _likeness(a: Cell, b: Cell) -> float:
    """From 0 for two cells that are not versions of one, to 1."""
    if a.code == b.code:
        return 1
    (words_a, names_a), (words_b, names_b) = _words_and_names(a.code), _words_and_names(b.code)
    likeness = 2 * len(words_a & words_b) / (len(words_a) + len(words_b) + 0.01)
    is_about_others = (names_a or names_b) and names_a.isdisjoint(names_b)
    return likeness if likeness >= _MIN_LIKENESS and not is_about_others else 0


@functools.lru_cache(maxsize=4096)
def _words_and_names(code: str) -> tuple[frozenset[str], frozenset[str]]:
    """All its words but for numbers and comments, and the names that it defines."""
    code = re.sub(r"(?m)(^|\s)#.*", "", code)
    names = re.findall(r"(?m)^\s*(?:(?:def|class) +(\w+)|([\w.]+) *=(?!=))", code)
    return frozenset(re.findall(r"\b[^\W\d]\w*|=", code)), frozenset(map("".join, names))
