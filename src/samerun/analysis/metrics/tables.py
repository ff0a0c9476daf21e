"""Metrics that are printed as a table: the names once, and then a row of numbers for each step."""

import re

from ...model.named_tuple import NamedTuple
from .names import STEP_WORDS, is_score, suggests_result

_BARS = "|│┃"
_BETWEEN_NAMES = re.compile(rf"[ \t]*[\t{_BARS}][ \t]*| {{2,}}")
_NAME = re.compile(r"(?i)[a-z][\w/@.-]*(?: [a-z][\w/@.-]*){0,2}(?: ?\([^()]*\))?")
_CELL = re.compile(rf"[^\s{_BARS}]+")
#: A number, perhaps with a unit or as a time, or a mark such as skorch's for a checkpoint.
_VALUE = re.compile(r"(?i)[-+]?(?:\.?\d\S*|nan|inf)|\W")
_FINISHED_BAR = re.compile(r": +100%.*")


class Table(NamedTuple):
    #: How many words a logger puts before each line.
    indent: int
    names: tuple[str, ...]

    def spell_out(self, line: str) -> str:
        """A row as `epoch=1 loss=0.5`, or nothing. Only bars line up a row with an empty cell."""
        cells = _CELL.findall(_FINISHED_BAR.sub("", line))[self.indent :]
        if len(cells) != len(self.names) or not all(map(_VALUE.fullmatch, cells)):
            cells = cells_between_bars(line)
            # One word may stand for the step, as `eval` or `final` does.
            texts = [cell for cell in cells if cell and not _VALUE.fullmatch(cell)]
            if len(cells) != len(self.names) or len(texts) > 1:
                return ""
        pairs = zip(self.names, cells, strict=True)
        return " ".join(f"{name}={cell}" for name, cell in pairs if _VALUE.fullmatch(cell))


def cells_between_bars(line: str) -> list[str]:
    return [cell.strip() for cell in re.split(f"[{_BARS}]", line)[1:-1]]


def table_under(line: str) -> Table | None:
    """The table that a line is the header of. It must name a step and a metric."""
    cells = _BETWEEN_NAMES.split(line.strip(f" \t{_BARS}"))
    if "#" in cells[1:] and not any(cell.lower() in STEP_WORDS for cell in cells):
        cells[cells.index("#", 1)] = "step"  # As in spaCy's. At the start, it begins a comment.
    names: list[str] = []
    while cells and _NAME.fullmatch(cells[-1]):
        names.insert(0, cells.pop())
    prefix = _CELL.findall(" ".join(cells))
    if prefix and prefix[-1].lower() in STEP_WORDS:  # Only one space parts it from the logger's.
        names.insert(0, prefix.pop())
    keys = tuple(name.partition("(")[0].strip().lower().replace(" ", "_") for name in names)
    has_metric = any(suggests_result(key) or is_score(key) for key in keys)
    return Table(len(prefix), keys) if has_metric and set(keys) & set(STEP_WORDS) else None
