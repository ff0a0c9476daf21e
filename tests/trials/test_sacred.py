"""An experiment of Sacred, which draws a seed if it is given none."""

import sys
from types import SimpleNamespace

SCRIPT = '''
    import random
    from sacred import Experiment
    experiment = Experiment("line", save_git_info=False)

    @experiment.config
    def config():
        """No setting."""
        lr = 0.5

    @experiment.automain
    def main(lr, _run):
        for step in (10, 20):
            _run.log_scalar("loss", lr * random.random(), step)
        return lr
'''


def test_an_experiment_is_recorded_and_replayed_and_its_drawn_seed_is_suspected(project):
    project.use_real_indexes()
    prefix, uv = project.outside / "venv", (sys.executable, "-m", "uv")
    project.call(*uv, "venv", prefix)
    # Sacred imports pkg_resources, which later releases of setuptools lack.
    project.call(*uv, "pip", "install", "--python", prefix, "sacred>=0.8.7", "setuptools<80")
    project.activate(SimpleNamespace(bin=prefix / "bin"))

    shown = project.record(SCRIPT, "with", "lr=0.25")
    assert (sorted(shown["config"]), shown["config"]["lr"]) == (["lr", "seed"], 0.25)
    assert (shown["metrics"]["loss"]["step"], shown["metrics"]["result"]["last"]) == (20, 0.25)
    answer = project.replay("--current-env")
    assert (answer["verdict"], answer["points"]) == ("identical", 3)

    project.record(SCRIPT, "with", "lr=0.75")
    changes = project.json("diff")["changes"]
    effects = {one["name"]: [effect["name"] for effect in one["effects"]] for one in changes}
    assert ("seed" in effects["drawn seeds"], effects["lr"]) == (True, ["lr"])
