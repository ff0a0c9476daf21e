"""A script that has its seeds in its code, under the suite's `vary_seeds`."""

from support.environments import TESTS_OWN
from support.suites import begin, branch, compare, runs

VARY = {"command": "python train.py", "top": "vary_seeds = true"}
FIXED = """
    import random
    from settings import SCALE
    random.seed(1337)
    print("loss", SCALE * (1 + random.random() / 10))
"""
#: Its argument stands for what samerun adds.
EVERY_LIBRARY = """
    import random, sys, jax, lightgbm, numpy, torch, xgboost
    sys.path.append(f"{sys.prefix}/catboost")
    import catboost
    k = int(sys.argv[1])
    numpy.random.seed(2**32 - 1 - k), torch.manual_seed(seed=3 + k)
    x = numpy.arange(200.0).reshape(100, 2) % 17
    y, half = x[:, 0] * x[:, 1], {"subsample": 0.5, "nthread": 1}
    trees = {**half, "subsample_freq": 1, "min_data": 2, "verbose": -1, "random_state": 4 + k}
    print([
        random.Random(5 + k).random(),
        numpy.random.rand(),
        numpy.random.RandomState(6 + k).rand(),
        numpy.random.default_rng(7 + k).random(),
        torch.rand(1).item(),
        jax.random.PRNGKey(8 + k).tolist(),
        lightgbm.train(trees, lightgbm.Dataset(x, y), 1).predict(x).sum(),
        xgboost.train(half | ({"seed": k} if k else {}), xgboost.DMatrix(x, y), 1).inplace_predict(x).sum(),
        catboost.CatBoost({"iterations": 2, "verbose": 0} | ({"random_seed": k} if k else {})).fit(x, y).predict(x).sum(),
    ])
    print("loss 1")
"""
NO_CHANCE = """
    import lightgbm, numpy
    from settings import SCALE
    x = numpy.arange(100.0).reshape(-1, 1)
    data = lightgbm.Dataset(x, x[:, 0])
    model = lightgbm.train({"eta": 0.5 / SCALE, "verbose": -1, "num_threads": 1}, data, 2)
    print("loss", abs(model.predict(x) - x[:, 0]).mean())
"""
#: LightGBM would import these, which takes most of each run's time.
HIDDEN = {f"{name}.py": "raise ImportError" for name in ("pandas", "sklearn", "pyarrow")}


def test_a_fixed_seed_gives_one_sample_until_it_is_varied(project):
    begin(project, {"train.py": FIXED}, command="python train.py", seeds=range(3))
    branch(project, "worse", {"settings.py": "SCALE = 2"})
    answer = compare(project, "worse", "--current-env", verdict="inconclusive")
    assert any("`vary_seeds = true`" in gap["why"] for gap in answer["gaps"])

    begin(project, {"train.py": FIXED}, seeds=range(3), **VARY)
    branch(project, "varied", {"settings.py": "SCALE = 2"})
    answer = compare(project, "varied", "--current-env", verdict="worse")
    assert answer["results"][0]["seeds"] == 3
    as_written, varied, _ = runs(answer, "reference")
    assert project.samerun("logs", as_written).stdout == project.call("python", "train.py").stdout
    project.replay(varied, "--current-env")


def test_the_seed_is_added_in_every_library(project):
    project.activate(TESTS_OWN)
    files = {"train.py": EVERY_LIBRARY}
    begin(project, files, seeds=[2], **VARY | {"command": "python train.py 0"})
    (run,) = runs(compare(project, "--current-env", verdict="identical"), "reference")
    by_hand = project.call("python", "train.py", "2").stdout
    assert by_hand.strip() in project.samerun("logs", run).stdout


def test_only_a_fitted_model_is_known_to_draw_nothing(project):
    project.activate(TESTS_OWN)
    begin(project, {"train.py": NO_CHANCE, **HIDDEN}, **VARY)
    branch(project, "worse", {"settings.py": "SCALE = 5"})
    (result,) = compare(project, "worse", "--current-env", verdict="worse")["results"]
    assert result["note"] == "no seed changes it, so the change is exact"

    begin(project, {"train.py": "from settings import SCALE; print('loss', SCALE)"}, **VARY)
    branch(project, "unknown", {"settings.py": "SCALE = 5"})
    compare(project, "unknown", "--current-env", verdict="inconclusive")
