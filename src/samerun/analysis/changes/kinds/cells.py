"""Changes to the cells that a notebook's kernel ran: edited, left out, added, or run again."""

import re
from collections.abc import Iterator, Mapping

from ....model.cells import Cell, Cells, after_last_output, split_at_start
from ....model.change import Change, SetupPart, Suspicion
from ....model.manifest import hash_bytes
from ....model.setup import Setup
from ....text.plural import count
from ...used_code import as_python
from ..cell_pairs import CellPair, most_alike, paired_cells, what_ran
from ..cosmetic import suspicion_of_edit
from ..pair import SetupPair, change
from ..patches import SLIGHT_EDITS, line_counts, patch_between
from . import ChangeKind

#: The name of the one Change between a script and a notebook.
_ALL = "cells"
_RUN_NAME = re.compile(r"""\bsamerun\.start\(\s*(?:name\s*=\s*)?(["'])[^"'\n]*\1""")
_TOO_LATE = "it ran after the run's last output, and the results differ before that"


def find(pair: SetupPair) -> Iterator[Change]:
    """Each edit holds all the cells of B, which say where it goes."""
    a, b = pair.a.cells, pair.b.cells
    if a and b:
        for old, new in paired_cells(a, b):
            if not (old and new and what_ran(old) == what_ran(new)):
                yield _change(pair, old, new)
    elif a or b:
        detail = f"only {'A' if a else 'B'} ran in a notebook, with {count(len(a or b), 'cell')}"
        edits = {SetupPart("cell", _ALL): b}
        yield change("cell", _ALL, len(a) or None, len(b) or None, detail=detail, edits=edits)


def apply(setup: Setup, values: Mapping[str, Cells]) -> Setup:
    theirs = next(iter(values.values()))
    if _ALL in values:
        return setup._replace(cells=theirs)
    pairs = paired_cells(setup.cells, theirs)
    chosen = filter(None, (pair[_name_of(pair) in values] for pair in pairs))
    return setup._replace(cells=tuple(c._replace(number=n) for n, c in enumerate(chosen, 1)))


def _name_of(pair: CellPair) -> str:
    old, new = pair
    return new.name if new else f"{old and old.name} of A"


def _change(pair: SetupPair, old: Cell | None, new: Cell | None) -> Change:
    name = _name_of((old, new))
    a, b = (cell and hash_bytes(cell.code.encode()) for cell in (old, new))
    found = change("cell", name, a, b, edits={SetupPart("cell", name): pair.b.cells})
    present = [
        (cell, side.cells) for cell, side in zip((old, new), pair.sides, strict=True) if cell
    ]
    if old and new:
        found = _as_edited(found, pair, old, new)
    else:
        found = _as_one_sided(found, pair, *present[0])
    if not all(cell in after_last_output(cells) for cell, cells in present):
        return found
    divergence = pair.judgement.divergence
    if divergence and divergence.metric and None not in (divergence.a, divergence.b):
        return found._replace(suspect=False, cleared=_TOO_LATE)
    return found._replace(suspicion=max(found.suspicion, Suspicion.UNKNOWN))


def _as_edited(found: Change, pair: SetupPair, old: Cell, new: Cell) -> Change:
    patch = _patch(pair, old, new)
    parts = [f"edited, {line_counts(patch)}" if patch else "edited"] * (old.code != new.code)
    if what_ran(old)[1:] != what_ran(new)[1:]:
        parts += filter(None, (_how_it_stopped(old, " in A"), _how_it_stopped(new, " in B")))
    elif len({_RUN_NAME.sub("samerun.start(", cell.code) for cell in (old, new)}) == 1:
        parts[0] += "; only the run's name changed"
        found = found._replace(suspicion=Suspicion.REPORTING)
    elif slight := _suspicion_of(old, new):
        parts[0] += SLIGHT_EDITS[slight]
        found = found._replace(cosmetic=slight == Suspicion.COSMETIC, suspicion=slight)
    return found._replace(detail="; ".join(parts), patch=patch)


def _suspicion_of(old: Cell, new: Cell) -> Suspicion | None:
    """Where a magic or a command differs, the edit may do anything."""
    codes = [as_python(cell) for cell in (old, new)]
    magics = [
        [line for line in cell.code.split("\n") if line not in code.split("\n")]
        for cell, code in zip((old, new), codes, strict=True)
    ]
    return suspicion_of_edit("cell.py", *codes) if magics[0] == magics[1] else None


def _as_one_sided(found: Change, pair: SetupPair, cell: Cell, cells: Cells) -> Change:
    """A cell that is like an earlier one of its kernel was most likely edited, and run again."""
    is_new, place = found.a is None, cells.index(cell)
    side, others = ("B", pair.a.cells) if is_new else ("A", pair.b.cells)
    earlier = most_alike(cell, cells[:place])
    patch, suspicion = None, Suspicion.USED
    if _is_of_the_earlier_run(cell, cells, others):
        detail = f"part of the other run, which came before {side} in the same kernel"
        suspicion = Suspicion.NUMERIC
    elif earlier and earlier.code == cell.code:
        detail, suspicion = f"{earlier.name} was run again, only in {side}", Suspicion.NUMERIC
    elif later := next((one for one in cells[place + 1 :] if one.code == cell.code), None):
        detail, suspicion = f"ran before {later.name} too, only in {side}", Suspicion.NUMERIC
    elif any(one.code == cell.code for one in others) and not earlier:
        detail, suspicion = f"ran at this point only in {side}", Suspicion.NUMERIC
    else:
        patch = _patch(pair, *((earlier, cell) if is_new else (cell, earlier)))
        what = f"{earlier.name} was edited and run again," if earlier else "ran"
        detail = f"{what} only in {side}, {line_counts(patch)}"
        suspicion = _suspicion_of(Cell(0, ""), cell) or suspicion
    detail = "; ".join(filter(None, (detail, _how_it_stopped(cell, ""))))
    return found._replace(detail=detail, patch=patch, suspicion=suspicion)


def _is_of_the_earlier_run(cell: Cell, cells: Cells, others: Cells) -> bool:
    """Whether the other run did its work with it, and this one only came after that."""
    before, within = split_at_start(others)
    work = within[: len(within) - len(after_last_output(others))]
    is_same_kernel = [one.code for one in cells[: cell.number]] == [
        one.code for one in others[: cell.number]
    ]
    is_work = len(before) < cell.number <= len(before) + len(work)
    return is_same_kernel and is_work and cell in split_at_start(cells)[0]


def _how_it_stopped(cell: Cell, where: str) -> str | None:
    line = f" at line {cell.last_line}" if cell.last_line else ""
    return f"{cell.outcome}{line}{where}" if cell.has_stopped_early else None


def _patch(pair: SetupPair, old: Cell | None, new: Cell | None) -> str | None:
    names = old and old.name, new and new.name
    a, b = (pair.mask(f"{cell.code}\n") if cell else "" for cell in (old, new))
    return patch_between(names, (a, b)) or None


KIND = ChangeKind("cell", find, apply=apply, position=25)
