"""What a script logs to TensorBoard, W&B or MLflow is recorded, with no change to the script."""

import pytest

from support.project import gap_text
from support.trackers import Offline

THIRDS = [[step, 1 / (step + 3)] for step in range(3)]


@pytest.fixture
def offline(project):
    return Offline(project)


@pytest.mark.parametrize("library", ["torch.utils.tensorboard", "tensorboardX"])
def test_tensorboard_scalars_are_recorded_at_full_precision(offline, library):
    shown = offline.record(f"""
        import time, torch
        from {library} import SummaryWriter
        train, val = (SummaryWriter(f"runs/{{time.time()}}/{{name}}") for name in ("train", "val"))
        for step in range(3):
            train.add_scalar("loss", 1 / (step + 3), step)
            val.add_scalar(tag="loss", scalar_value=torch.tensor(0.5), global_step=10 * step)
        train.add_scalars("norm", {{"a": 0.1, "b": 0.2}}, 7)
        train.add_scalar("unstepped", 5)
        train.close(), val.close()
    """)
    assert offline.metrics() == {
        "loss": THIRDS,
        "loss#2": [[0, 0.5], [10, 0.5], [20, 0.5]],
        "norm/a": [[7, 0.1]],
        "norm/b": [[7, 0.2]],
        "unstepped": [[0, 5]],
    }
    runs = {run["name"]: run for run in offline.stored_by("tensorboard", "runs")}
    assert runs["train"]["metrics"]["loss"] == [[s, pytest.approx(v)] for s, v in THIRDS]
    assert runs["train"]["facts"] == runs["val"]["facts"] == {"samerun/id": shown["id"]}
    assert shown["gaps"] == []


WANDB = """
    import wandb
    run = wandb.init(config={"lr": 0.1})
    wandb.log({"loss": 1 / 3}, commit=False)
    wandb.log({"val": {"accuracy": 0.5}, "sample": "some text"})
    run.log({"loss": 1 / 4})
    run.log(data={"loss": 1 / 5}, step=10)
    run.log({"late": 1})
    run.log({"own": 2, "global_step": 500})
    assert dict(wandb.config) == {"lr": 0.1}
    run.finish()
"""
WANDB_METRICS = {
    "loss": [[0, 1 / 3], [1, 1 / 4], [10, 1 / 5]],
    "val/accuracy": [[0, 0.5]],
    "late": [[10, 1]],
    "own": [[500, 2]],
}


def test_wandb_rows_are_recorded_with_the_steps_that_wandb_gives_them(offline):
    shown = offline.record(WANDB)
    assert offline.metrics() == WANDB_METRICS
    (run,) = offline.stored_by("wandb", "wandb")
    for name in ("loss", "val/accuracy", "late"):
        assert run["metrics"][name] == WANDB_METRICS[name]
    assert run["metrics"]["sample"] == [[0, "some text"]]
    assert run["facts"]["samerun/id"] == shown["id"]
    assert "some values given to W&B: what is no single number" in gap_text(shown)
    offline.record()
    assert offline.project.suspects() == []


def test_wandb_rows_are_recorded_when_it_is_disabled(offline):
    offline.record(WANDB, env={"WANDB_MODE": "disabled"})
    assert offline.metrics() == WANDB_METRICS


def test_start_alone_captures_until_the_run_ends_and_so_does_its_replay(offline):
    offline.python("""
        import mlflow, samerun, wandb
        wandb.init()
        wandb.log({"loss": 1.0})
        with samerun.start():
            wandb.log({"loss": 0.25})
            mlflow.log_metric("accuracy", 0.5, step=3)
        wandb.log({"loss": 2.0})
    """)
    assert offline.metrics() == {"loss": [[1, 0.25]], "accuracy": [[3, 0.5]]}
    answer = offline.replay()
    assert answer["verdict"] == "identical"
    assert offline.metrics(answer["run"]) == offline.metrics()


@pytest.mark.parametrize("store", ["sqlite:///mlflow.db", "mlruns"])
def test_mlflow_metrics_are_recorded_and_its_store_is_no_input(offline, store):
    offline.project.variables.update(MLFLOW_TRACKING_URI=store, MLFLOW_ALLOW_FILE_STORE="true")
    shown = offline.record("""
        import mlflow
        with mlflow.start_run() as run:
            mlflow.log_metric("loss", 1 / 3, step=0)
            mlflow.log_metrics({"loss": 1 / 4, "accuracy": 0.5}, step=1)
            mlflow.MlflowClient().log_metric(run.info.run_id, "loss", 1 / 5, step=2)
            try:
                mlflow.log_metric("no <name>", 1)
            except mlflow.MlflowException:
                print("refused")
    """)
    assert offline.metrics() == {"loss": THIRDS, "accuracy": [[1, 0.5]]}
    assert b"refused" in offline.project.log()
    (run,) = offline.stored_by("mlflow", store)
    assert run["metrics"] == offline.metrics()
    assert run["facts"]["samerun/id"] == shown["id"]
    assert offline.record()["inputs"] == []
    assert offline.project.suspects() == []


TRACKERS_CONFIG = """
    import argparse, mlflow, sys, wandb
    EPOCHS = 2
    def main():
        if sys.argv[1:]:
            argparse.ArgumentParser().parse_known_args(namespace=argparse.Namespace(parsed=1))
        wandb.init(config={"rate": 0.5, "EPOCHS": "theirs", "api_key": "k" * 30})
        wandb.config.width, wandb.config.model = 8, str(object())
        wandb.log({"loss": 1})
        mlflow.log_param("depth", 3)
        mlflow.log_params({"rate": 4, "heads": 2, "net": object()})
    main()
"""


def test_what_a_tracker_is_given_is_the_config_unless_a_parser_gave_one(offline):
    config = offline.record(TRACKERS_CONFIG)["config"]
    assert config.pop("api_key") != "k" * 30
    assert config.pop("net") == config.pop("model") == "<object object>"
    assert config == {"rate": 0.5, "width": 8, "depth": 3, "heads": 2, "EPOCHS": 2}
    assert offline.record(None, "--any")["config"] == {"parsed": 1}


def test_a_number_that_goes_to_several_places_is_recorded_once(offline):
    offline.record("""
        import samerun, tensorboardX, wandb
        wandb.init(mode="disabled")
        with tensorboardX.SummaryWriter("runs") as writer:
            for step in range(3):
                for name in ("loss", "given"):
                    writer.add_scalar(name, 1 / (step + 3), step)
                    wandb.log({name: 1 / (step + 3)})
                samerun.log({"given": 1 / (step + 3)}, step)
            writer.add_scalar("accuracy", 0.5, 0)
            wandb.log({"accuracy": 0.9}, step=9)
    """)
    assert offline.metrics() == {
        "loss": THIRDS,
        "given": THIRDS,
        "accuracy": [[0, 0.5]],
        "accuracy#2": [[9, 0.9]],
    }


def test_a_tracker_whose_insides_are_not_as_expected_costs_only_a_gap(project):
    project.write({"tensorboardX/__init__.py": "", "tensorboardX/writer.py": "Writer = None"})
    shown = project.record("import tensorboardX.writer; print('loss 1')")
    assert shown["status"] == "finished"
    assert "calls into tensorboardX.writer: not recorded: AttributeError" in gap_text(shown)
