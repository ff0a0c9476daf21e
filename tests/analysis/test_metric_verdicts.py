import math

import pytest

from samerun.analysis.metrics.restarts import with_folds_apart
from samerun.analysis.metrics.sequential import Look, looks_for
from samerun.config.suite import Criterion
from samerun.model.metrics import Series
from samerun.model.result import Result
from samerun.workflows.compare.verdict.metric import (
    SeedPair,
    criteria_for,
    judge_metric,
    summarise,
    summarize_run,
)
from samerun.workflows.compare.verdict.records import MetricVerdict
from samerun.workflows.compare.verdict.stopping import is_settled
from support.results import result as made
from support.results import trained

LOSS = Criterion("loss", "lower", 0.01)
BASE = [1.0, 1.1, 0.9, 1.2, 0.8]


def run(criterion, values, name=None):
    series = Series("logged")
    for value in values if isinstance(values, list) else [values]:
        series.add(None, value or 0)
    return summarize_run(
        Result({} if values is None else {name or criterion.metric: series}), [criterion]
    )


def judge(before, after, criterion=LOSS, look=None):
    sides = enumerate(zip(before, after, strict=True))
    pairs = [SeedPair(seed, run(criterion, a), run(criterion, b)) for seed, (a, b) in sides]
    return judge_metric("tiny", criterion, pairs, 0.95, look or Look(len(pairs)))


def shifted(*changes):
    return [value + change for value, change in zip(BASE, changes, strict=True)]


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (BASE, "identical"),
        (shifted(0.001, -0.002, 0.002, 0, 0.001), "same"),
        (shifted(0.004, 0.005, 0.005, 0.006, 0.005), "same"),  # Sure, and too small to matter.
        (shifted(0.05, 0.04, 0.06, 0.05, 0.05), "worse"),
        (shifted(-0.05, -0.04, -0.06, -0.05, -0.05), "better"),
        (shifted(0.3, -0.2, 0.2, -0.1, 0.1), "inconclusive"),  # Large, and not sure.
        (shifted(0.005, 0.013, 0.009, 0.007, 0.012), "inconclusive"),  # Sure, and perhaps small.
    ],
)
def test_a_verdict_follows_from_the_interval_and_the_tolerance(after, verdict):
    result = judge(BASE, after)
    assert result.verdict == verdict
    assert (result.seeds_needed or 0) > 5 if verdict == "inconclusive" else not result.seeds_needed


@pytest.mark.parametrize(
    ("seeds", "counts"), [(1, [1]), (3, [3]), (4, [3, 4]), (5, [3, 5]), (20, [3, 5, 10, 20])]
)
def test_the_looks_halve_the_seeds(seeds, counts):
    assert [look.seeds for look in looks_for(seeds)] == counts


@pytest.mark.parametrize(
    ("verdicts", "stops"),
    [
        (["worse", "inconclusive"], [3, 3, 100]),
        (["failed", "inconclusive"], [3, 3, 3]),
        (["identical"], [5, 10, 50]),
        (["identical", "same"], [5, 20, 50]),
        (["better"], [5, 20, 50]),
        (["better", "inconclusive"], [5, 20, 100]),
    ],
)
def test_a_pass_takes_more_seeds_than_a_failure(verdicts, stops):
    needed = {"inconclusive": 30}
    results = [MetricVerdict("tiny", LOSS, v, seeds_needed=needed.get(v)) for v in verdicts]
    assert stops == [
        next(look.seeds for look in looks_for(listed) if is_settled(results, look, listed))
        for listed in (5, 20, 100)
    ]


def test_the_looks_share_one_error_rate():
    for seeds in range(1, 1001):
        assert sum(1 - look.confidence(0.95) for look in looks_for(seeds)) == pytest.approx(0.05)


def test_an_early_look_leaves_open_what_may_yet_be_within_the_tolerance():
    after, early = shifted(0.010, 0.013, 0.009, 0.011, 0.012), looks_for(10)[1]
    assert judge(BASE, after).verdict == "worse"
    result = judge(BASE, after, look=early)
    assert (result.verdict, result.interval[0] > 0) == ("inconclusive", True)


def test_higher_may_be_better_and_the_reference_may_be_negative():
    reward = Criterion("reward", "higher", 0.01)
    before = [-value for value in BASE]
    assert judge(before, [v + 0.1 + v / 100 for v in before], reward).verdict == "better"
    assert judge(before, [v + v / 1000 for v in before], reward).verdict == "same"


def test_equal_ends_of_different_curves_are_not_identical():
    assert judge([[2.0, v, v] for v in BASE], [[3.0, v, v] for v in BASE]).verdict == "same"


def test_one_seed_is_inconclusive_unless_identical():
    assert judge([1.0], [1.0]).verdict == "identical"
    assert judge([1.0], [9.0])[2:5] == ("inconclusive", 1.0, 9.0)
    assert judge([[2.0, 1.0]], [[3.0, 1.0]]).verdict == "inconclusive"


