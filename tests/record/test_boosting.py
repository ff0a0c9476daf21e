"""LightGBM, XGBoost, CatBoost and scikit-learn, in a script that prints nothing and does not know samerun."""

import json
import time

import numpy
import pytest
import xgboost
from sklearn import base, pipeline

from samerun.record.integrations import sklearn as sklearn_hooks
from samerun.record.integrations.xgboost import _ROUNDS_PER_SLICE, _learned, _plain_trees
from support.environments import TESTS_OWN
from support.searching import bisect, record

TRAIN = """
    import os, pickle, lightgbm, numpy, xgboost
    from sklearn import ensemble, linear_model, model_selection, pipeline, preprocessing
    x = numpy.random.default_rng(0).normal(size=(200, 4))
    y = x[:, 0] * x[:, 1]
    test = x[150:], y[150:]
    x, y = x[:150], y[:150]
    data = lightgbm.Dataset(x, y)
    parameters = {"num_leaves": 4, "verbose": -1, "num_threads": 1}
    models = [
        lightgbm.train(parameters, data, 5, [data.create_valid(*test)], callbacks=[lightgbm.early_stopping(9, verbose=False)]),
        xgboost.XGBRegressor(n_estimators=3, max_depth=2, n_jobs=1).fit(x, y, eval_set=[test], verbose=False),
        model_selection.GridSearchCV(lightgbm.LGBMRegressor(**parameters), {"n_estimators": [1, 2]}, cv=2).fit(x, y),
        ensemble.RandomForestRegressor(3, random_state=0).fit(x, y),
        pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge(float(os.getenv("ALPHA", 1)))).fit(x, y),
    ]
    preprocessing.StandardScaler().fit(numpy.frombuffer(os.urandom(8), "uint8").reshape(-1, 1))
    pickle.loads(pickle.dumps(models))
    if "SAVE" in os.environ:
        numpy.save(os.environ["SAVE"], [model.predict(x) for model in models])
"""


def test_check_finds_the_one_unseeded_line_of_a_script_that_prints_nothing(project):
    script = """
        import lightgbm, numpy
        x = numpy.random.default_rng().normal(size=(50, 2))
        data = lightgbm.Dataset(x, x[:, 0])
        lightgbm.train({"verbose": -1, "num_threads": 1}, data, 2, [data])
    """
    # LightGBM would import these, which takes most of each run's time.
    hidden = {f"{name}.py": "raise ImportError" for name in ("pandas", "sklearn", "pyarrow")}
    project.activate(TESTS_OWN)
    project.commit(files={"train.py": script, **hidden})
    checked = project.samerun(
        "check", "--current-env", "--json", "--", "python", "train.py", code=1
    )
    sources = json.loads(checked.stdout)["sources"]
    assert [(one["kind"], one["location"]) for one in sources] == [("unseeded", "train.py:2")]


def test_odd_scores_do_not_break_a_training_and_many_fits_leave_nothing_behind(project):
    script = """
        import gc, lightgbm, numpy, xgboost
        x = numpy.arange(100.0).reshape(-1, 1)
        data, matrix = lightgbm.Dataset(x, x[:, 0]), xgboost.DMatrix(x, x[:, 0])
        spoil, mend = (lambda env: env.evaluation_result_list.append(())), (lambda env: env.evaluation_result_list.pop())
        spoil.order, mend.order = -1, 1
        class Spoil(xgboost.callback.TrainingCallback):
            def after_iteration(self, model, epoch, history):
                history["own"] = {"empty": []}
        for _ in range(5):
            lightgbm.train({"verbose": -1}, data, 2, [data], callbacks=[spoil, mend])
            xgboost.train({}, matrix, 2, callbacks=[Spoil()], verbose_eval=False)
        gc.collect()
        print(sum(type(one).__name__ == "Rounds" for one in gc.get_objects()))
    """
    project.activate(TESTS_OWN)
    project.write({"train.py": script})
    assert project.run().stdout == "0\n"
    whats = {gap["what"] for gap in project.show()["gaps"]}
    assert {"calls into LightGBM", "calls into XGBoost"} <= whats


