"""An edit to a file, followed into later contents of that file."""

import difflib
from collections.abc import Sequence


def revert_edit(content: bytes, before: bytes, after: bytes) -> bytes | None:
    """The content without the edit from `before` to `after`. None unless it has all of the edit.

    Unlike a merge, this is not hindered by changes to the lines next to the edit.
    """
    if content == after:
        return before
    old, new, lines = ([b"", *t.splitlines(keepends=True), b""] for t in (before, after, content))
    blocks = difflib.SequenceMatcher(None, new, lines).get_matching_blocks()
    place = {a + n: b + n for a, b, size in blocks for n in range(size)}
    for tag, start, end, low, high in difflib.SequenceMatcher(None, new, old).get_opcodes()[::-1]:
        if tag != "equal":
            # A removal holds for as long as the lines around it stay next to each other.
            marks = range(start, end) if start < end else (start - 1, start)
            shifts = {place[mark] - mark if mark in place else None for mark in marks}
            if len(shifts) > 1 or (shift := shifts.pop()) is None:
                return None
            lines[start + shift : end + shift] = old[low:high]
    return b"".join(lines)


def lines_moved(source: Sequence[bytes], target: Sequence[bytes]) -> bool:
    """Whether most lines that one file lost came to another. Each is given before and after."""
    a, b, c, d = ({*map(bytes.strip, t.splitlines())} - {b""} for t in (*source, *target))
    return 2 * len((a - b) & (d - c)) >= len(a - b) > 0
