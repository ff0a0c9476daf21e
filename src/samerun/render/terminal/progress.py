"""Progress on standard error: a live bar and table on a terminal, and plain lines elsewhere."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.text import Text

from ...model.progress import Progress, TrialStatus
from ...scanning.scanner import SecretScanner
from ...text.progress import Stage, duration_text
from ..formatting import shorten_hashes
from .widgets import grid, plain

#: The word and the style for each state of a Trial.
_STATES = {
    "good": ("done", "green"),
    "bad": ("differs", "red"),
    "invalid": ("failed", "yellow"),
    "running": ("running", "cyan"),
    "waiting": ("waiting", "dim"),
}
_SHOWN_GROUPS, _SHOWN_RUNNING = 12, 2
#: Off a terminal, how often a long stage says how far it has come.
_LOG_EVERY_S = 60


class ProgressDisplay(Progress):
    def __init__(self, console: Console, *, logs_stages: bool) -> None:
        self._console, self._logs_stages = console, logs_stages
        self._scanner = SecretScanner()  # These lines end up in the log of a CI job.
        columns = TextColumn("{task.description}", markup=False), BarColumn()
        self._bar = ProgressBar(*columns, TextColumn("{task.fields[count]}"), TimeElapsedColumn())
        self._stage, self._logged = Stage(""), 0.0
        self._warnings: set[str] = set()
        #: The latest status of each Trial that has a group, and since when it has had its state.
        self._trials: dict[str, tuple[TrialStatus, float]] = {}

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        is_logged = self._logs_stages and not self._console.is_interactive
        if what != self._stage.what:
            self._stage, self._logged = Stage(what), time.monotonic()
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._bar.add_task(what, total=None, count="")
            if is_logged:
                self.say(f"{what} ...")
        if count := self._stage.count_text(done, total):
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, count=count)
            if is_logged and time.monotonic() > self._logged + _LOG_EVERY_S:
                self._logged = time.monotonic()
                self.say(f"{what} ... {count}")

    def say(self, message: str) -> None:
        self._print(self._masked(shorten_hashes(message)[0]))

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            self._print(self._masked(f"warning: {message}", "yellow"))

    def trial(self, status: TrialStatus) -> None:
        if status.group and (
            status.name not in self._trials or self._trials[status.name][0] != status
        ):
            self._trials[status.name] = status, time.monotonic()
        is_in_table = status.group and self._console.is_interactive and status.state == "good"
        if status.result and not is_in_table:
            self._print(self._result_line(status))

    def _result_line(self, status: TrialStatus) -> Text:
        line = self._masked(f"{status.number:>3}  {status.name}: ")
        line.append(self._masked(status.result, _STATES[status.state][1]))
        cached = "cached" if status.is_cached else None
        left = f"about {status.left} left" if status.left else None
        if notes := ", ".join(filter(None, (status.run_id, cached, left))):
            line.append(f"  [{notes}]", "dim")
        return line

    def _masked(self, text: str, style: str = "") -> Text:
        return plain(self._scanner.text(text), style)

    def _print(self, line: Text) -> None:
        self._console.print(line, soft_wrap=True)

    def __rich__(self) -> RenderableType:
        """It is called from another thread, and so works on a copy."""
        groups: dict[str, list[tuple[TrialStatus, float]]] = {}
        for status, since in self._trials.copy().values():
            groups.setdefault(str(status.group), []).append((status, since))
        shown = list(groups)
        if len(shown) > _SHOWN_GROUPS:
            shown.sort(key=lambda group: all(s.state != "running" for s, _ in groups[group]))
        rows = [_group_row(group, groups[group]) for group in shown[:_SHOWN_GROUPS]]
        return Group(self._bar, grid(rows)) if rows else self._bar


def _group_row(group: str, trials: list[tuple[TrialStatus, float]]) -> list[Text]:
    counts = Counter[str](status.state for status, _ in trials)
    states = (
        Text(f"{counts[s]} {word}", style) for s, (word, style) in _STATES.items() if counts[s]
    )
    running = [
        f"{status.name.removeprefix(f'{group}, ')}, {duration_text(time.monotonic() - since)}"
        for status, since in trials
        if status.state == "running"
    ]
    detail = plain("; ".join(running[:_SHOWN_RUNNING]), "dim")
    return [plain(group, "bold"), Text(", ").join(states), detail]


@contextlib.contextmanager
def progress_display(*, logs_stages: bool = True) -> Iterator[Progress]:
    """Off a terminal, each stage of the work gets a line only if it `logs_stages`."""
    console = Console(stderr=True, highlight=False)
    display = ProgressDisplay(console, logs_stages=logs_stages)
    live = Live(display, console=console, transient=True, redirect_stdout=False)
    with live if console.is_interactive else contextlib.nullcontext():
        yield display
