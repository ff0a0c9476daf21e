"""Follows an edit to a file into later versions of that file."""

import difflib
from collections.abc import Sequence


def revert_edit(content: bytes, before: bytes, after: bytes) -> bytes | None:
    """The content without the edit from `before` to `after`. None if it lacks any of the edit.

    Unlike a merge, this is not hindered by changes to the lines next to the edit.
    """
    if content == after:
        return before
    # The empty lines at both ends give a removal at the start or the end two neighbours.
    old, new, lines = ([b"", *t.splitlines(keepends=True), b""] for t in (before, after, content))
    blocks = difflib.SequenceMatcher(None, new, lines).get_matching_blocks()
    position = {a + n: b + n for a, b, size in blocks for n in range(size)}
    for tag, start, end, low, high in difflib.SequenceMatcher(None, new, old).get_opcodes()[::-1]:
        if tag != "equal":
            # A removal holds for as long as the lines around it stay next to each other.
            anchors = range(start, end) if start < end else (start - 1, start)
            shifts = {
                position[anchor] - anchor if anchor in position else None for anchor in anchors
            }
            if len(shifts) > 1 or (shift := shifts.pop()) is None:
                return None
            lines[start + shift : end + shift] = old[low:high]
    return b"".join(lines)


def lines_moved(source: Sequence[bytes], target: Sequence[bytes]) -> bool:
    """Whether most lines that one file lost were added to another.

    Each file is given as its content before and after.
    """
    lost = _lines(source[0]) - _lines(source[1])
    gained = _lines(target[1]) - _lines(target[0])
    return 2 * len(lost & gained) >= len(lost) > 0


def _lines(content: bytes) -> set[bytes]:
    return {line.strip() for line in content.splitlines()} - {b""}
