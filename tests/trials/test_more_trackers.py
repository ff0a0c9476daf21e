"""Trackio, SwanLab, Comet, ClearML and Aim, each in an environment of its own."""

import json
import sys
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from support.project import SAMERUN
from support.trackers import Offline

#: Runs a command beside a server. The first connection is noted, and ends the command.
SERVER = """
    import os, signal, socket, subprocess, sys, threading
    server = socket.create_server(("127.0.0.1", 8000))
    command = subprocess.Popen(sys.argv[1:], start_new_session=True)
    def note_connection():
        server.accept()
        open("../connected", "w").close()
        os.killpg(command.pid, signal.SIGKILL)
    threading.Thread(target=note_connection, daemon=True).start()
    command.wait()
"""
VARIABLES = {
    "COMET_URL_OVERRIDE": "http://127.0.0.1:8000/clientlib/",
    "COMET_ERROR_TRACKING_ENABLE": "0",
    "COMET_AUTO_LOG_ENV_DETAILS": "0",  # Or it would ask for a cloud's metadata.
    "CLEARML_API_HOST": "http://127.0.0.1:8000",
    **{f"CLEARML_API_{name}_KEY": "any" for name in ("ACCESS", "SECRET")},
    "TRACKIO_WRITE_TOKEN": "any",
    "SWANLAB_API_HOST": "http://127.0.0.1:8000",
}
LOSS = [[10, 1 / 3], [20, 1 / 4]]


class Case(NamedTuple):
    #: It has `rate` and the `points` of the loss, and posts to a server if `is_online`.
    #: If it `is_resumed`, its argument names the first run.
    script: str
    metrics: dict


CASES = {
    "trackio": Case(
        """
        import trackio
        server = "http://127.0.0.1:8000" if is_online else None
        resume = "must" if is_resumed else "never"
        trackio.init("project", "run", config={"rate": rate}, server_url=server, resume=resume)
        for step, loss in points:
            trackio.log({"loss": loss, "global_step": step})
        trackio.log({"score": 2})
        trackio.finish()
        """,
        {"loss": LOSS, "score": [[2, 2]]},
    ),
    "swanlab": Case(
        """
        import swanlab
        if is_online:
            assert swanlab.login("any")
        swanlab.init(project="project", mode="online" if is_online else "offline")
        swanlab.config.update({"rate": rate})
        for step, loss in points:
            swanlab.log({"train": {"loss": loss}}, step=step)
        swanlab.finish()
        """,
        {"train/loss": LOSS},
    ),
    "comet_ml": Case(
        """
        import comet_ml
        comet_ml.start("any", experiment_key="a" * 32, online=is_online).end()
        experiment = comet_ml.Experiment("any") if is_online else comet_ml.start(online=False)
        experiment.log_parameters({"rate": rate})
        for step, loss in points:
            with experiment.train():
                experiment.log_metric("loss", loss, step=step)
        experiment.log_metrics({"score": 2}, prefix="test", epoch=3)
        experiment.set_step(30)
        experiment.log_metric("auc", 1)
        experiment.end()
        """,
        {"train_loss": LOSS, "test_score": [[3, 2]], "auc": [[30, 1]]},
    ),
    "clearml": Case(
        """
        from clearml import Task
        Task.set_offline(not is_online)
        if not is_online:
            Task._report_subprocess_enabled = False  # Or it may wait for minutes, offline.
        task = Task.init("project", "task")
        if is_online:
            task.set_base_docker("image", docker_setup_bash_script="true")
        task.connect({"rate": rate})
        for step, loss in points:
            task.get_logger().report_scalar("loss", "train", loss, iteration=step)
        task.get_logger().report_single_value("score", 2)
        if is_online:
            task.update_output_model("train.py", auto_delete_file=False)
        task.close()
        """,
        {"loss/train": LOSS, "score": [[0, 2]]},
    ),
    "aim": Case(
        """
        import aim
        repo = aim.Repo("aim://127.0.0.1:8000" if is_online else "logs", init=True)
        run = aim.Run(sys.argv[1] if is_resumed else None, repo=repo)
        print("run", run.hash)
        run["hparams"] = {"rate": rate}
        for step, loss in points:
            run.track(loss, "loss", step, context={"subset": "train"})
        run.track({"score": 2}, context={"fold": 1})
        run.close()
        """,
        {"train/loss": LOSS, "fold=1/score": [[0, 2]]},
    ),
}


def with_tracker(project, package):
    variables, prefix = dict(project.variables), project.outside / "venv"
    project.use_real_indexes()
    project.call(sys.executable, "-m", "uv", "venv", prefix)
    project.call(sys.executable, "-m", "uv", "pip", "install", "--python", prefix, package)
    project.variables = variables | VARIABLES
    offline = Offline(project)
    project.activate(SimpleNamespace(bin=prefix / "bin"))
    return offline


@pytest.mark.parametrize("package", CASES)
def test_a_tracker_gives_metrics_and_config_and_a_trial_posts_nothing(project, package):
    offline, case = with_tracker(project, package), CASES[package]
    script = f"""
    import os, sys
    def train(rate, points, is_online, is_resumed):{case.script}
    train(0.5, {LOSS}, "ONLINE" in os.environ, len(sys.argv) > 1)
    """
    project.write({"train.py": script, "serve.py": SERVER}).commit()
    offline.record()
    assert offline.metrics() == case.metrics

    project.write({"README.md": "# Edited\n"})
    shown = offline.record(None, project.log().split()[-1].decode() if package == "aim" else "run")
    assert shown["config"] == {"rate": 0.5}
    assert shown["inputs"] == []
    assert [kind for kind, _ in project.suspects()] == ["argument"]

    replay = (SAMERUN, "replay", "--current-env", "--allow-network", "--env", "ONLINE=1", "--json")
    answer = json.loads(offline.call("python", "serve.py", *replay).stdout)
    assert (answer["verdict"], answer["points"]) == (
        "identical",
        sum(map(len, case.metrics.values())),
    )
    assert not (project.outside / "connected").exists()
    offline.call("python", "serve.py", "python", "train.py", env={"ONLINE": "1"})
    assert (project.outside / "connected").exists()
