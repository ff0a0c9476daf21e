"""The building blocks of terminal output. Text from users must always go through `plain`."""

import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ...model.gap import Gap
from ...text.ansi import printable

T = TypeVar("T")

STATUS_STYLES = {
    "finished": "green",
    "running": "cyan",
    "failed": "red",
    "killed": "yellow",
    "crashed": "red",
}
_PIPE_WIDTH, _KEPT_WIDTH = 200, 100


def width() -> int:
    """The width to print at. In a pipe it is large, so that `grep` gets whole lines."""
    return shutil.get_terminal_size((_PIPE_WIDTH, 0)).columns


def show(parts: Iterable[RenderableType], *, stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    stream.write(_rendered(parts, file=stream, width=width()))


def uncoloured_text(parts: Iterable[RenderableType]) -> str:
    """What `show` would print, for an answer that is kept."""
    return _rendered(parts, color_system=None, width=_KEPT_WIDTH)


def _rendered(parts: Iterable[RenderableType], **options: Any) -> str:
    console = Console(markup=False, emoji=False, highlight=False, **options)
    with console.capture() as capture:
        console.print(Group(*parts), crop=False)
    return re.sub(r"(?m) +$", "", capture.get())


def plain(value: object, style: str = "") -> Text:
    """The value as text, with its control characters spelled out."""
    return Text(printable(str(value)), style=style)


def heading(title: str) -> Text:
    return Text.assemble("\n", (title, "bold"))


def grid(rows: Iterable[Sequence[RenderableType]], indent: int = 2) -> RenderableType:
    """Aligned columns. Text that does not fit is wrapped, never cut off."""
    rows = list(rows)
    table = Table.grid(padding=(0, 2))
    for _ in range(max(map(len, rows), default=0)):
        table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    return Padding(table, (0, 0, 0, indent), expand=False)


def labelled_grid(facts: Iterable[tuple[str, object]], indent: int = 2) -> RenderableType:
    """A row for each label and its value. Empty values are left out."""
    return grid(([Text(label, "dim"), plain(value)] for label, value in facts if value), indent)


def shortened(
    items: Sequence[T], limit: int | None, indent: int = 2
) -> tuple[Sequence[T], list[Text]]:
    """The items to show, and a line that counts the rest. One item takes no more room than that."""
    if limit is None or len(items) <= limit + 1:
        return items, []
    more = f"{' ' * indent}and {len(items) - limit:,} more (--all shows them)"
    return items[:limit], [Text(more, "dim")]


def gap_lines(gaps: Sequence[Gap], limit: int | None = None) -> list[RenderableType]:
    if not gaps:
        return []
    shown, more = shortened(gaps, limit, indent=0)
    lines = [Text.assemble(plain(gap.what, "yellow"), ": ", plain(gap.why)) for gap in shown] + more
    title = heading("Gaps").append(" (what samerun could not record or check)", "dim")
    return [title, grid(("-", line) for line in lines)]
