"""`sinks=`: each tracker is read back through its own library."""

import contextlib
import threading

import pytest

from samerun.model.errors import SamerunError
from samerun.sinks import background
from samerun.sinks.base import Row
from support.project import gap_text
from support.trackers import Offline

LOSS = [[step, 1 / (step + 3)] for step in range(3)]


def test_every_sink_gets_the_metrics_and_the_provenance(with_gpus):
    offline = Offline(with_gpus)
    offline.python("""
        import logging, random, mlflow, samerun, tensorboardX, torch, wandb
        from torch.utils.tensorboard import SummaryWriter
        logger = logging.getLogger("mine")
        logger.setLevel("INFO"), logger.addHandler(logging.FileHandler("../logged.txt"))
        sinks = [SummaryWriter("runs/torch"), tensorboardX.SummaryWriter("runs/x"), logger, None]
        with wandb.init(tags=["mine"]) as in_wandb, mlflow.start_run() as in_mlflow:
            config = {"model": {"width": 8}, "note": "a|b", "api_key": "open " + "sesame"}
            state = random.getstate()
            with samerun.start("base", config, sinks=[*sinks, in_wandb, in_mlflow]) as run:
                for step in range(3):
                    run.log({"loss": 1 / (step + 3)}, step)
                samerun.log({"val": {"accuracy": torch.tensor(0.5)}})
            assert random.getstate() == state and dict(wandb.config) == {}
    """)
    shown, metrics = with_gpus.show(), {"loss": LOSS, "val/accuracy": [[0, 0.5]]}
    assert offline.metrics() == metrics
    assert shown["gaps"] == []
    (in_wandb,), (in_mlflow,) = (
        offline.stored_by("wandb", "wandb"),
        offline.stored_by("mlflow", "sqlite:///mlflow.db"),
    )
    in_torch, in_x = offline.stored_by("tensorboard", "runs")
    assert in_wandb["metrics"] == in_mlflow["metrics"] == metrics
    rounded = {**metrics, "loss": [[step, pytest.approx(value)] for step, value in LOSS]}
    assert in_torch["metrics"] == in_x["metrics"] == rounded
    logged = (with_gpus.outside / "logged.txt").read_text()
    assert f"step 1: loss={1 / 4}\nstep 2: loss={1 / 5}\nstep 0: val/accuracy=0.5\n" in logged

    project = shown["sources"][0]
    tags = {
        "id": shown["id"],
        "name": "base",
        "commit": with_gpus.git("rev-parse", "HEAD"),
        "content_hash": project["content_hash"],
        "gpu": "Fake H100",
        "interconnect": "NVLink",
    }
    config = "| model.width | 8 |\n| note | a\\|b |\n| api_key | \\<redacted\\> |"
    for facts in (run["facts"] for run in (in_wandb, in_mlflow, in_torch, in_x)):
        assert {name: facts[f"samerun/{name}"] for name in tags} == tags
        assert config in facts["samerun/config"]
        assert f"{tags['commit']} | dirty | {tags['content_hash']}" in facts["samerun/sources"]
        assert "\ntorch==2.13.0" in facts.get("samerun/packages", facts.get("samerun/requirements"))
        assert "sesame" not in str(facts)
    assert all(text in logged for text in (*tags.values(), config, "\ntorch==2.13.0"))
    assert in_wandb["tags"] == ["mine", f"samerun:{shown['id']}", "Fake H100", "NVLink"]


def test_wandb_loses_no_row_of_ours_or_of_the_script(project):
    offline = Offline(project)
    offline.python("""
        import samerun, wandb
        with wandb.init() as sink:
            run = samerun.start(sinks=sink)
            for step in range(3):
                run.log({"loss": step}, step)
                wandb.log({"own": step}, step=step)
            run.log({"loss": 7}, 2)
            run.log({"by_epoch": 8}, 0.5)
            wandb.log({"own": 9})
            run.log({"loss": 10}, 3)
    """)
    (run,) = offline.stored_by("wandb", "wandb")
    assert run["metrics"]["loss"] == [[0, 0], [1, 1], [2, 2], [2, 7], [3, 10]]
    assert run["metrics"]["by_epoch"] == [[0.5, 8]]
    assert [value for _, value in run["metrics"]["own"]] == [0, 1, 2, 9]
    assert project.show()["gaps"] == []


FAILING = """
    import os, samerun
    class Writer:
        def add_text(self, *_): pass
        def flush(self): print("flushed")
        def add_scalar(self, name, value, step, time):
            if self is failing and step == 1:
                raise OSError("cannot reach https://me:" + os.environ["HF_TOKEN"] + "@host")
            print("bad" if self is failing else "good", step)
    failing = Writer()
    run = samerun.start(sinks=[failing, "wandb", Writer()])
    for step in range(3):
        run.log({"x": 1.0}, step)
    if os.fork() == 0:
        run.log({"x": 1.0}, 3)
        os._exit(0)
    os.wait()
"""


def test_a_sink_that_fails_is_switched_off_with_one_warning(api):
    api.write({"train.py": FAILING})
    done = api.call("python", "-u", "train.py", env={"HF_TOKEN": "open-sesame-1"})
    assert done.stdout == "good 0\n".join(["bad 0\n", "good 1\ngood 2\nflushed\n"])
    unknown, failed = done.stderr.splitlines()
    assert "sink str: not used: a sink is a SummaryWriter" in unknown
    assert failed.endswith("sink: switched off: OSError: cannot reach https://me:<redacted>@host")
    assert "the TensorBoard sink: switched off" in gap_text(api.show())
    assert api.show()["metrics"]["x"]["count"] == 4


def test_only_rank_0_feeds_sinks(api):
    api.write({"train.py": FAILING})
    done = api.call(
        "python", "train.py", env={"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "here"}
    )
    assert (done.stdout, done.stderr) == ("", "")


def test_sinks_are_fed_where_the_store_cannot_be_written(api):
    api.write({"train.py": FAILING, "file": ""})
    done = api.call("python", "train.py", env={"SAMERUN_DIR": "file/s", "HF_TOKEN": "sesame-1"})
    assert "good 2" in done.stdout
    assert "sesame" not in done.stderr


class Stalled:
    name = "stalled"

    def __init__(self):
        self.gate, self.steps = threading.Event(), []

    def write(self, rows):
        self.gate.wait()
        self.steps += [row.step for row in rows]

    def flush(self):
        self.steps.append("flushed")


def test_a_stalled_sink_does_not_hold_training_up_and_later_gets_every_row():
    sink = Stalled()
    fed = background.BackgroundSink(sink, contextlib.nullcontext)
    for step in range(2_500):
        fed.write([Row(step, 0, {})])
    assert sink.steps == []
    sink.gate.set()
    fed.flush()
    assert sink.steps == [*range(2_500), "flushed"]


def test_a_sink_that_stays_stalled_is_given_up(monkeypatch):
    monkeypatch.setattr(background, "FLUSH_LIMIT_S", 0.01)
    monkeypatch.setattr(background, "MAX_WAITING_ROWS", 5)
    sink = Stalled()
    ending, going_on = (background.BackgroundSink(sink, contextlib.nullcontext) for _ in range(2))
    ending.write([Row(0, 0, {})])
    with pytest.raises(SamerunError, match="did not take the last rows"):
        ending.flush()
    going_on.write([Row(0, 0, {})] * 2_000)
    with pytest.raises(SamerunError, match="fell 5 rows behind"):
        going_on.write([])
    sink.gate.set()
