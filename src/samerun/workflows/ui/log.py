"""A part of a run's log: its end, the lines that hold a text, or those around one line."""

import collections
from collections.abc import Iterator

from ...model.named_tuple import NamedTuple
from ...runs.logs import log_of
from ...runs.open import StoredRun
from ...text.ansi import strip_control_codes

SHOWN_LINES = 1000


class Excerpt(NamedTuple):
    #: Each with its number, which is not known at the end of a log that was not read whole.
    lines: list[tuple[int | None, str]]
    #: There are more lines of that kind.
    is_cut: bool


def log_excerpt(
    stored: StoredRun, *, search: str = "", around: int | None = None, rank: int | None = None
) -> Excerpt:
    """A search takes either case, and gives the last matches."""
    attempt = stored.run.last
    if not search and around is None:
        text = "".join(log_of(stored, attempt, tail=SHOWN_LINES + 1, rank=rank))
        lines = _lines(text)
        is_cut = len(lines) > SHOWN_LINES
        numbered = enumerate(lines[-SHOWN_LINES:], 1)
        return Excerpt([(None if is_cut else n, line) for n, line in numbered], is_cut)
    blocks = log_of(stored, attempt, rank=rank)
    found = _matches(blocks, search.lower()) if around is None else _around(blocks, around)
    last = list(collections.deque(found, maxlen=SHOWN_LINES + 1))
    return Excerpt([*last[-SHOWN_LINES:]], len(last) > SHOWN_LINES)


def _matches(blocks: Iterator[str], text: str) -> Iterator[tuple[int, str]]:
    first = 1
    for block in blocks:
        if "\x1b" in block or text in block.lower():
            yield from (one for one in enumerate(_lines(block), first) if text in one[1].lower())
        first += block.count("\n")


def _around(blocks: Iterator[str], number: int) -> Iterator[tuple[int, str]]:
    first, wanted = 1, range(number - SHOWN_LINES // 10, number + SHOWN_LINES // 10)
    for block in blocks:
        end = first + block.count("\n")
        if end > wanted.start:
            yield from (one for one in enumerate(_lines(block), first) if one[0] in wanted)
        if (first := end) >= wanted.stop:
            return


def _lines(block: str) -> list[str]:
    return strip_control_codes(block, colours=False).split("\n")[:-1]
