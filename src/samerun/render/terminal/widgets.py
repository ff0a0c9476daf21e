"""The building blocks of what is printed. Users' text always goes through `plain`."""

import json
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ...model.gap import Gap
from ...model.run import Ending
from ...text.ansi import printable

STATUS_STYLES = {
    "finished": "green",
    "running": "cyan",
    "failed": "red",
    "killed": "yellow",
    "crashed": "red",
}
_SHORT_HASH = 7
_PIPE_WIDTH = 200


def width() -> int:
    """A pipe gets long lines whole, for `grep`, unless `COLUMNS` says otherwise."""
    return shutil.get_terminal_size((_PIPE_WIDTH, 0)).columns


def show(parts: Iterable[RenderableType], *, stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    console = Console(file=stream, width=width(), markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        console.print(Group(*parts), crop=False)
    stream.write(re.sub(r"(?m) +$", "", capture.get()))


def plain(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style=style)


def heading(title: str) -> Text:
    return Text.assemble("\n", (title, "bold"))


def grid(rows: Iterable[Sequence[Text | str]], indent: int = 2) -> RenderableType:
    """Aligned columns. What does not fit is folded, never cut."""
    rows = list(rows)
    table = Table.grid(padding=(0, 2))
    for _ in range(max(map(len, rows), default=0)):
        table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return Padding(table, (0, 0, 0, indent), expand=False)


def gap_lines(gaps: Sequence[Gap], limit: int | None = None) -> list[RenderableType]:
    if not gaps:
        return []
    lines = [Text.assemble(plain(gap.what, "yellow"), ": ", plain(gap.why)) for gap in gaps[:limit]]
    if len(lines) < len(gaps):
        lines.append(Text(f"and {len(gaps) - len(lines)} more (--all shows them)", "dim"))
    return [heading("Gaps"), grid(("-", line) for line in lines)]


def numbers(*values: float) -> list[str]:
    """Six digits, or as many more as it takes to tell different numbers apart."""
    exact = {repr(value) for value in values}
    for digits in range(6, 17):
        if len(set(texts := [f"{value:.{digits}g}" for value in values])) == len(exact):
            return texts
    return [repr(value) for value in values]


def shorten_hashes(*texts: str) -> list[str]:
    """Cut the hashes in some texts short, but never so that two different ones look alike."""
    pattern = re.compile(r"\b[0-9a-f]{32,64}\b")
    hashes = {found for text in texts for found in pattern.findall(text)}
    length = next(n for n in range(_SHORT_HASH, 65) if len({h[:n] for h in hashes}) == len(hashes))
    return [pattern.sub(lambda match: match[0][:length], text) for text in texts]


def value_text(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def command_text(command: Sequence[str]) -> str:
    return shlex.join(command) if command else "none"


def size_text(size_bytes: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size_bytes < 1024:
            return f"{size_bytes:.{0 if unit == 'B' else 1}f} {unit}"
        size_bytes /= 1024
    return f"{size_bytes:.1f} TiB"


def time_text(moment: float | None) -> str:
    try:
        return datetime.fromtimestamp(moment).strftime("%Y-%m-%d %H:%M") if moment else "unknown"
    except (OverflowError, OSError, ValueError):
        return "unknown"


def duration_text(seconds: float) -> str:
    for unit, length_s in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:.1f} {unit}"
    return f"{seconds:.1f} s"


def ending_text(ending: Ending) -> str:
    if ending.signal:
        known = {number.value: number.name for number in signal.Signals}
        return f"killed by {known.get(ending.signal, f'signal {ending.signal}')}"
    if ending.status == "failed":
        return f"failed with exit code {ending.exit_code}"
    return "crashed, leaving no ending" if ending.status == "crashed" else ending.status
