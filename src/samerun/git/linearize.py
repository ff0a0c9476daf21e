"""Turns a history with merges into one line of states, each of which adds or undoes one commit.

A binary search of m states takes ⌈log2 m⌉ Trials whatever the shape of the history. And unlike the
commits of a branch that forked before GOOD, no state lacks what GOOD already had.
"""

from collections.abc import Iterator, Mapping, Sequence

from ..model.named_tuple import NamedTuple

Parents = Mapping[str, Sequence[str]]


class HistoryStep(NamedTuple):
    commit: str
    #: GOOD has the commit and BAD lacks it, so the step takes it away.
    undone: bool
    #: The commits whose merge is the state after the step.
    heads: tuple[str, ...]


def linearize(good: str, bad: str, bases: Sequence[str], parents: Parents) -> list[HistoryStep]:
    """The steps from GOOD back to the merge `bases`, and on to BAD.

    `parents` has every commit that only one of the two has, and no other.
    """
    back = list(_oldest_first(good, bases, parents))
    before = [tuple(bases), *(heads for _, heads in back)]
    undoing = [
        HistoryStep(commit, True, heads) for (commit, _), heads in zip(back, before, strict=False)
    ]
    forward = (
        HistoryStep(commit, False, heads) for commit, heads in _oldest_first(bad, bases, parents)
    )
    return [*reversed(undoing), *forward]


def _oldest_first(
    tip: str, bases: Sequence[str], parents: Parents
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each commit with the heads after it.

    A commit comes after its parents, and a merged branch just before its merge.
    """
    heads, seen = tuple(bases), set[str]()
    waiting = [(tip, False)]
    while waiting:
        commit, is_ready = waiting.pop()
        if is_ready:
            heads = (*(head for head in heads if head not in parents[commit]), commit)
            yield commit, heads
        elif commit in parents and commit not in seen:
            seen.add(commit)
            waiting += [(commit, True), *((parent, False) for parent in parents[commit][::-1])]
