"""How `replay` reaches its verdict, with a fake runner."""

import pytest

from samerun.model.progress import Progress
from samerun.trials.trial import TrialResult
from samerun.workflows.replay import ReplayOptions, plan_replay, replay


@pytest.fixture
def replayed(runner):
    """Replays a run whose loss was 1, and whose script now does as `train` does."""

    def replayed(train, **options):
        runner.train = lambda *_: 1.0
        run, options = runner.record("first", {"train.py": ""}), ReplayOptions(**options)
        runner.train = train
        return replay(run, plan_replay(run, options), options, runner, Progress())

    return replayed


@pytest.mark.parametrize(
    ("loss", "verdict"), [(1.0, "identical"), (1 + 1e-9, "close"), (1.1, "diverged")]
)
def test_a_trial_that_counts_is_judged_by_its_result(replayed, loss, verdict):
    assert replayed(lambda *_: loss).verdict == verdict


def test_a_trial_that_crashes_has_failed(replayed):
    def train(*_):
        raise RuntimeError("out of memory")

    answer = replayed(train)
    assert (answer.verdict, answer.ending.error) == ("failed", "RuntimeError: out of memory")


@pytest.mark.parametrize(
    ("flaw", "problem"),
    [({"prefix": "/other"}, "another environment"), ({"is_timed_out": True}, "time limit")],
)
def test_equal_numbers_from_a_trial_that_does_not_count_prove_nothing(
    replayed, runner, flaw, problem
):
    run = runner.run
    runner.run = lambda *arguments: run(*arguments)._replace(**flaw)
    answer = replayed(lambda *_: 1.0)
    assert answer.verdict == answer.judgement.verdict == "unverified"
    assert problem in answer.problem


def test_a_trial_that_cannot_be_built_is_unverified(replayed, runner):
    runner.run = lambda *_: TrialResult(problem="no such release", fix="choose another")
    answer = replayed(None)
    assert (answer.verdict, answer.problem, answer.run_id) == (
        "unverified",
        "no such release",
        None,
    )


def test_a_variable_that_was_asked_for_explains_the_difference(replayed):
    answer = replayed(lambda _, setup: float(setup.variables["LR"]), variables={"LR": "2"})
    assert (answer.verdict, answer.is_unexplained) == ("diverged", False)
    assert [(change.name, change.b) for change in answer.asked] == [("LR", "2")]
