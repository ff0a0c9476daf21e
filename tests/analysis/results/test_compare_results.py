import math
import statistics
from math import inf, nan

import pytest

from samerun.analysis.metrics.merge import merge_workers
from samerun.model.gap import Gap
from samerun.model.result import Result
from samerun.model.run import Ending
from samerun.model.weights import Fingerprint
from support.results import judged, result, series, trained

LOSSES = [2 / (step + 1) + step % 3 / 10 for step in range(60)]


def unjudged(judgement):
    return [(one.metric, one.why) for one in judgement.unjudged]


@pytest.mark.parametrize(
    ("a", "b", "verdict", "step"),
    [
        ([1, nan, inf], [1, nan, inf], "identical", None),
        ([1, 2], [1, 2 + 1e-9], "close", 1),
        ([0.0], [-0.0], "close", 0),
        ([2**70], [2**70 + 1], "close", 0),
        ([1, 2, 3], [1, 2 + 1e-9, 4], "diverged", 1),
        ([1, nan], [1, 2], "diverged", 1),
        ([inf], [1e308], "diverged", 0),
        ([1, 2], [1, 2, 3], "diverged", 2),
        ([(5, 1), (5, 2), (6, 3)], [(5, 1), (5, 9), (6, 3)], "diverged", 5),
        ([(0, 1), (1, 2), (2, 3)], [(0, 1), (2, 3)], "identical", None),
        ([(0, 1), (2, 3)], [(0, 1), (1, 2), (2, 4)], "diverged", 2),
        ([(n, n) for n in range(9)], [(n, n) for n in range(9) if n != 4], "diverged", 4),
    ],
)
def test_the_verdict_and_its_step(a, b, verdict, step):
    for judgement in judged({"loss": a}, {"loss": b}), judged({"loss": b}, {"loss": a}):
        assert judgement.verdict == verdict
        assert (judgement.divergence and judgement.divergence.step) == step


def test_nan_against_a_number_passes_no_tolerance():
    assert judged({"loss": [nan]}, {"loss": [1]}, rtol=1e9).verdict == "diverged"


def test_the_earliest_metric_is_named():
    a, b = {"loss": [1, 1, 1], "norm": [1, 1, 1]}, {"loss": [1, 1, 2], "norm": [1, 2, 2]}
    assert judged(a, b).divergence[:4] == ("norm", 1, 1, 2)


def test_a_final_score_with_no_step_is_not_the_first_to_diverge():
    found = judged({"loss": [1, 2, 3], "score": [1]}, {"loss": [1, 2, 4], "score": [2]}).divergence
    assert (found.metric, found.step) == ("loss", 2)


def test_the_order_in_which_workers_logged_does_not_count():
    a, b = (
        merge_workers([series([1, 2]), series([3])]),
        merge_workers([series([3, 1]), series([2])]),
    )
    assert judged(Result({"score": a}), Result({"score": b})).verdict == "identical"


def test_what_is_left_out_is_named_and_can_be_counted():
    a, b = (
        result(
            {"loss": [1], "dt": [n], "noise": [n], "noise#2": [n]},
            metric_kinds={"dt": "measurement"},
        )
        for n in (1, 2)
    )
    judgement = judged(a, b, ignore=["noise"])
    assert judgement.verdict == "identical"
    assert unjudged(judgement) == [
        ("dt", "measurement"),
        ("noise", "ignored"),
        ("noise#2", "ignored"),
    ]
    assert judged(a, b, ignore=["noise"], judge=["dt"]).divergence.metric == "dt"


def test_a_name_alone_neither_clears_nor_blames():
    a, b = (
        result({"loss": [1], "speed": [n]}, metric_kinds={"speed": "undecided"}) for n in (1, 2)
    )
    assert (judged(a, b).verdict, unjudged(judged(a, b))) == (
        "unverified",
        [("speed", "undecided")],
    )
    assert judged(a, a).verdict == "identical"


def test_equal_timings_are_no_evidence():
    timed = result({"step_time": [1]}, metric_kinds={"step_time": "measurement"})
    assert (judged(timed, timed).verdict, judged(timed, timed).evidence) == ("unverified", ())


def test_a_metric_that_one_side_lacks_or_stops_logging_is_a_finding():
    whole = {"loss": [3, 2, 1], "reward": [1, 2, 3]}
    lacking, stopping = judged(whole, {"loss": [3, 2, 1]}), judged(whole, {**whole, "reward": [1]})
    assert (lacking.verdict, lacking.finding, lacking.only_in) == (
        "diverged",
        "missing",
        (("reward",), ()),
    )
    assert (stopping.finding, stopping.divergence[:4]) == ("missing", ("reward", 1, 2, None))


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (Ending("finished", 0), Ending("failed", 1), "diverged"),
        (Ending("failed", 1), Ending("failed", 1, error="OSError"), "diverged"),
        (Ending("failed", 1), Ending("failed", 1, error="OSError", was_caught=True), "identical"),
        (
            Ending("failed", 1, error="KeyError: 'a'"),
            Ending("failed", 1, error="OSError"),
            "diverged",
        ),
        (Ending("failed", 1, error="at 0x12"), Ending("failed", 1, error="at 0x34"), "identical"),
        (Ending("finished", 0), Ending("running"), "unverified"),
    ],
)
def test_how_the_runs_ended_counts(a, b, verdict):
    assert judged(*(result({"loss": [1]}, ending=ending) for ending in (a, b))).verdict == verdict


