"""A comparison's progress on standard error: a live table on a terminal, and lines elsewhere."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ...scanning.scanner import SecretScanner
from ...text.plural import count
from ...workflows.compare.schedule import Slot
from ...workflows.compare.trial_runs import Made
from ..formatting import duration_text, shorten_hashes
from .widgets import grid, plain

_STYLES = {"done": "green", "failed": "red", "running": "cyan", "waiting": "dim"}
_SHOWN_ROWS = 12


class BoardDisplay:
    """A `Board`."""

    def __init__(self, console: Console) -> None:
        self._console, self._spinner = console, Spinner("dots")
        self._scanner = SecretScanner()  # These lines end up in the log of a CI job.
        self._what: str | None = None
        self._states: dict[Slot, str] = {}
        self._began: dict[Slot, float] = {}

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        if what != self._what and not self._console.is_interactive:
            self._say(f"{what} ...")
        self._what = what

    def warn(self, message: str) -> None:
        self._say(f"warning: {message}", "yellow")

    def queued(self, slots: Sequence[Slot]) -> None:
        reasons = Counter((slot.experiment.name, slot.contender.role, slot.miss) for slot in slots)
        for (experiment, role, miss), number in reasons.items():
            line = f"{experiment}, {role}: {count(number, 'run')} to make ({miss})"
            self._say(shorten_hashes(line)[0], "dim")
        self._states.update(dict.fromkeys(slots, "waiting"))
        self._what = "Running"

    def advanced(self, slot: Slot) -> None:
        self._states[slot] = "running"
        self._began.setdefault(slot, time.monotonic())

    def ended(self, slot: Slot, made: Made) -> None:
        self._states[slot] = "failed" if made.problem else "done"
        self._began.pop(slot, None)
        if made.problem or not self._console.is_interactive:
            ended = sum(state in ("done", "failed") for state in self._states.values())
            said = (made.stored and made.stored.run.info.id, made.problem or "finished")
            line = f"[{ended}/{len(self._states)}] {slot.name}: {', '.join(filter(None, said))}"
            self._say(line, "red" if made.problem else "")

    def _say(self, line: str, style: str = "") -> None:
        self._console.print(plain(self._scanner.text(line), style), soft_wrap=True)

    def __rich__(self) -> RenderableType:
        """It is called from another thread, and so works on copies."""
        rows: dict[tuple[str, str], dict[Slot, str]] = {}
        for slot, state in self._states.copy().items():
            rows.setdefault((slot.experiment.name, slot.contender.role), {})[slot] = state
        shown = list(rows)
        if len(shown) > _SHOWN_ROWS:
            shown = sorted(rows, key=lambda row: "running" not in rows[row].values())[:_SHOWN_ROWS]
        self._spinner.text = plain(self._what or "")
        table = grid([plain(row[0], "bold"), row[1], *self._cells(rows[row])] for row in shown)
        return Group(self._spinner, table)

    def _cells(self, states: dict[Slot, str]) -> list[Text]:
        counts, began, now = Counter(states.values()), self._began.copy(), time.monotonic()
        parts = (
            Text(f"{counts[state]} {state}", style)
            for state, style in _STYLES.items()
            if counts[state]
        )
        running = [f"seed {s.seed}, {duration_text(now - began[s])}" for s in states if s in began]
        return [Text(", ").join(parts), *[Text("; ".join(running[:2]), "dim")] * bool(running)]


@contextlib.contextmanager
def board_display() -> Iterator[BoardDisplay]:
    console = Console(stderr=True, highlight=False)
    board = BoardDisplay(console)
    live = Live(board, console=console, transient=True, redirect_stdout=False)
    with live if console.is_interactive else contextlib.nullcontext():
        yield board
