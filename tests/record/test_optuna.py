"""Each of Optuna's trials is a run of its own. Only the last script knows samerun."""

import json

import pytest

from support.environments import TESTS_OWN
from support.project import gap_text, kinds_and_names, paths

#: Each trial draws from generators that the script and the earlier trials have drawn from.
STUDY = """
    import numpy, optuna
    data = numpy.random.randn(3).sum() + float(open("../data.txt").read())
    def train(lr, layers, trial=None):
        for step in range(3):
            loss = data + sum(layers) * lr / (step + 1) + numpy.random.randn() + numpy.random.default_rng().random()
            print("step", step, "loss", loss)
            if trial:
                trial.report(loss, step)
                if trial.should_prune():
                    raise optuna.TrialPruned
        open(f"{trial.number if trial else 'best'}.txt", "w").write(str(loss))
        return loss
    def objective(trial):
        numpy.random.RandomState(numpy.random.randint(2**31))
        lr = 1 / (trial.suggest_int("divisor", 0, 9))
        return train(lr, trial.suggest_categorical("layers", [(8,)]), trial)
    class Pruner(optuna.pruners.BasePruner):
        def prune(self, study, trial):
            return len(study.trials) > 2 and (trial.number, trial.last_step) == (2, 1)
    study = optuna.create_study(storage="sqlite:///DATABASE", pruner=Pruner())
    for divisor in (1, 2, 4, 0):
        study.enqueue_trial({"divisor": divisor})
    study.optimize(objective, n_trials=4, catch=ZeroDivisionError)
    train(0.5, (8,))
"""


@pytest.fixture(autouse=True)
def _libraries(project):
    project.activate(TESTS_OWN)


def runs_of(project):
    return {run["name"]: run for run in project.json("ls")["runs"]}


def bisect(project, good, bad):
    return json.loads(
        project.samerun("bisect", good, bad, "--current-env", "--json", code=None).stdout
    )


def test_each_trial_is_a_run_that_replays_alone_and_the_script_keeps_its_own(project):
    project.outside.write({"data.txt": "1"})
    database = project.outside / "study.db"
    project.write({"train.py": STUDY.replace("DATABASE", str(database))})
    project.run(flags=("--name", "s"))
    runs, kept = runs_of(project), database.read_bytes()
    trials = [runs[f"s trial {number}"] for number in range(4)]
    assert [run["status"] for run in trials] == [*3 * ["finished"], "failed"]
    assert [run["tags"] for run in trials] == [[], [], ["pruned"], []]
    assert {run["group"] for run in trials} == {"s"}
    assert trials[0]["config"] == {"divisor": 1, "layers": "(8,)"}
    assert [{name: one["count"] for name, one in run["metrics"].items()} for run in trials] == [
        *2 * [{"loss": 3, "intermediate_value": 3, "value": 1}],
        {"loss": 2, "intermediate_value": 2},
        {},
    ]
    shown = project.show("s trial 1")
    assert paths(shown["inputs"]) == [str(project.outside / "data.txt")]
    assert (paths(shown["outputs"]), shown["gaps"]) == (["1.txt"], [])
    values = [(number, trials[number]["metrics"]["value"]["last"]) for number in (0, 1)]
    assert (project.metric("value", "s"), runs["s"]["metrics"]["loss"]["count"]) == (values, 3)

    changes = project.json("diff", "s trial 0", "s trial 1")["changes"]
    assert [(one["name"], kinds_and_names(one["effects"])) for one in changes] == [
        ("divisor", []),
        ("random state", [("seed", "numpy.random.RandomState")]),
        ("trial number", []),
    ]
    assert project.replay("s trial 1", "--current-env")["points"] == 7
    assert project.replay("s trial 2", "--current-env")["points"] == 4
    whole = project.replay("s", "--current-env", "--allow-write", project.outside.path)
    assert (whole["points"], "Optuna's storage" in gap_text(whole)) == (5, True)
    assert database.read_bytes() == kept


def test_two_trials_are_bisected_down_to_the_parameter(project):
    script = """
        import optuna
        def objective(trial):
            trial.suggest_float("unused", 0, 1)
            return sum(trial.suggest_int(f"width{n}", 1, 99) for n in range(trial.suggest_int("layers", 1, 2)))
        study = optuna.create_study()
        for layers in (1, 2):
            study.enqueue_trial({"layers": layers, "width0": 5})
        study.optimize(objective, n_trials=2)
    """
    project.record(script)
    assert project.suspects("trial 0", "trial 1") == [
        ("parameter", "unused"),
        ("parameter", "layers"),
        ("study", "trial number"),
    ]
    causes = bisect(project, "trial 0", "trial 1")["causes"]
    assert kinds_and_names(causes) == [("parameter", "layers")]


def test_a_trial_that_rests_on_an_earlier_one_gets_no_verdict_and_no_blame(project):
    script = """
        import optuna
        seen = []
        def objective(trial):
            seen.append(trial.suggest_float("x", 1, 2))
            return sum(seen)
        optuna.create_study().optimize(objective, n_trials=2)
    """
    project.record(script)
    answer = project.replay("trial 1", "--current-env", verdict="unverified")
    assert "the study's other trials" in answer["problem"]
    found = bisect(project, "trial 0", "trial 1")
    assert (found["verdict"], found["causes"]) == ("not-reproduced", [])
    assert "left in memory" in gap_text(found)


def test_trials_on_threads_and_those_asked_for_never_mix_their_curves(project):
    script = """
        import optuna, threading
        together = threading.Barrier(2)
        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            for step in range(3):
                if threading.current_thread() is not threading.main_thread():
                    together.wait()
                print(f"step {step} loss {x}")
            return x
        study = optuna.create_study()
        study.optimize(objective, n_trials=2, n_jobs=2)

        study = optuna.create_study(directions=["minimize", "maximize"])
        space = {"x": optuna.distributions.FloatDistribution(0, 1)}
        for trial in [study.ask(space), study.ask(space)]:
            print("accuracy", trial.params["x"])
            study.tell(trial.number, [trial.params["x"], 1])
        trial = study.ask(space)
        print("loss", trial.params["x"])
        study.tell(trial, [trial.params["x"], 1])
    """
    project.record(script)
    runs = runs_of(project)
    for name in ("trial 0", "trial 1"):
        assert project.metric("loss", name) == [
            (step, runs[name]["config"]["x"]) for step in range(3)
        ]
    for number, printed in enumerate(([], [], ["loss"])):
        run = runs[f"study 2 trial {number}"]
        expected = {**dict.fromkeys([*printed, "value_0"], run["config"]["x"]), "value_1": 1}
        assert {name: one["last"] for name, one in run["metrics"].items()} == expected
    assert runs[None]["metrics"].keys() == {"accuracy", "value", "value_0", "value_1"}
    assert project.replay("trial 1", "--current-env")["points"] == 4
    assert project.replay("study 2 trial 2", "--current-env")["points"] == 3


def test_a_start_within_the_objective_names_its_trials_run(project):
    script = """
        import optuna, samerun
        def objective(trial):
            with samerun.start(f"mine {trial.number}", group="lr") as run:
                run.log({"loss": trial.number})
            return 1
        optuna.create_study().optimize(objective, n_trials=2)
    """
    project.record(script)
    runs = runs_of(project)
    found = {name: (run["group"], sorted(run["metrics"])) for name, run in runs.items()}
    mine = "lr", ["loss", "value"]
    assert found == {"mine 0": mine, "mine 1": mine, None: (None, ["value"])}
