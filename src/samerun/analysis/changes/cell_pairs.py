"""Which cell of one run stands for which of another."""

import difflib
import re
from collections.abc import Iterator, Sequence

from ...model.cells import Cell, Cells, split_at_start

#: The cell of A and that of B. One is None if only the other side ran such a cell.
CellPair = tuple[Cell | None, Cell | None]

#: The share of their words that two versions of one cell have in common, at least.
_MIN_LIKENESS = 0.5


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
    of_both = {new.number for old, new in pairs if new and not old and new.number <= shared}

    def name_of(old: Cell | None, new: Cell | None) -> str:
        cell = new or old
        assert cell is not None
        return cell.name if new or cell.number in of_both else f"{cell.name} of A"

    return [(name_of(*pair), pair) for pair in pairs]


def _paired(a: Cells, b: Cells) -> list[CellPair]:
    """All cells of both, in order. Those that began the runs are a pair, so any mix has one."""
    (before_a, within_a), (before_b, within_b) = split_at_start(a), split_at_start(b)
    return [
        *_aligned(before_a, before_b),
        (within_a[0], within_b[0]),
        *_aligned(within_a[1:], within_b[1:]),
    ]


def _aligned(a: Cells, b: Cells) -> Iterator[CellPair]:
    old, new = ([what_ran(cell) for cell in side] for side in (a, b))
    for tag, i, j, k, m in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "equal" or j - i == m - k == 1:
            yield from zip(a[i:j], b[k:m], strict=True)
        else:
            yield from _by_likeness(a[i:j], b[k:m])


def _by_likeness(a: Cells, b: Cells) -> Iterator[CellPair]:
    """Added cells come before those left out, one of which may have ended A's run."""
    left_out: list[CellPair] = []
    for old in a:
        if new := most_alike(old, b[::-1]):
            place = b.index(new)
            yield from (*((None, added) for added in b[:place]), *left_out, (old, new))
            b, left_out = b[place + 1 :], []
        else:
            left_out.append((old, None))
    yield from (*((None, added) for added in b), *left_out)


def most_alike(cell: Cell, others: Sequence[Cell]) -> Cell | None:
    """The last of those that are most like it, if any is like it at all."""
    matcher = difflib.SequenceMatcher(None, b=_words(cell))
    best, least = None, _MIN_LIKENESS
    for other in others:
        matcher.set_seq1(_words(other))
        if matcher.quick_ratio() >= least and (likeness := matcher.ratio()) >= least:
            best, least = other, likeness
    return best


def _words(cell: Cell) -> list[str]:
    return re.findall(r"[\w.]+|=", cell.code)
