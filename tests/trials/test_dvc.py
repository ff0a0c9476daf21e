"""A pipeline that `dvc repro` runs, with its metrics in DVCLive."""

import sys
from types import SimpleNamespace

from support.project import contents
from support.trackers import Offline

FILES = {
    "raw.txt": "3",
    "params.yaml": "scale: 1\nlr: 0.5\n",
    "prepare.py": """
        import dvc.api
        scale = dvc.api.params_show()["scale"]
        open("rows.txt", "w").write(str(scale * int(open("raw.txt").read())))
    """,
    "train.py": """
        from dvclive import Live
        with Live(dvcyaml=False, save_dvc_exp=False) as live:
            for step in range(2):
                live.log_metric("train/loss", int(open("rows.txt").read()) / (step + 1))
                live.next_step()
    """,
    "dvc.yaml": """
        stages:
          prepare: {cmd: python prepare.py, deps: [raw.txt], params: [scale], outs: [rows.txt]}
          train: {cmd: python train.py, deps: [rows.txt], params: [lr]}
    """,
}


def test_a_pipeline_is_recorded_without_dvcs_own_state_and_replayed(project):
    project.use_real_indexes()
    prefix, uv = project.outside / "venv", (sys.executable, "-m", "uv")
    project.call(*uv, "venv", prefix)
    project.call(*uv, "pip", "install", "--python", prefix, "dvc>=3", "dvclive>=3")
    offline = Offline(project)
    project.activate(SimpleNamespace(bin=prefix / "bin"))
    project.variables["DVC_NO_ANALYTICS"] = "1"
    project.write({**FILES, ".gitignore": "/dvclive\n"})
    offline.call("dvc", "init")
    offline.call("dvc", "add", "raw.txt")
    project.commit()

    offline.samerun("run", "--", "dvc", "repro")
    shown = project.show()
    inputs = [one["path"] for one in shown["inputs"]]
    assert ("raw.txt" in inputs, "dvc.lock" in inputs) == (True, False)
    assert [path for path in inputs if "dvc/tmp/" in path or "dvc/repo/" in path] == []
    assert (shown["metrics"]["train/loss"]["last"], shown["replayable"]) == (1.5, True)
    project.write({"raw.txt": "4"})
    before = contents(project / ".dvc")
    answer = offline.replay()
    assert (answer["verdict"], answer["points"]) == ("identical", 2), answer
    assert contents(project / ".dvc") == before
