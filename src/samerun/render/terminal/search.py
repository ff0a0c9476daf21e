"""What `bisect` and `floor` have in common in their answers."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...model.codec import encode
from ...model.result import Unjudged
from ...text.plural import count
from ...workflows.search.outcome import SearchOutcome
from .changes import change_table, unjudged_lines
from .widgets import gap_lines, heading, plain

_SHOWN_GAPS = 8


def outcome_data(outcome: SearchOutcome, **found: object) -> dict[str, Any]:
    return {"verdict": outcome.verdict, **found, **encode(outcome)}


def problem_text(outcome: SearchOutcome) -> Text:
    return plain(
        f"{outcome.verdict.replace('-', ' ').capitalize()}: {outcome.problem}", "bold yellow"
    )


def trials_text(outcome: SearchOutcome) -> str:
    text = count(outcome.trials, "trial")
    return f"{text}, plus {outcome.cached:,} from earlier searches" if outcome.cached else text


def closing(
    outcome: SearchOutcome, unjudged: Sequence[Unjudged] = (), *, everything: bool
) -> Iterator[RenderableType]:
    if outcome.unrestored:
        yield from (heading("Not restored"), change_table(list(outcome.unrestored), everything))
    yield from unjudged_lines(unjudged, everything)
    yield from gap_lines(outcome.gaps, None if everything else _SHOWN_GAPS)
    if outcome.fix:
        yield Text.assemble("\n", ("Next: ", "bold"), plain(outcome.fix))
