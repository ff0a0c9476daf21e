"""Changes to the cells that a notebook's kernel ran: edited, left out, added, or run again."""

import re
from collections.abc import Iterator, Mapping

from ....model.cells import Cell, Cells, after_last_output, split_at_start
from ....model.change import Change, SetupPart, Suspicion
from ....model.manifest import hash_bytes
from ....model.setup import Setup
from ....text.plural import count
from ...used_code import as_python
from ..cell_pairs import CellPair, most_alike, named_pairs, shared_cells, what_ran
from ..cosmetic import suspicion_of_edit
from ..pair import SetupPair, change
from ..patches import SLIGHT_EDITS, line_counts, patch_between
from . import ChangeKind

#: The name of the one Change between a script and a notebook.
_ALL = "cells"
_RUN_START = "samerun.start("
_RUN_NAME = re.compile(r"""\bsamerun\.start\(\s*(?:name\s*=\s*)?(["'])[^"'\n]*\1""")
_TOO_LATE = "it ran after the run's last output, and the results differ before that"
_NEXT_RUN = "it only began the next run"


def find(pair: SetupPair) -> Iterator[Change]:
    """Each edit holds all the cells of B, which say where it goes."""
    a, b = pair.a.cells, pair.b.cells
    if a and b:
        by_name: dict[str, CellPair] = {}
        for name, (old, new) in named_pairs(a, b):
            is_alike = old and new and what_ran(old) == what_ran(new)
            # A cell that ran before one run and within the other is told of at its first place.
            if not is_alike and name not in by_name:
                by_name[name] = old, new
        yield from (_change(pair, name, *cells) for name, cells in by_name.items())
    elif a or b:
        detail = f"only {'A' if a else 'B'} ran in a notebook, with {count(len(a or b), 'cell')}"
        edits = {SetupPart("cell", _ALL): b}
        yield change("cell", _ALL, len(a) or None, len(b) or None, detail=detail, edits=edits)


def apply(setup: Setup, values: Mapping[str, Cells]) -> Setup:
    theirs = next(iter(values.values()))
    if _ALL in values:
        return setup._replace(cells=theirs)
    chosen = (cells[name in values] for name, cells in named_pairs(setup.cells, theirs))
    numbered = enumerate(filter(None, chosen), 1)
    return setup._replace(cells=tuple(cell._replace(number=n) for n, cell in numbered))


def _change(pair: SetupPair, name: str, old: Cell | None, new: Cell | None) -> Change:
    a, b = (cell and hash_bytes(cell.code.encode()) for cell in (old, new))
    found = change("cell", name, a, b, edits={SetupPart("cell", name): pair.b.cells})
    present = [(cell, side) for side, cell in enumerate((old, new)) if cell]
    if old and new:
        found = _as_edited(found, pair, old, new)
    else:
        found = _as_one_sided(found, pair, *present[0])
    if not all(cell in after_last_output(pair.sides[side].cells) for cell, side in present):
        return found
    divergence = pair.judgement.divergence
    if divergence and divergence.metric and None not in (divergence.a, divergence.b):
        return found._replace(suspect=False, cleared=_TOO_LATE)
    if all(cell.outcome == "running" and _RUN_START in cell.code for cell, _ in present):
        return found._replace(suspect=False, cleared=_NEXT_RUN)
    return found._replace(suspicion=max(found.suspicion, Suspicion.UNKNOWN))


def _as_edited(found: Change, pair: SetupPair, old: Cell, new: Cell) -> Change:
    patch = _patch(pair, old, new)
    edited = "edited" if old.number == new.number else f"edited from A's {old.name}"
    edited += f", {line_counts(patch)}" if patch else ""
    found = found._replace(detail=edited, patch=patch)
    if what_ran(old)[1:] != what_ran(new)[1:]:
        stops = _how_it_stopped(old, " in A"), _how_it_stopped(new, " in B")
        parts = (edited if old.code != new.code else None, *stops)
        return found._replace(detail="; ".join(filter(None, parts)))
    if len({_RUN_NAME.sub(_RUN_START, cell.code) for cell in (old, new)}) == 1:
        detail = f"{edited}; only the run's name changed"
        return found._replace(detail=detail, suspicion=Suspicion.REPORTING)
    if slight := _suspicion_of(old, new):
        found = found._replace(detail=edited + SLIGHT_EDITS[slight], suspicion=slight)
    return found._replace(cosmetic=slight == Suspicion.COSMETIC)


def _suspicion_of(old: Cell, new: Cell) -> Suspicion | None:
    """Where a magic or a command differs, the edit may do anything."""
    codes = [as_python(cell) for cell in (old, new)]
    magics = [
        [line for line in cell.code.split("\n") if line not in code.split("\n") and line]
        for cell, code in zip((old, new), codes, strict=True)
    ]
    return suspicion_of_edit("cell.py", *codes) if magics[0] == magics[1] else None


def _as_one_sided(found: Change, pair: SetupPair, cell: Cell, side: int) -> Change:
    """A cell that is like an earlier one of its kernel was most likely edited, and run again."""
    own, others = pair.sides[side].cells, pair.sides[1 - side].cells
    name, other_name = "AB"[side], "AB"[1 - side]
    place, before = own.index(cell), split_at_start(own)[0]
    earlier = most_alike(cell, own[:place])
    is_of_both = (
        len(split_at_start(others)[0]) <= place < min(shared_cells(own, others), len(before))
    )
    where = f"within {other_name}, and before {name} began" if is_of_both else f"only in {name}"
    patch, suspicion = None, Suspicion.NUMERIC
    if later := most_alike(cell, own[place + 1 : len(before) + 1]):
        detail = f"ran {where}; {later.name} took its place"
    elif earlier and earlier.code == cell.code:
        detail = f"{earlier.name} was run again {where}"
    elif not earlier and any(one.code == cell.code for one in others):
        detail = f"ran {where}" if is_of_both else f"ran at this point {where}"
    else:
        patch = _patch(pair, *((earlier, cell) if side else (cell, earlier)))
        what = f"{earlier.name} was edited and run again" if earlier else "ran"
        detail, suspicion = f"{what} {where}, {line_counts(patch)}", Suspicion.USED
    detail = "; ".join(filter(None, (detail, _how_it_stopped(cell, ""))))
    if not as_python(cell) and cell.outcome == "failed":  # It could not even be parsed.
        suspicion = Suspicion.UNKNOWN
    suspicion = _suspicion_of(Cell(0, ""), cell) or suspicion
    return found._replace(detail=detail, patch=patch, suspicion=suspicion)


def _how_it_stopped(cell: Cell, where: str) -> str | None:
    line = f" at line {cell.last_line}" if cell.last_line else ""
    return f"{cell.outcome}{line}{where}" if cell.has_stopped_early else None


def _patch(pair: SetupPair, old: Cell | None, new: Cell | None) -> str | None:
    names = old and old.name, new and new.name
    a, b = (pair.mask(f"{cell.code}\n") if cell else "" for cell in (old, new))
    return patch_between(names, (a, b)) or None


KIND = ChangeKind("cell", find, apply=apply, position=25)
