"""Programs that run side by side start in an order that is up to chance."""

import pytest

from samerun.analysis.metrics.merge import in_a_fixed_order
from samerun.analysis.results.concurrent_programs import in_the_order_of
from samerun.analysis.results.step_limit import has_diverged
from samerun.model.result import ChanceOrder, ComparisonRules, Result
from support.project import Folder
from support.results import result
from support.trackers import Offline

TRAIN = """
    import os, sys, time, torch, samerun
    lr = float(sys.argv[1] if sys.argv[1:] else os.environ["LR"])
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr)
    for step in range(3):
        (loss := model(torch.ones(2)).pow(2).sum()).backward()
        optimizer.step()
        samerun.log({"loss": loss}, step)
"""
#: Each waits until the one before it is at work, and none ends before the last has begun.
SIDE_BY_SIDE = """
    rm -rf ../begun; mkdir ../begun
    for lr in $RATES; do
        LR=$lr python waiting.py {argument} &
        until [ -e ../begun/$lr ]; do sleep 0.05; done
    done
    wait
"""
WAITING = """
    import os, time
    open("../begun/" + os.environ["LR"], "w").close()
    while len(os.listdir("../begun")) < len(os.environ["RATES"].split()):
        time.sleep(0.05)
    import train
"""
TUNE = """
    import os, time, ray, torch
    from ray import tune
    from ray.rllib.utils.metrics import SAMPLE_TIMER
    def train(config):
        torch.manual_seed(0)
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), config["lr"])
        time.sleep(2 * (config["lr"] == float(os.environ["SLOW"])))
        for _ in range(2):
            model(torch.ones(2)).pow(2).sum().backward()
            optimizer.step()
            tune.report({"loss": config["lr"], "env_runners": {SAMPLE_TIMER: 1.5}})
    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 * 2**20)
    results = tune.Tuner(train, param_space={"lr": tune.grid_search([0.1, 0.2])}).fit()
    # At its exit, Ray kills an actor that has yet to note its end.
    while any(os.path.exists(f"/proc/{one.metrics['pid']}/fd/0") for one in results):
        time.sleep(0.1)
"""


def record(project, rates):
    project.samerun("run", "--", "bash", "all.sh", env={"RATES": rates})
    return project.show()


@pytest.mark.parametrize("argument", ["$lr", ""], ids=["own-commands", "one-command"])
def test_their_order_is_no_difference_and_a_change_in_one_of_them_is(project, argument):
    Offline(project)
    script = SIDE_BY_SIDE.format(argument=argument)
    project.write({"train.py": TRAIN, "waiting.py": WAITING, "all.sh": script})
    a, b = record(project, "0.1 0.2"), record(project, "0.2 0.1")
    assert (a["metrics"] == b["metrics"]) == bool(argument)
    answer = project.json("diff")
    assert (answer["verdict"], answer["final_model"]) == ("identical", "identical")

    record(project, "0.1 0.3")
    assert project.json("diff")["verdict"] == "diverged"


def test_their_printed_lines_are_compared_by_step_and_they_are_not_traced(project):
    script = """
        import os, sys, time, torch
        torch.manual_seed(int(sys.argv[1]))
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(20):
            (loss := model(torch.ones(2)).pow(2).sum()).backward()
            optimizer.step()
            time.sleep(os.urandom(1)[0] / 2000)
            os.write(1, f"step {step} loss {loss:.6f}\\n".encode())
    """
    Offline(project)
    project.write({"train.py": script, "all.sh": "python train.py 1 & python train.py 2; wait"})
    record(project, "")
    answer = project.replay("--current-env")
    assert (answer["verdict"], answer["points"], answer["unjudged"]) == ("identical", 40, [])
    project.write({"train.py": script.replace("0.01", "0.02"), "other.txt": ""})
    record(project, "")
    assert project.json("diff")["divergence"]["step"] == 1
    answer = project.json("trace", "last~1", "last", "--current-env", code=3)
    assert (answer["verdict"], "several at once" in answer["problem"]) == ("unverified", True)


@pytest.mark.parametrize(
    ("points", "has_diverged_yet"),
    [([(0, 2.0), (1, 1.0), (2, 0.5), (0, 3.0)], False), ([(0, 2.0), (1, 1.5), (2, 0.5)], True)],
)
@pytest.mark.parametrize("evidence", ["printed", "logged"])
def test_a_trial_whose_workers_have_come_unequally_far_is_judged_by_its_points(
    evidence, points, has_diverged_yet
):
    whole = [(0, 3.0), (0, 2.0), (1, 1.25), (1, 1.0), (2, 0.5), (2, 0.25)]
    a, b = (
        result({"loss": own}, evidence=evidence, chance_order=ChanceOrder(of_lines=True))
        for own in (whole, points)
    )
    if evidence == "logged":
        a, b = (Result({"loss": in_a_fixed_order([one.metrics["loss"]], 2)}) for one in (a, b))
    assert has_diverged(a, b, ComparisonRules(), is_whole=True) == has_diverged_yet


