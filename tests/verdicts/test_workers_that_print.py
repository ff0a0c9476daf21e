"""The lines of a pool's workers reach the log mixed, and in an order that is up to chance."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun.analysis.metrics.folds import last_values, mean_of_folds
from samerun.analysis.metrics.merge import in_a_fixed_order, merge_printed
from samerun.analysis.metrics.scrape import scrape, with_marks_applied
from support.environments import TESTS_OWN
from support.results import result
from support.trackers import Offline

#: Each fold has a worker. They take turns at each line, in the order of `ORDER`.
FOLDS = """
    import multiprocessing, os, sys, tempfile, time
    ORDER, SHIFT = {order}, {shift}
    def fold(number, folder):
        for turn, line in enumerate({lines}):
            while len(os.listdir(folder)) < 3 * turn + ORDER.index(number):
                time.sleep(0.005)
            print(line, flush=True)
            open(f"{{folder}}/{{number}}-{{turn}}", "w").close()
    if __name__ == "__main__":
        with tempfile.TemporaryDirectory() as folder:
            tasks = [(number, folder) for number in range(3)]
            {pool}
"""
POOL = "with multiprocessing.get_context('{}').Pool(3) as pool: pool.starmap(fold, tasks, 1)"
FORK = POOL.format("fork")
JOBLIB = "import joblib; joblib.Parallel(3)(joblib.delayed(fold)(*task) for task in tasks)"
CURVES = "[f'epoch {e} val_loss {(number + 1) / 2**e + SHIFT}' for e in range(3)]"
SCORES = "[f'val_loss {number / 4 + e / 2 + SHIFT}' for e in range(2)]"
SUITE = """
    [experiments.folds]
    command = "python train.py"
    seeds = [0, 1]
    metrics.val_loss = { better = "lower" }
