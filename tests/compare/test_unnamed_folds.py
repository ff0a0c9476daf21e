"""A script may print its folds' scores one after the other, with nothing to tell them apart."""

import pytest

from support.environments import TESTS_OWN

SUITE = """
    [experiments.folds]
    command = "python train.py {{seed}}"
    seeds = [0, 1, 2]
    metrics.accuracy = {{ better = "higher", tolerance = 0.01{more} }}
"""
BY_HAND = """
    import sys
    for fold, score in enumerate({scores}):
        print({label}"accuracy", score + int(sys.argv[1]) / 1024)
"""
WITH_MODELS = """
    import sys, sklearn.dummy
    for score in {scores}:
        for _ in range({fits}):
            sklearn.dummy.DummyRegressor().fit([[0]], [score])
        print("accuracy", score + int(sys.argv[1]) / 1024)
    sklearn.dummy.DummyRegressor().fit([[0]], [0])
"""
FOLDS = [0.875, 0.9, 0.85]


def judged(project, script, before, after, more="", **fields):
    suite = SUITE.format(more=more)
    project.commit(
        files={"train.py": script.format(scores=before, **fields), "samerun.toml": suite}
    )
    project.write({"train.py": script.format(scores=after, **fields)})
    (result,) = project.json("compare", "--current-env", code=None)["results"]
    return result


@pytest.mark.parametrize("label", ["", "'step', fold, "], ids=["no-step", "step"])
def test_an_unchanged_last_fold_does_not_pass_for_the_others(project, label):
    result = judged(project, BY_HAND, FOLDS, [0.5, 0.5, 0.85], label=label)
    assert result["verdict"] == "inconclusive"
    assert "the mean of all goes from 0.876 to 0.6176" in result["note"]


@pytest.mark.parametrize(("summary", "verdict"), [("mean", "worse"), ("last", "same")])
def test_the_suite_settles_it(project, summary, verdict):
    more = f', summary = "{summary}"'
    assert judged(project, BY_HAND, FOLDS, [0.5, 0.5, 0.85], more, label="")["verdict"] == verdict


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (FOLDS, [0.876, 0.9, 0.85], "same"),
        ([0.5, 0.9, 0.9], [0.25, 0.5, 0.9], "same"),
        ([0.5, 0.8, 0.9], [0.25, 0.5, 0.901], "same"),
        (FOLDS, [0.875, 0.9, 0.5], "worse"),
    ],
    ids=["the-mean-passes", "converged", "a-training", "the-last-is-worse"],
)
def test_other_curves_are_judged_by_their_last_value(project, before, after, verdict):
    assert judged(project, BY_HAND, before, after, label="")["verdict"] == verdict


@pytest.mark.parametrize(("fits", "last"), [(1, 0.851), (2, 0.95)], ids=["same", "better"])
def test_a_model_for_each_score_is_a_sign_of_folds(project, fits, last):
    project.activate(TESTS_OWN)
    result = judged(project, WITH_MODELS, FOLDS, [0.5, 0.5, last], fits=fits)
    assert (result["verdict"], result["seeds_needed"]) == ("inconclusive", None)


ONE_MODEL = """
    import sys, sklearn.dummy
    sklearn.dummy.DummyRegressor().fit([[0]], [0])
    print("epoch 0 loss 1")
    for score in {scores}:
        print({between})
        print("accuracy", score + int(sys.argv[1]) / 1024)
"""


@pytest.mark.parametrize(
    ("between", "verdict"), [("'The next test set'", "inconclusive"), ("'epoch 1'", "same")]
)
def test_scores_after_the_last_step_are_those_of_several_test_sets(project, between, verdict):
    project.activate(TESTS_OWN)
    result = judged(project, ONE_MODEL, FOLDS, [0.5, 0.5, 0.851], between=between)
    assert result["verdict"] == verdict


ONE_MODEL_THAT_LOGS = """
    import sys, samerun, sklearn.dummy
    sklearn.dummy.DummyRegressor().fit([[0]], [0])
    samerun.log({before})
    for score in {scores}:
        samerun.log({between})
        samerun.log(dict(accuracy=score + int(sys.argv[1]) / 1024))
"""


@pytest.mark.parametrize(
    ("before", "between", "verdict"),
    [
        ("train_loss", "test_loss", "inconclusive"),
        ("train_loss", "train_loss", "same"),
        ("lr", "test_loss", "same"),
    ],
    ids=["after-training", "in-each-epoch", "no-training-loss"],
)
def test_so_are_those_that_are_logged_after_the_last_loss(project, before, between, verdict):
    project.activate(TESTS_OWN)
    script = ONE_MODEL_THAT_LOGS.replace("{before}", f"dict({before}=1)")
    result = judged(project, script, FOLDS, [0.5, 0.5, 0.851], between=f"dict({between}=1)")
    assert result["verdict"] == verdict
