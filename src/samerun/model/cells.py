"""The cells that a notebook's kernel, or IPython, has run. They are such a run's script."""

from typing import Literal

from .named_tuple import NamedTuple

#: The module that a Trial writes the cells into. It is the command of a run that has cells.
CELLS_MODULE = "samerun_cells"

#: IPython 8 remembers only its latest error, so an earlier cell's outcome can be `unknown`.
CellOutcome = Literal["running", "finished", "failed", "interrupted", "unknown"]


class Cell(NamedTuple):
    """One execution of a cell. As an event, it replaces an earlier one with its `number`."""

    #: From 1, as in `In [1]`.
    number: int
    code: str
    outcome: CellOutcome = "running"
    #: The line at which it failed or was interrupted, if that is known.
    last_line: int | None = None
    #: The run began in it. The cells before that one prepared the run.
    begins_run: bool = False
    #: It ran within the run, and printed and logged nothing.
    is_quiet: bool = False
    #: A secret was taken out of its code.
    is_redacted: bool = False

    @property
    def name(self) -> str:
        return f"cell {self.number}"

    @property
    def has_stopped_early(self) -> bool:
        return self.outcome in ("failed", "interrupted")


Cells = tuple[Cell, ...]


def split_at_start(cells: Cells) -> tuple[Cells, Cells]:
    """Those that prepared the run, and those of the run itself."""
    first = next((place for place, cell in enumerate(cells) if cell.begins_run), 0)
    return cells[:first], cells[first:]


def after_last_output(cells: Cells) -> Cells:
    """Those that a run went on to, once it had printed and logged all that it ever would."""
    within = split_at_start(cells)[1]
    loud = [place for place, cell in enumerate(within) if not cell.is_quiet]
    return within[loud[-1] + 1 :] if loud else ()


def why_inexact(cells: Cells) -> str | None:
    """Why running them again may not do what they did."""
    for cell in cells:
        if cell.outcome == "interrupted":
            return f"{cell.name} was interrupted, which no replay can do at the same moment"
    redacted = next((cell for cell in cells if cell.is_redacted), None)
    return redacted and f"{redacted.name} held a secret, which was not saved"