@pytest.mark.parametrize("step", ["", "epoch 1"])
def test_compare_and_bisect_take_the_mean_of_what_they_print(project, step):
    script = f"""
        import os, sys, time
        open("begun" + sys.argv[1], "w").close()
        while not (os.path.exists("begun1") and os.path.exists("begun2")):
            time.sleep(0.01)
        os.write(1, b"{step} accuracy %f\\n" % {{"1": 0.25, "2": 0.75}}[sys.argv[1]])
    """
    both = "python train.py 1 & python train.py 2; wait"
    suite = f"""
        [experiments.both]
        command = "{both}"
        metrics.accuracy = {{ better = "higher" }}
    """
    project.commit(files={"train.py": script, "samerun.toml": suite})
    project.write({"train.py": script.replace("0.25", "0.125")})
    answer = project.json("compare", "--current-env", code=None)
    (metric,) = answer["results"]
    assert (metric["reference"], metric["candidate"]) == (0.5, 0.4375)

    for low in ("0.25", "0.125"):
        project.write({"train.py": script.replace("0.25", low)})
        project.samerun("run", "--", "sh", "-c", "rm -f begun?; " + both)
    options = "--metric", "accuracy", "--threshold", "0.47", "--current-env"
    assert project.json("bisect", "last~1", "last", *options)["verdict"] == "found"


def test_programs_that_run_in_turn_keep_their_order(project):
    Offline(project)
    script = TRAIN + "    n_jobs = 1"
    project.write({"train.py": script, "all.sh": "for lr in $RATES; do python train.py $lr; done"})
    record(project, "0.1 0.2"), record(project, "0.2 0.1")
    assert project.json("diff")["verdict"] == "diverged"


def test_the_writers_of_threads_are_paired(project):
    script = """
        import os, threading, tensorboardX
        def train(fold):
            tensorboardX.SummaryWriter(f"../{fold}").add_scalar("loss", int(fold), 0)
        for fold in os.environ["FOLDS"]:
            (thread := threading.Thread(target=train, args=(fold,))).start()
            thread.join()
    """
    offline = Offline(project)
    offline.record(script, env={"FOLDS": "12"}), offline.record(script, env={"FOLDS": "21"})
    assert project.json("diff")["verdict"] == "identical"


@pytest.mark.parametrize(
    ("curves", "names"),
    [
        ({"loss": [2.0]}, ["loss#2"]),
        ({"loss": [2.0, 1.00001], "loss#2": [1.0, 0.50001]}, ["loss#2", "loss"]),
        ({"loss": [1.9, 1.0], "loss#2": [1.1, 0.5]}, ["loss", "loss#2"]),
        ({"loss": [7.0], "loss#2": [8.0], "loss#3": [1.0, 0.5]}, ["loss#3", "loss#2", "loss"]),
        ({"loss": [2.0, 1.0], "acc": [1.0, 0.5]}, ["loss#2", "acc"]),
    ],
    ids=["still-running", "noisy", "unlike", "one-more", "another-metric"],
)
def test_a_curve_takes_the_number_of_the_one_that_begins_as_it_does(curves, names):
    first = result(
        {"loss": [1.0, 0.5], "loss#2": [2.0, 1.0]}, chance_order=ChanceOrder(of_curves=True)
    )
    assert list(in_the_order_of(first, result(curves)).metrics) == names


def test_a_pools_tasks_are_equal_whichever_worker_each_fell_to(project):
    script = """
        import multiprocessing, os, tensorboardX
        def work(folds):
            for fold in folds:
                tensorboardX.SummaryWriter(f"../{fold}").add_scalar("loss", int(fold), 0)
                print("accuracy", int(fold) / 10)
        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            for folds in os.environ["FOLDS"].split():
                (worker := context.Process(target=work, args=(folds,))).start()
                worker.join()
    """
    offline = Offline(project)
    for folds in ("12 3", "2 31"):
        offline.record(script, env={"FOLDS": folds})
    assert project.json("diff")["verdict"] == "identical"
    assert "at the end" not in project.samerun("diff").stdout
    offline.record(script, env={"FOLDS": "2 41"})
    assert project.json("diff")["verdict"] == "diverged"