def test_runs_that_ignore_their_seed_are_one_sample():
    result = judge([1.0] * 5, [2.0] * 5)
    assert (result.verdict, len(result.pairs)) == ("inconclusive", 1)
    assert "ignore their seed" in result.note


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, None])
def test_a_value_that_is_no_number_is_never_a_pass(bad):
    broken = [*BASE[:4], bad]
    assert judge(BASE, broken).verdict == "failed"
    assert judge(broken, broken).verdict == "inconclusive"
    assert judge(broken, BASE).verdict == "inconclusive"
    assert "seed 4" in judge(BASE, broken).note


def test_a_metric_that_no_run_has_is_named_beside_those_that_they_have():
    other = run(LOSS, 1.0, "val_loss")
    result = judge_metric("tiny", LOSS, [SeedPair(0, other, other)], 0.95, Look(1))
    assert (result.verdict, result.note) == (
        "inconclusive",
        "no run has this metric; they have val_loss",
    )


def test_a_candidate_that_stops_early_is_pointed_out():
    result = judge([[3.0, 2.0, v] for v in BASE], [[3.0, v] for v in BASE])
    assert result.note == "the reference ends at step 2, and the candidate at 1"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, 6),
        ({"summary": "best"}, 1),
        ({"summary": "best", "better": "higher"}, 100),
        ({"summary": "best", "better": "higher", "warmup": 1}, 9),
        ({"summary": "tail", "tail": 0.3}, 7),
        ({"summary": "tail", "tail": 2}, 6.5),
        ({"summary": "tail", "tail": 99}, 14.5),
        ({"summary": "mean", "warmup": 0.1}, 5),
        ({"summary": "mean", "warmup": 99}, 6),
    ],
)
def test_a_run_is_summarised_as_the_suite_says(fields, expected):
    values = [100, 1, 2, 3, 4, 5, 9, 8, 7, 6]
    assert summarise(values, LOSS._replace(**fields)) == pytest.approx(expected)


@pytest.mark.parametrize("summary", ["last", "best", "tail"])
def test_no_summary_hides_a_nan_but_the_warm_up_may(summary):
    values, criterion = [1.0, math.nan, 0.5], LOSS._replace(summary=summary)
    assert math.isnan(summarise(values, criterion))
    assert summarise(values, criterion._replace(warmup=2)) == 0.5


def verdicts(reference, candidate):
    """Each side makes a Result from what its seed adds to the loss."""
    runs = with_folds_apart([side(n / 1000) for n in range(3) for side in (reference, candidate)])
    criteria = criteria_for([LOSS], runs)
    digests = [summarize_run(one, criteria) for one in runs]
    pairs = [SeedPair(n, *digests[2 * n : 2 * n + 2]) for n in range(3)]
    return {
        one.metric: judge_metric("tiny", one, pairs, 0.95, Look(len(pairs))).verdict
        for one in criteria
    }


def overfitting(logged, steps, clock, every=1):
    """Its loss is lowest at step 40."""

    def side(seed):
        loss = [(n, abs(n - 40) + 1 + seed) for n in range(0, logged, every)]
        epochs = {"accuracy": [(n, 0.5) for n in range(steps // 10)]} if clock == "metric" else {}
        return made({"loss": loss, **epochs}, trained(steps) if clock == "optimizer" else ())

    return side


@pytest.mark.parametrize("clock", ["metric", "optimizer"])
def test_a_metric_that_stops_while_its_run_goes_on_does_not_pass(clock):
    whole, stopped = overfitting(100, 100, clock), overfitting(50, 100, clock)
    assert verdicts(whole, stopped) == verdicts(stopped, whole) == {"loss": "inconclusive"}
    assert verdicts(whole, overfitting(40, 90, clock)) == {"loss": "inconclusive"}


@pytest.mark.parametrize("clock", ["metric", "optimizer", None])
def test_a_shorter_run_and_another_interval_are_judged(clock):
    whole = overfitting(100, 100, clock)
    assert verdicts(whole, overfitting(50, 50, clock)) == {"loss": "better"}
    assert verdicts(whole, overfitting(100, 100, clock, every=20)) == {"loss": "better"}


def restarting(*stretches):
    points = [point for stretch in stretches for point in enumerate(stretch)]
    return lambda seed: made({"loss": [(step, value + seed) for step, value in points]})


def test_each_fold_of_one_curve_has_a_verdict():
    good, bad = [3, 2, 1], [8, 7, 6]
    assert verdicts(restarting(good, good, good), restarting(good, bad, good)) == {
        "loss": "identical",
        "loss#2": "worse",
        "loss#3": "identical",
    }


def test_epochs_whose_steps_start_again_are_one_curve():
    quick, slow = restarting([9, 7, 5], [5, 4, 3], [3, 3, 3]), restarting([9, 8, 7], [6, 4, 2])
    assert verdicts(quick, slow) == {"loss": "better"}