@pytest.mark.parametrize("other", [1, 2])
def test_a_damaged_record_can_neither_pass_nor_diverge(other):
    damaged = result({"loss": [1]}, gaps=(Gap("damaged", "a damaged file", "it is empty"),))
    assert judged(damaged, {"loss": [other]}).verdict == "unverified"


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ({"accuracy": [1]}, {"accuracy": [1]}, "diverged"),
        ({"loss": [3, 2]}, {"loss": [3, 2]}, "diverged"),
        ({"loss": [3]}, {"loss": [3 + 1e-9]}, "diverged"),
        ({"lr": [3, 2]}, {"lr": [3, 2 + 1e-9]}, "diverged"),
        ({}, {}, "diverged"),
        ({"loss": [3, 2]}, {"loss": [3, 2 + 1e-9]}, "close"),
    ],
)
def test_other_weights_are_close_only_where_a_loss_shows_how_little_they_differ(a, b, verdict):
    judgement = judged(result(a, trained(20)), result(b, trained(20, differing_from=10)))
    assert (judgement.verdict, judgement.final_model) == (verdict, "different")
    assert (
        judgement.divergence.last_equal_optimizer_step,
        judgement.divergence.optimizer_step,
    ) == (9, 10)


def test_a_score_that_differs_under_equal_weights_is_a_finding():
    judgement = judged(*(result({"accuracy": [value]}, trained(20)) for value in (0.9, 0.3)))
    assert (judgement.verdict, judgement.final_model) == ("diverged", "identical")
    assert judgement.is_training_same


@pytest.mark.parametrize(
    "fields",
    [
        {"has_final_weights": False},
        {"gaps": (Gap("weights", "fingerprints of some tensors", "they are sparse"),)},
    ],
)
def test_the_final_model_is_not_called_identical_unseen(fields):
    assert judged(result({}, trained(20), **fields), result({}, trained(20))).final_model is None


@pytest.mark.parametrize(("saves", "final_model"), [(3, "identical"), (9, None)])
def test_of_many_saves_the_last_may_have_no_fingerprint(saves, final_model):
    saved = result({}, [Fingerprint(f"save {n}", 0, ("w",), f"{n:016x}") for n in range(saves)])
    assert judged(saved, saved).final_model == final_model


def test_a_resumed_run_is_compared_by_its_final_weights():
    whole, last = result({"accuracy": [1]}, trained(20)), trained(20)[-1]._replace(step=5)
    for sums, verdict in ((last.sums, "identical"), ("f" * 16, "diverged")):
        merge_attempts = result({"accuracy": [1]}, [last._replace(sums=sums)], is_resumed=True)
        assert judged(whole, merge_attempts).verdict == verdict


@pytest.mark.parametrize("has_weights", [False, True])
def test_a_run_that_only_goes_on_longer_is_said_to(has_weights):
    a, b = (
        result({"loss": LOSSES[:steps], "test_loss": [1 / steps]}, trained(steps) * has_weights)
        for steps in (20, 30)
    )
    judgement = judged(a, b)
    assert (judgement.verdict, judgement.finding, judgement.longer) == ("diverged", "longer", 1)
    assert judgement.divergence[:2] == ("loss", 20)


def test_a_run_that_crashed_early_differs_in_its_ending_first_of_all():
    crashed = result({"loss": LOSSES[:5]}, ending=Ending("failed", 1))
    judgement = judged({"loss": LOSSES, "accuracy": [1]}, crashed)
    assert (judgement.finding, judgement.divergence.step) == ("ending", 5)


def test_more_steps_are_a_finding_though_the_one_score_is_equal():
    a, b = (result({"accuracy": [1]}, trained(steps)) for steps in (20, 30))
    assert judged(a, b).finding == "longer"


def geometric_mean(window):
    return math.exp(statistics.fmean(map(math.log, window)))


def logged_every(interval, summary, clock):
    ends = range(interval, len(LOSSES) + 1, interval)
    return [(clock(end), round(summary(LOSSES[end - interval : end]), 4)) for end in ends]


