"""What `bisect` and `floor` have in common: a line for each Trial, and the end of an answer."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...model.codec import encode
from ...model.result import Unjudged
from ...text.plural import count
from ...workflows.search.oracle import TrialReport
from ...workflows.search.outcome import SearchOutcome
from .changes import change_table, unjudged_lines
from .progress import ProgressDisplay, progress_display
from .widgets import gap_lines, heading, plain

_SHOWN_GAPS = 8
_LONG_PROBLEM = 160


class SearchDisplay:
    """A `Follower`. Off a terminal it prints only lasting lines, and no Trial's stages."""

    def __init__(self, display: ProgressDisplay, failure: str) -> None:
        """`failure` is the word for a Trial that ran and did not finish."""
        self._display, self._failure = display, failure
        self._warned: set[str] = set()

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        if self._display.console.is_interactive:
            self._display.update(what, done, total)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._display.warn(message)

    def tell(self, news: str) -> None:
        for line in news.split("\n"):
            self._display.console.print(plain(line), soft_wrap=True)

    def report(self, report: TrialReport) -> None:
        tried, reading = report.tried, report.reading
        if tried.problem:
            cut = tried.problem
            if len(cut) > _LONG_PROBLEM:
                cut = f"{cut[:_LONG_PROBLEM]}…"
            words = plain(f"{self._failure if tried.stored else 'untestable'} ({cut})", "yellow")
        elif reading is None:
            words = Text("differs, stopped early", "red")
        else:
            words = plain(reading.words, "green" if reading.is_good else "red")
        left = f"about {report.left} left" if report.left else None
        cached = "cached" if report.is_cached else None
        line = Text.assemble(f"{report.number:>3}  ", plain(report.label), ": ", words)
        if notes := ", ".join(filter(None, (tried.run_id, cached, left))):
            line.append(f"  [{notes}]", "dim")
        self._display.console.print(line, soft_wrap=True)


@contextlib.contextmanager
def search_display(failure: str = "untestable") -> Iterator[SearchDisplay]:
    with progress_display() as display:
        yield SearchDisplay(display, failure)
        if display.console.is_interactive:
            display.console.line()


def account_data(account: SearchOutcome, **found: object) -> dict[str, Any]:
    return {"verdict": account.verdict, **found, **encode(account)}


def problem_text(account: SearchOutcome) -> Text:
    return plain(
        f"{account.verdict.replace('-', ' ').capitalize()}: {account.problem}", "bold yellow"
    )


def trials_text(account: SearchOutcome) -> str:
    text = count(account.trials, "trial")
    return f"{text}, plus {account.cached:,} from earlier searches" if account.cached else text


def closing(
    account: SearchOutcome, unjudged: Sequence[Unjudged] = (), *, everything: bool
) -> Iterator[RenderableType]:
    if account.unrestored:
        yield from (heading("Not restored"), change_table(list(account.unrestored), everything))
    yield from unjudged_lines(unjudged, everything)
    yield from gap_lines(account.gaps, None if everything else _SHOWN_GAPS)
    if account.fix:
        yield Text.assemble("\n", ("Next: ", "bold"), plain(account.fix))
