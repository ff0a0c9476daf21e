"""`samerun export`: each tracker is read back through its own library."""

import sys

import pytest

from samerun import SamerunError
from samerun.workflows.share.export import export
from support.project import gap_text, wait_for
from support.trackers import Offline

SCRIPT = """
    import samerun, sys
    run = samerun.start(sys.argv[1], {"model": {"width": 8}, "api_key": "open " + "sesame"}, tags="mine")
    for step in (0, 1, 1, 5):
        run.log({"loss": step / 4 + len(sys.argv[1])}, step)
    run.log({"../top@5": 0.5}, 1)
    print("step 5 accuracy 0.75")
    sys.exit(len(sys.argv) - 2)
"""
PLACES = {"tensorboard": "there", "wandb": "wandb", "mlflow": "sqlite:///mlflow.db"}
ODD_NAMES = {"tensorboard": "../top_5", "wandb": "../top@5", "mlflow": "_/top_5"}


@pytest.mark.parametrize("tracker", PLACES)
def test_both_sides_of_a_comparison_reach_the_tracker(api, tracker):
    api.commit(files={"train.py": SCRIPT})
    api.run("python", "train.py", "a")
    api.run("python", "train.py", "../b", "fail", code=1)
    shown, offline = [api.show("last~1"), api.show()], Offline(api)
    done = offline.samerun("export", "a", "last", "a", "--to", tracker, "--into", "there")
    assert [line.partition(" → ")[0] for line in done.stdout.splitlines()] == [
        "a: 3 metrics, 6 points",
        "../b: 3 metrics, 6 points",
    ]
    assert f"warning: accuracy of {shown[0]['id']}: the run only printed" in done.stderr

    runs = offline.stored_by(tracker, PLACES[tracker])
    for run, original in zip(runs, shown, strict=True):
        assert run["metrics"] == {
            "loss": [[step, step / 4 + len(original["name"])] for step in (0, 1, 1, 5)],
            ODD_NAMES[tracker]: [[1, 0.5]],
            "accuracy": [[5, 0.75]],
        }
        facts, project = run["facts"], original["sources"][0]
        assert [facts[f"samerun/{name}"] for name in ("id", "commit", "content_hash")] == [
            original["id"],
            project["commit"],
            project["content_hash"],
        ]
        assert "| model.width | 8 |" in facts["samerun/config"]
        assert "sesame" not in str(run)
    own = {
        "tensorboard": {"name": [f"a-{shown[0]['id']}", f"b-{shown[1]['id']}"]},
        "wandb": {"exit_code": [0, 1], "tags": [["mine", f"samerun:{s['id']}"] for s in shown]},
        "mlflow": {
            "status": ["FINISHED", "FAILED"],
            "experiment": ["there"] * 2,
            "config": [{"model.width": "8", "api_key": "<redacted>"}] * 2,
        },
    }[tracker]
    assert {key: [run[key] for run in runs] for key in own} == own


def test_an_export_is_no_part_of_the_next_run_and_is_not_made_twice(project):
    first, offline = project.record("print('loss 1')"), Offline(project)
    answer = project.json("export", "last", "--to", "tensorboard")
    folder = f"tensorboard/{first['id']}"
    assert answer["runs"] == [
        {"id": first["id"], "name": None, "address": folder, "metrics": 1, "points": 1}
    ]
    assert "only printed" in gap_text(answer)
    again = offline.samerun("export", "last", "--to", "tensorboard", code=2)
    assert again.stderr.startswith(f"error: {folder} exists already")
    assert project.record()["sources"][0]["content_hash"] == first["sources"][0]["content_hash"]


def test_a_missing_library_is_named(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(SamerunError, match=r"--to wandb needs wandb .* its extra \[wandb\]"):
        list(export([project.record("")["folder"]], "wandb", None, []))


def test_a_tracker_that_refuses_is_named_without_its_secrets(project):
    project.record("")
    offline = Offline(project)
    address = {"MLFLOW_TRACKING_URI": "@".join(["nosuch://me:open-sesame-1", "localhost"])}
    done = offline.samerun("export", "last", "--to", "mlflow", env=address, code=2)
    assert "error: mlflow did not accept run" in done.stderr
    assert "sesame" not in done.stderr
    assert "Traceback" not in done.stderr


def test_a_running_run_is_refused(api):
    api.write(
        {"train.py": "import samerun, time; samerun.start(); open('up', 'w'); time.sleep(90)"}
    )
    api.start("python", "train.py")
    wait_for((api / "up").exists)
    done = api.samerun("export", "last", "--to", "tensorboard", code=2)
    assert "is still running" in done.stderr
