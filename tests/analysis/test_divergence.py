from functools import reduce
from math import inf, nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun.analysis.divergence import judge
from samerun.analysis.series import Outline, pooled, resumed, summary_of_pieces
from samerun.model.metrics import Series
from samerun.model.run import Ending

FINISHED = Ending("finished", 0)


def series(points, evidence="logged"):
    made = Series(evidence)
    for point in points:
        made.add(*(point if isinstance(point, tuple) else (None, point)))
    return made


def judged(a, b, endings=(FINISHED, FINISHED), **options):
    sides = ({name: series(points) for name, points in side.items()} for side in (a, b))
    return judge(tuple(sides), endings, **options)


@pytest.mark.parametrize(
    ("a", "b", "verdict", "step"),
    [
        ([1, nan, inf], [1, nan, inf], "identical", None),
        ([1, 2], [1, 2 + 1e-9], "close", 1),
        ([0.0], [-0.0], "close", 0),
        ([1, 2, 3], [1, 2 + 1e-9, 4], "diverged", 1),
        ([1, nan], [1, 2], "diverged", 1),
        ([inf], [1e308], "diverged", 0),
        ([1, 2], [1, 2, 3], "diverged", 2),
        ([(5, 1), (5, 2), (6, 3)], [(5, 1), (5, 9), (6, 3)], "diverged", 5),
        ([(0, 1), (1, 2), (2, 3)], [(0, 1), (2, 3)], "identical", None),
        ([(0, 1), (2, 3)], [(0, 1), (1, 2), (2, 4)], "diverged", 2),
    ],
)
def test_the_verdict_and_its_step(a, b, verdict, step):
    judgement = judged({"loss": a}, {"loss": b})
    assert (judgement.verdict, judgement.divergence and judgement.divergence.step) == (
        verdict,
        step,
    )


def test_nan_against_a_number_passes_no_tolerance():
    assert judged({"loss": [nan]}, {"loss": [1]}, rtol=1e9).verdict == "diverged"


def test_the_earliest_metric_is_named():
    found = judged(
        {"loss": [1, 1, 1], "norm": [1, 1, 1]}, {"loss": [1, 1, 2], "norm": [1, 2, 2]}
    ).divergence
    assert (found.metric, found.step, found.a, found.b) == ("norm", 1, 1, 2)


def test_measurements_and_ignored_metrics_never_diverge():
    a, b = ({"loss": [1], "Perf/MFU": [n], "noise": [n]} for n in (1, 2))
    assert judged(a, b, ignore=["noise"]).verdict == "identical"


def test_nothing_to_compare_is_never_called_identical():
    judgement = judged({"loss": [1], "step_time": [1]}, {"error": [1], "step_time": [1]})
    assert (judgement.verdict, judgement.evidence) == ("unverified", ())
    assert "in one run only" in judgement.gaps[0].why


def test_a_failure_diverges_from_a_success_and_a_live_run_is_not_judged():
    assert (
        judged({"loss": [1]}, {"loss": [1]}, (FINISHED, Ending("failed", 1))).verdict == "diverged"
    )
    assert (
        judged({"loss": [1, 2]}, {"loss": [1]}, (FINISHED, Ending("running"))).verdict
        == "unverified"
    )


def test_the_order_in_which_workers_logged_does_not_count():
    a, b = pooled([series([1, 2]), series([3])]), pooled([series([3, 1]), series([2])])
    assert judge(({"score": a}, {"score": b}), (FINISHED, FINISHED)).verdict == "identical"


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
    assert list(resumed(series(earlier), series(later))) == whole


def test_a_final_score_with_no_step_is_not_the_first_to_diverge():
    found = judged({"loss": [1, 2, 3], "score": [1]}, {"loss": [1, 2, 4], "score": [2]}).divergence
    assert (found.metric, found.step) == ("loss", 2)


EVEN_STEPS = st.builds(range, st.integers(0, 9), st.integers(10, 20), st.integers(1, 12))
COUNTS = st.lists(st.none(), min_size=1, max_size=4)


def pieces_of(steps):
    return st.lists(st.lists(steps, min_size=1, max_size=2), min_size=1, max_size=3)


def outline(steps):
    return Outline(series((step, 7) for step in steps).summary(), lambda: steps[:2])


@given(pieces_of(EVEN_STEPS) | pieces_of(COUNTS))
def test_outlines_tell_what_the_points_would(attempts):
    curves = (pooled([series((s, 7) for s in steps) for steps in pieces]) for pieces in attempts)
    outlines = [list(map(outline, pieces)) for pieces in attempts]
    assert summary_of_pieces(outlines) == reduce(resumed, curves).summary()


@pytest.mark.parametrize("earlier", [[0, 1, 2, 0, 1], [1, 10, 20], [5, 5, 6], [None, None]])
def test_outlines_do_not_guess_at_uneven_steps(earlier):
    assert summary_of_pieces([[outline(earlier)], [outline([1, 2])]]) is None
