"""The answer of `floor`: each requirement, why it is no lower, and how the declared one fits."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...model.codec import encode
from ...workflows.floor.floor import Floor, Floors
from .search import closing, outcome_data, problem_text, trials_text
from .widgets import labelled_grid, plain

_FITS = {
    "too-low": "is too low",
    "too-high": "is higher than it needs to be",
    "right": "is right",
    "unknown": "may be too low: it allows untested releases",
}


def floors_data(answer: Floors) -> dict[str, Any]:
    return outcome_data(
        answer.outcome,
        run=answer.run.run.info.id,
        floors={floor.package: floor.floor for floor in answer.floors},
        packages=encode(answer.floors),
    )


def floors_text(answer: Floors, *, everything: bool) -> Iterator[RenderableType]:
    if answer.outcome.problem:
        yield problem_text(answer.outcome)
    for floor in answer.floors:
        yield plain(f"{floor.package}>={floor.floor}", "bold")
        yield labelled_grid(_facts(floor))
    if answer.floors:
        yield Text(f"\nIt took {trials_text(answer.outcome)}.", "dim")
    yield from closing(answer.outcome, everything=everything)


def _facts(floor: Floor) -> Iterator[tuple[str, str]]:
    if floor.below:
        yield f"with {floor.below}", f"{floor.error} (samerun logs {floor.run})"
    elif not floor.untested:
        yield "oldest", "the index has no older release for this Python"
    if floor.untested:
        yield "untested", ", ".join(floor.untested)
        yield f"with {floor.untested[-1]}", str(floor.why_untested)
    if floor.moved:
        yield "needs", ", ".join(f"{name} {version}" for name, version in floor.moved.items())
    for declared in floor.declared:
        yield "declared", f"{declared.requirement} in {declared.file} {_FITS[declared.fit]}"
    if not floor.declared:
        yield "declared", "no requirement was found in the project files that samerun reads"
