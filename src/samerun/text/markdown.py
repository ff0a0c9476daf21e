"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from .ansi import printable


def escape(text: str) -> str:
    """Underscores within a word, as in a variable's name, mean nothing and are left alone."""
    return re.sub(r"([\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text))


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *([escape(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def code_block(lines: Iterable[str]) -> str:
    text = "\n".join(map(printable, lines))
    fence = "`" * max((3, *(len(run) + 1 for run in re.findall("`+", text))))
    return f"{fence}text\n{text}\n{fence}"


def folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