def test_fitted_models_have_a_config_metrics_and_fingerprints(project):
    project.activate(TESTS_OWN)
    project.write({"train.py": TRAIN})
    project.call("python", "train.py", env={"SAVE": project.outside / "plain.npy"})
    project.run(env={"SAVE": project.outside / "recorded.npy"})
    assert (project.outside / "plain.npy").read_bytes() == (
        project.outside / "recorded.npy"
    ).read_bytes()

    record(project, "good")
    shown = project.show()
    assert {"num_leaves": 4, "max_depth": 2, "ridge__alpha": 1}.items() <= shown["config"].items()
    counts = {name: metric["count"] for name, metric in shown["metrics"].items()}
    assert (counts, shown["gaps"]) == ({"valid_0/l2": 5, "validation_0-rmse": 3}, [])

    record(project, "bad", env={"ALPHA": 2, "HARMLESS": 1})
    answer = project.json("diff", "good", "bad")
    assert (answer["divergence"]["parameter"], answer["final_model"]) == (
        "Pipeline.steps.coef_",
        "different",
    )
    assert [cause["name"] for cause in bisect(project, "--current-env")["causes"]] == ["ALPHA"]


CATBOOST = """
    import os, sys, numpy
    sys.path.append(f"{sys.prefix}/catboost")
    import catboost
    x = numpy.random.default_rng(0).normal(size=(60, 2))
    y, quiet = x[:, 0] * x[:, 1], {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    first = catboost.CatBoostRegressor(iterations=4, **quiet).fit(x, y, eval_set=(x, y))
    data = catboost.Pool(x * float(os.getenv("SCALE", 1)), y)
    second = catboost.train(data, {"iterations": 3, "loss_function": "MAE", **quiet})
    second.save_model("model.cbm")
    print(first.predict(x).tobytes().hex(), second.predict(x).tobytes().hex())
"""


def test_catboost_is_recorded_and_no_bit_changes(project):
    project.activate(TESTS_OWN)
    plain = project.write({"train.py": CATBOOST}).call("python", "train.py").stdout
    assert project.run(flags=("--name", "good")).stdout == plain
    shown = project.show()
    counts = {name: metric["count"] for name, metric in shown["metrics"].items()}
    assert counts == {"learn/RMSE": 4, "validation/RMSE": 4, "learn/MAE": 3}
    assert (shown["config"]["iterations"], shown["gaps"]) == (4, [])

    record(project, "again")
    answer = project.json("diff", "good", "again")
    assert (answer["verdict"], answer["final_model"]) == ("identical", "identical")
    assert [(one["metric"], one["why"]) for one in answer["unjudged"]] == [("model.cbm", "output")]
    record(project, "scaled", env={"SCALE": 2})
    divergence = project.json("diff", "good", "scaled")["divergence"]
    assert divergence["parameter"] == "CatBoost's borders"


@pytest.mark.parametrize("booster", ["gbtree", "dart", "gblinear"])
def test_every_round_of_a_long_training_counts_in_xgboosts_fingerprint(booster):
    x = numpy.random.default_rng(0).normal(size=(30, 2))
    rounds = 2 * _ROUNDS_PER_SLICE + 1 if booster == "gbtree" else 3
    parameters = {"booster": booster, "eta": 0.001, "nthread": 1}
    model = xgboost.train(parameters, xgboost.DMatrix(x, x[:, 0]), rounds)
    whole = _plain_trees([model])
    assert whole
    assert _learned(model)["XGBoost's trees"] == whole


class TimedModel(base.RegressorMixin, base.BaseEstimator):
    """It keeps how long it took, as skorch's nets do."""

    def fit(self, x, y):
        took = time.perf_counter()
        self.mean_, self.feature_log_prob_ = numpy.mean(y), numpy.ones(2)
        self.history_, self.train_log_ = [{"t": took}], [took]
        self.duration_, self.stats_ = took, {"elapsed": took, "loss": 0.5}
        return self


def test_how_long_a_step_of_a_pipeline_took_is_not_learned():
    first, second = (
        sklearn_hooks._learned("P", pipeline.make_pipeline(TimedModel()).fit([[1]], [2]))
        for _ in range(2)
    )
    assert first == second
    assert list(first) == ["P.steps.mean_", "P.steps.feature_log_prob_", "P.steps.stats_"]


def test_a_head_that_is_fitted_on_a_torch_model_is_part_of_the_final_model(project):
    script = """
        import sys, torch, sklearn.linear_model
        torch.manual_seed(0)
        body = torch.nn.Linear(1, 1)
        body(torch.ones(1)).backward()
        torch.optim.SGD(body.parameters(), 0.1).step()
        sklearn.linear_model.Ridge(float(sys.argv[1])).fit([[0], [1]], [0, 1])
    """
    project.activate(TESTS_OWN)
    for alpha in ("1", "1", "2"):
        project.record(script, alpha)
    assert project.json("diff", "last~2", "last~1")["final_model"] == "identical"
    assert project.json("diff")["final_model"] == "different"
