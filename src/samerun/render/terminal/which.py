"""The answer of `which`: a line for each run that wrote or read the content."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...model.codec import encode
from ...runs.lineage import Use
from ...workflows.browse.which import Uses
from ..formatting import command_text, time_text
from .widgets import gap_lines, grid, plain, shortened

_SHOWN = 20


def which_data(answer: Uses) -> dict[str, Any]:
    runs = [
        {
            "id": use.stored.run.info.id,
            "name": use.stored.run.info.name,
            "role": use.role,
            "path": use.path,
            "attempt": use.attempt.number,
        }
        for use in answer.uses
    ]
    return {"hash": answer.hash, "runs": runs, "gaps": encode(answer.gaps)}


def which_text(answer: Uses, *, everything: bool) -> Iterator[RenderableType]:
    writers = {use.stored.folder: use.stored.run for use in answer.uses if use.role == "wrote"}
    if len(writers) == 1:
        headline = f"{answer.path} was written by {writers.popitem()[1].label}"
    elif writers:
        headline = f"{len(writers):,} runs wrote the content of {answer.path}"
    elif answer.uses:
        headline = f"No run on record wrote the content of {answer.path}"
    else:
        headline = f"No run on record wrote or read the content of {answer.path}"
    yield plain(headline, "bold")
    limit = None if everything else _SHOWN
    if answer.uses:
        shown, more = shortened(answer.uses, limit)
        yield from (grid(map(_row, shown)), *more)
    yield from gap_lines(answer.gaps, limit)


def _row(use: Use) -> list[Text]:
    info = use.stored.run.info
    return [
        plain("  ".join(filter(None, (info.name, info.id))), "bold"),
        plain(f"{use.role} {use.path}"),
        plain(time_text(use.attempt.started), "dim"),
        plain(command_text(use.attempt.setup.command), "dim"),
    ]