@pytest.fixture
def with_ray(project):
    offline, home = Offline(project), Folder(project.variables["HOME"])
    project.variables.update(RAY_USAGE_STATS_ENABLED="0", GLOO_SOCKET_IFNAME="lo")
    home.write({"ray_bootstrap_config.yaml": "provider: {type: local}"})
    return offline


def test_each_trial_of_ray_tune_has_its_own_curve_whichever_reports_first(with_ray):
    for slow in ("0.1", "0.2"):
        shown = with_ray.record(TUNE, env={"SLOW": slow})
        lasts = {name: metric["last"] for name, metric in shown["metrics"].items()}
        del lasts["env_runners/sample_timer"], lasts["env_runners/sample_timer#2"]
        assert (lasts, "run" in shown["config"]) == ({"loss": 0.1, "loss#2": 0.2}, False)
    answer = with_ray.project.json("diff")
    assert (answer["verdict"], answer["final_model"]) == ("identical", "identical")


def test_ray_trains_workers_are_ranks_and_those_of_its_tasks_are_no_programs(with_ray):
    script = """
        import os, ray, ray.train.torch
        ray.init(num_cpus=3, include_dashboard=False, object_store_memory=100 * 2**20)
        ray.get(ray.remote(lambda: open("../task", "w").write("1")).remote())
        def train():
            ray.train.report({"loss": 0.5 + ray.train.get_context().get_world_rank()})
        scaling = ray.train.ScalingConfig(num_workers=2)
        ray.train.torch.TorchTrainer(train, scaling_config=scaling).fit()
    """
    shown = with_ray.record(script)
    loss = shown["metrics"]["loss"]
    assert (loss["last"], loss["evidence"], len(shown["ranks"])) == (0.5, "logged", 2)
    assert shown["config"] == {}
    assert {len(one["command"]) for one in shown["processes"]} == {2}


def test_a_metric_of_which_ray_shows_only_some_lines_neither_passes_nor_diverges(project):
    script = """
        import sys
        print("(train pid=1) epoch 0 loss 0.5")
        print("(train pid=2) epoch 3 loss", *sys.argv[1:])
        print("accuracy 0.75")
    """
    project.record(script, "0.25", "[repeated 6x across cluster]"), project.record(script, "0.25")
    assert project.json("diff")["verdict"] == "identical"
    project.record(script, "0.3", "[repeated 6x across cluster]")
    answer = project.json("diff")
    assert (answer["verdict"], answer["unjudged"][0]["why"]) == ("unverified", "deduplicated")


LOGGING = """
    import os, subprocess, sys, time, samerun
    n_jobs = 1
    samerun.log({"loss": float((sys.argv[1] == "a") == (os.environ["RATES"] == "same"))})
    time.sleep(0.3)
"""


@pytest.mark.parametrize("joint", [";", "&"])
def test_programs_that_their_commands_tell_apart_do_not_change_places(project, joint):
    Offline(project)
    project.write(
        {"train.py": LOGGING, "all.sh": f"python train.py a {joint} python train.py b; wait"}
    )
    record(project, "same"), record(project, "exchanged")
    assert project.json("diff")["verdict"] == "diverged"


def test_what_a_launcher_starts_through_a_shell_keeps_its_order(project):
    script = """
        import os, sys, samerun
        if sys.argv[1:]:
            samerun.log({"loss": len(sys.argv[1])})
        else:
            os.system("python train.py pretrain | cat; python train.py fine | cat")
    """
    metrics = Offline(project).record(script)["metrics"]
    assert (metrics["loss"]["last"], metrics["loss#2"]["last"]) == (8, 4)


def test_a_script_beside_a_monitor_keeps_its_last_value(project):
    project.write(
        {
            "monitor.py": "import time; time.sleep(0.5)",
            "train.py": "for n, one in enumerate([9, 8, 3, 2]): print('step', n % 2, 'loss', one)",
            "all.sh": "python monitor.py & python train.py; wait",
        }
    )
    assert record(project, "")["metrics"]["loss"]["last"] == 2


def test_a_script_that_runs_a_command_prints_in_its_own_order(project):
    script = """
        import subprocess, sys
        subprocess.Popen(["true"]).wait()
        for accuracy in sys.argv[1:]:
            print("accuracy", accuracy)
    """
    project.record(script, "0.6", "0.9"), project.record(script, "0.9", "0.6")
    assert project.json("diff")["verdict"] == "diverged"
