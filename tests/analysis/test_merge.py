from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun.analysis.metrics.merge import (
    PieceSummary,
    merge_attempts,
    merge_workers,
    summary_of_pieces,
)
from support.results import series


@pytest.mark.parametrize(
    ("earlier", "later", "whole"),
    [
        ([(1, 1), (2, 1), (3, 1)], [(2, 2)], [(1, 1), (2, 2)]),
        ([1, 1], [2], [(0, 1), (1, 1), (2, 2)]),
        ([(1, 1), (2, 1), (3, 1)], [9, (3, 2)], [(1, 1), (2, 1), (0, 9), (3, 2)]),
        ([(1, 1), (2, 1), (1, 1)], [(1, 2)], [(1, 1), (2, 1), (1, 1), (1, 2)]),
    ],
    ids=["steps", "counts", "a first point with no step", "steps per epoch"],
)
def test_a_resumed_curve(earlier, later, whole):
    assert list(merge_attempts(series(earlier), series(later))) == whole


EVEN_STEPS = st.builds(range, st.integers(0, 9), st.integers(10, 20), st.integers(1, 12))
COUNTS = st.lists(st.none(), min_size=1, max_size=4)


def pieces_of(steps):
    return st.lists(st.lists(steps, min_size=1, max_size=2), min_size=1, max_size=3)


def outline(steps):
    return PieceSummary(series((step, 7) for step in steps).summary(), lambda: steps[:2])


@given(pieces_of(EVEN_STEPS) | pieces_of(COUNTS))
def test_outlines_tell_what_the_points_would(attempts):
    curves = (
        merge_workers([series((s, 7) for s in steps) for steps in pieces]) for pieces in attempts
    )
    outlines = [list(map(outline, pieces)) for pieces in attempts]
    assert summary_of_pieces(outlines) == reduce(merge_attempts, curves).summary()


@pytest.mark.parametrize("earlier", [[0, 1, 2, 0, 1], [1, 10, 20], [5, 5, 6], [None, None]])
def test_outlines_do_not_guess_at_uneven_steps(earlier):
    assert summary_of_pieces([[outline(earlier)], [outline([1, 2])]]) is None