"""


def folds(order, shift=0.0, lines=CURVES, pool=FORK):
    return FOLDS.format(order=order, shift=shift, lines=lines, pool=pool)


@pytest.mark.parametrize(
    "pool",
    [*map(POOL.format, ("fork", "spawn", "forkserver")), JOBLIB],
    ids=["fork", "spawn", "forkserver", "joblib"],
)
def test_a_difference_is_found_at_its_step_whatever_the_order(project, pool):
    Offline(project)
    later = CURVES.replace("SHIFT", "SHIFT * (e == 2)")
    first = project.record(folds([0, 1, 2], 0.0, later, pool))
    second = project.record(folds([2, 0, 1], 0.0, later, pool))
    assert first["metrics"] == second["metrics"]
    assert first["metrics"]["val_loss"]["count"] == 9
    assert project.samerun("logs").stdout.count("val_loss") == 9
    project.record(folds([1, 2, 0], 0.125, later, pool))
    assert project.json("diff")["divergence"]["step"] == 2


@pytest.mark.parametrize("lines", [CURVES, SCORES], ids=["steps", "none"])
def test_compare_takes_their_mean(project, lines):
    project.commit(files={"train.py": folds([2, 1, 0], lines=lines), "samerun.toml": SUITE})
    project.write({"train.py": folds([0, 1, 2], -0.125, lines)})
    (metric,) = project.json("compare", "--current-env", code=None)["results"]
    assert (metric["reference"], metric["candidate"]) == (0.5, 0.375)


def test_bisect_takes_their_mean(project):
    project.record(folds([2, 1, 0]))
    project.record(folds([0, 1, 2], 0.125))
    options = "--metric", "val_loss", "--threshold", "0.55", "--current-env"
    (cause,) = project.json("bisect", "last~1", "last", *options)["causes"]
    assert (cause["effect"]["a"], cause["effect"]["b"]) == (0.5, 0.625)


def test_workers_that_run_in_turn_give_one_curve(project):
    script = """
        import multiprocessing
        for loss in (0.75, 0.25, 0.5):
            (worker := multiprocessing.get_context("fork").Process(
                target=print, args=(f"epoch 0 val_loss {loss}",)
            )).start()
            worker.join()
    """
    assert project.record(script)["metrics"]["val_loss"]["last"] == 0.5


@pytest.mark.parametrize(("jobs", "verdict"), [(1, "diverged"), (2, "identical")])
def test_n_jobs_excuses_another_order_only_if_workers_print(project, jobs, verdict):
    script = f"""
        import sys, sklearn.model_selection as selection, sklearn.dummy
        def score(*_):
            return [print("accuracy", one, flush=True) for one in SCORES] and 0
        SCORES = sys.argv[1:]
        model, folds = sklearn.dummy.DummyClassifier(), [([0], [1])]
        selection.cross_validate(model, [[0], [1]], [0, 1], cv=folds, scoring=score, n_jobs={jobs})
    """
    project.activate(TESTS_OWN)
    project.record(script, "0.25", "0.5"), project.record(script, "0.5", "0.25")
    assert project.json("diff")["verdict"] == verdict


def test_the_final_model_is_not_called_identical_if_a_worker_trained_one(project):
    script = """
        import multiprocessing, torch
        def train():
            torch.manual_seed(0)
            model = torch.nn.Linear(1, 1)
            for _ in range(2):
                model(torch.ones(1)).backward()
                torch.optim.SGD(model.parameters(), 0.1).step()
            print("dice_loss - 0.25, iou_score - 0.5")
        torch.set_num_threads(1)
        train()
        (worker := multiprocessing.get_context("fork").Process(target=train)).start()
        worker.join()
    """
    project.activate(TESTS_OWN)
    project.record(script)
    assert set(project.record(script)["metrics"]) == {"dice_loss", "iou_score"}
    answer = project.json("diff")
    assert (answer["verdict"], answer["final_model"]) == ("identical", None)
    assert [gap["what"] for gap in answer["gaps"]].count("the models that workers train") == 1


def test_a_dataloaders_workers_keep_no_log(project):
    script = """
        import torch
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 2
            def __getitem__(self, index): return print("item", index) or index
        list(torch.utils.data.DataLoader(Data(), num_workers=2))
    """
    Offline(project).record(script)
    (log,) = project.files("output.log")
    assert log.read_text().count("item") == 2


def curve(*points):
    return result({"loss": list(points)}, evidence="printed").metrics["loss"]


def test_what_the_script_itself_printed_is_kept():
    workers = [curve((0, 2.0), (1, 1.0)), curve((0, 3.0))]
    merged = merge_printed(curve((0, 3.0), (0, 2.0), (1, 1.0), (2, 1.0)), workers)
    assert list(merged) == [(0, 2.0), (0, 3.0), (1, 1.0), (2, 1.0)]
    assert merge_printed(curve(*((step, 0.5) for step in range(4))), workers) is None


@pytest.mark.parametrize(
    ("workers", "means"),
    [
        ([[(0, 2.0), (1, 1.0), (0, 4.0), (1, 2.0)]], [3.0, 1.5]),
        ([[(0, 2.0), (1, 1.0)], [(0, 4.0), (1, 1.25), (2, 0.5)]], [3.0, 1.125, 0.75]),
        ([[(0, 2.0), (0, 8.0), (1, 7.0), (1, 1.0), (2, 0.5)]], [5.0, 4.0, 3.75]),
        ([[(9, 1.0), (9, 2.0)], [(9, 6.0)]], [3.0]),
        ([[(1, 3.0), (3, 1.0)], [(2, 2.0)]], [3.0, 2.0, 1.0]),
    ],
    ids=["one-worker", "stops-early", "one-log", "one-line-each", "evaluating-in-turn"],
)
def test_every_task_counts_in_the_mean_until_the_end(workers, means):
    merged = in_a_fixed_order([curve(*points) for points in workers], 2)
    assert list(mean_of_folds(merged).values) == means


@pytest.mark.parametrize(
    ("log", "last"),
    [
        ("fold 0 loss 0.25; fold 1 loss 0.5; fold 2 loss 0.75", 0.5),
        ("Seed: 7, loss: 1; Seed: 3, loss: 2", 1.5),
        ("[Fold 1/3] epoch 3 loss 1; [Fold 2/3] epoch 8 loss 2; [Fold 3/3] epoch 2 loss 6", 3),
        ("seed 1 fold 0 loss 1; seed 2 fold 0 loss 2", 1.5),
        ("run 0 loss 9; run 0 loss 1; run 1 loss 9; run 1 loss 2", 1.5),
        ("fold 1 epoch 0 loss 9; fold 0 epoch 0 loss 1; fold 1 epoch 1 loss 2", 1.5),
        ("fold 0 epoch 0 loss 9; fold 0 epoch 1 loss 1; fold 1 epoch 0 loss 2", 1.5),
        ("episode 1 seed 93 loss 9; episode 2 seed 17 loss 1", 1),
        ("fold 0 loss 9; fold 1 loss 9; loss 1", 1),
        ("seed 42 loss 9; seed 42 loss 1", 1),
        ("split 0.8 loss 9; split 1.0 loss 1", 1),
    ],
)
def test_a_curve_whose_lines_name_several_folds_ends_with_their_mean(log, last):
    (series,) = with_marks_applied(scrape([log.replace("; ", "\n").encode()])).values()
    assert last_values(series, series) == (last, last)


@pytest.mark.parametrize("name", ["fold {} ", ""], ids=["named", "unnamed"])
def test_diff_shows_the_score_that_changed(project, name):
    lines = f"[{name!r}.format(number) + f'val_loss {{number + SHIFT * (number == 2)}}']"
    project.record(folds([0, 1, 2], 0.0, lines)), project.record(folds([2, 0, 1], -3.0, lines))
    divergence = project.json("diff")["divergence"]
    assert (divergence["a"], divergence["b"]) == (2, -1)


def test_compare_gives_each_of_the_folds_that_train_in_turn_a_verdict(project):
    script = "for k in range(2):\n for e in range(3): print('fold', k, 'epoch', e, 'val_loss', 8 - 3 * e + k)"
    project.commit(files={"train.py": script, "samerun.toml": SUITE})
    project.write({"train.py": script.replace("+ k", "+ 1")})
    results = project.json("compare", "--current-env", code=None)["results"]
    assert [(one["reference"], one["candidate"]) for one in results] == [(2, 3), (3, 3)]


def test_compare_sees_a_fold_that_is_not_printed_last(project):
    script = "print('fold 0 val_loss 0.25'); print('fold 1 val_loss 0.75')"
    project.commit(files={"train.py": script, "samerun.toml": SUITE})
    project.write({"train.py": script.replace("0.25", "0.5")})
    (metric,) = project.json("compare", "--current-env", code=None)["results"]
    assert (metric["reference"], metric["candidate"]) == (0.5, 0.625)


POINTS = st.tuples(st.integers(0, 3), st.sampled_from([0.0, 0.5, 2.0, math.inf, math.nan]))


@given(st.lists(POINTS, min_size=1), st.randoms(use_true_random=False))
def test_the_mean_of_one_logs_points_does_not_depend_on_their_order(points, random):
    means = (
        mean_of_folds(in_a_fixed_order([curve(*own)], 2))
        for own in (points, random.sample(points, len(points)))
    )
    a, b = (list(map(repr, mean)) for mean in means)
    assert a == b or any(math.isnan(value) for _, value in points)