@pytest.mark.parametrize("clock", [int, lambda end: None, lambda end: (end - 1) // 30])
@pytest.mark.parametrize("summary", [statistics.fmean, sum, geometric_mean, lambda some: some[-1]])
def test_another_logging_interval_is_no_other_training(summary, clock):
    fine, coarse = (logged_every(interval, summary, clock) for interval in (5, 10))
    a, b = (result({"loss": points}, trained(60), "printed") for points in (fine, coarse))
    assert (judged(a, b).verdict, unjudged(judged(a, b))) == ("identical", [("loss", "interval")])

    coarse[3] = coarse[3][0], coarse[3][1] + 0.002
    judgement = judged(a, result({"loss": coarse}, trained(60), "printed"))
    assert (judgement.verdict, judgement.is_training_same) == ("diverged", True)


def test_intervals_need_not_divide_one_another():
    a, b = ({"loss": list(enumerate(LOSSES))[::interval]} for interval in (2, 3))
    assert (judged(a, b).verdict, unjudged(judged(a, b))) == ("identical", [("loss", "interval")])


@pytest.mark.parametrize(("first", "intervals"), [(0, (10, 13)), (1, (10, 13)), (0, (6, 8))])
def test_few_shared_steps_speak_for_a_curve_only_under_equal_weights(first, intervals):
    a, b = (
        {"loss": list(enumerate(LOSSES[:47], 1 - first))[first * (n - 1) :: n]} for n in intervals
    )
    assert (judged(a, b).verdict, unjudged(judged(a, b))) == ("unverified", [("loss", "sparse")])
    assert judged(result(a, trained(47)), result(b, trained(47))).verdict == "identical"


@pytest.mark.parametrize(
    ("end", "verdict"), [(LOSSES[-1], "identical"), (nan, "unverified"), (1.5, "unverified")]
)
def test_what_follows_the_last_shared_step_must_go_on_as_before(end, verdict):
    points = list(enumerate([*LOSSES[:-1], end]))
    assert judged({"loss": points[::10]}, {"loss": points}).verdict == verdict


def test_equal_weights_do_not_excuse_a_score_that_ends_in_nan():
    points = list(enumerate([*LOSSES[:-1], nan]))
    a, b = (result({"loss": some}, trained(60)) for some in (points[::10], points))
    assert judged(a, b).verdict == "unverified"


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ("request id 9f3ab2c47d1e4f00", "request id aacdeffa00b1c2d3", "identical"),
        (
            "at 123E4567-e89b-12d3-a456-42661417abcd",
            "at ffffffff-aaaa-4bbb-8ccc-d0d0d0d0d0d0",
            "identical",
        ),
        ("(Request ID: req_Zk3mQ)", "(Request ID: req_9Hpwx)", "identical"),
        ("token q7Lm2Xp9Rt in tmpab_cdxyz.csv", "token 4Wz8Kd1n in tmpk3j9qwer.csv", "identical"),
        ("no BatchNorm2d", "no InstanceNorm2d", "diverged"),
        ("no layer1_weight", "no layer1_bias", "diverged"),
        ("the id column is bad", "the id label is bad", "diverged"),
    ],
)
def test_an_id_in_an_error_makes_no_other_crash(a, b, verdict):
    runs = (result({"loss": [1]}, ending=Ending("failed", 1, error=text)) for text in (a, b))
    assert judged(*runs).verdict == verdict


def test_close_weights_come_with_what_is_not_known_of_them():
    a = result({"loss": [3, 2]}, trained(20))
    b = result({"loss": [3, 2 + 1e-9]}, trained(20, differing_from=10))
    assert [gap.what for gap in judged(a, b).gaps] == ["how far apart the weights are"]


@pytest.mark.parametrize(
    ("second_starts_from", "first", "step"), [(10, "initial-weights", 0), (1, "weights", 1)]
)
def test_a_second_optimizers_initial_weights_come_first_unless_the_first_one_trained_them(
    second_starts_from, first, step
):
    def gan(offset):
        rows = [(0, 0, 0), (0, 1, 1), (1, 0, second_starts_from), (1, 1, 11), (0, 2, 2)]
        return [
            Fingerprint(f"optimizer {n}", at, ("weight",), f"{value and value + offset:016x}")
            for n, at, value in rows
        ]

    found = judged(result({}, gan(0)), result({}, gan(100))).divergence
    assert (found.first, found.optimizer_step) == (first, step)


@pytest.mark.parametrize(
    ("start", "earlier_steps", "first"),
    [(0, 0, "initial-weights"), (0, 20, "initial-weights"), (1, 0, "weights")],
    ids=["fresh", "resumed", "built-in-its-first-step"],
)
def test_only_weights_from_before_any_step_are_initial(start, earlier_steps, first):
    a, b = (
        result({}, [one.after(earlier_steps) for one in trained(3, differing_from)[start:]])
        for differing_from in (None, 0)
    )
    assert judged(a, b).divergence.first == first


def test_an_identical_verdict_names_the_outputs_that_differ():
    a, b = (
        result(
            {"loss": [1, 2]},
            outputs={"model.npz": side, "log": side, "same": "1", f"{side}.csv": side, "big": None},
        )
        for side in "ab"
    )
    judgement = judged(a, b, ignore=("log",))
    assert judgement.verdict == "identical"
    assert [one[:2] for one in judgement.unjudged] == [("model.npz", "output")]
    assert judged(a, b._replace(metrics={"loss": series([1, 3])})).unjudged == ()
