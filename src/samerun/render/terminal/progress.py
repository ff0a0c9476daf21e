"""Progress on standard error: a bar on a terminal, and one line per stage elsewhere."""

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar

from .widgets import plain


class ProgressDisplay:
    """An `Progress` for Trials."""

    def __init__(self, bar: ProgressBar) -> None:
        self._bar, self.console = bar, bar.console
        self._what: str | None = None
        self._task: TaskID | None = None

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        if what != self._what or self._task is None:
            if self._task is not None:
                self._bar.remove_task(self._task)
            self._what, self._task = what, self._bar.add_task(what, total=None, count="")
            if self._bar.disable:
                self._bar.console.print(plain(f"{what} ..."), soft_wrap=True)
        if total:
            self._bar.update(self._task, completed=done, total=total, count=f"{done:,}/{total:,}")

    def warn(self, message: str) -> None:
        self._bar.console.print(plain(f"warning: {message}", "yellow"), soft_wrap=True)


@contextlib.contextmanager
def progress_display() -> Iterator[ProgressDisplay]:
    console = Console(stderr=True, highlight=False)
    bar = ProgressBar(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_interactive,
    )
    with contextlib.nullcontext() if bar.disable else bar:
        yield ProgressDisplay(bar)
