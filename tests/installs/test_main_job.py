"""samerun does its main job as users install it, from real indexes and outside the checkout."""

import functools
import itertools
import subprocess
import sys

import pytest

from support.environments import CHECKOUT, Environment, other_python
from support.extent import IS_FULL

OLDEST = ("3.10",)
#: Short of a full run, the newest that is at hand will do.
NEWEST = ("3.15",) if IS_FULL else ("3.15", "3.14", "3.13")
PYTHONS = {"oldest": OLDEST, "newest": NEWEST}
ALL_WAYS = [
    *itertools.product(["pip", "pipx", "uv-tool"], ["wheel", "git"], PYTHONS),
    *itertools.product(["floors"], ["wheel"], PYTHONS),
]
SOME_WAYS = [("floors", "wheel", "oldest"), ("uv-tool", "git", "newest")]

PROJECT = {
    "rate.py": "RATE = 0.5",
    "train.py": """
        import sys, rate
        for step in range(3):
            print("step", step, "loss", (1 + int(sys.argv[1]) / 100) * rate.RATE**step)
    """,
    "samerun.toml": """
        seeds = [0, 1]
        [experiments.tiny]
        command = "python train.py {seed}"
        metrics.loss = { better = "lower" }
    """,
}


def install(project, installer, requirement, python):
    """Activates an environment for training, and returns the path of the `samerun` command."""
    training, uv = Environment(project.outside / "env", python), (sys.executable, "-m", "uv")
    tool, commands = project.outside / "tool", project.outside / "bin"
    places = {"PIPX_HOME": tool, "UV_TOOL_DIR": tool}
    places |= {"PIPX_BIN_DIR": commands, "UV_TOOL_BIN_DIR": commands}
    uv_tool = (*uv, "tool", "install", "--python", python)
    command = {
        "pip": (sys.executable, "-m", "pip", "--python", training.bin / "python", "install"),
        "pipx": (*uv, "tool", "run", "pipx", "install", "--backend", "pip", "--python", python),
        "uv-tool": uv_tool,
        "floors": (*uv, "pip", "install", "--python", tool, "--resolution", "lowest-direct"),
    }[installer]
    if installer == "floors":  # Only those that are named to the installer count as direct.
        commands = Environment(tool, python).bin
        command += ("--requirements", CHECKOUT / "pyproject.toml")
    done = project.start(*command, requirement, env=places, stderr=subprocess.STDOUT)
    printed = done.communicate(timeout=600)[0]
    assert done.returncode == 0, printed
    project.activate(training)
    return (training.bin if installer == "pip" else commands) / "samerun"


@pytest.mark.parametrize(("installer", "source", "python"), ALL_WAYS if IS_FULL else SOME_WAYS)
def test_the_main_job(project, samerun_wheel, installer, source, python):
    project.use_real_indexes()
    requirement = samerun_wheel if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    program = install(project, installer, requirement, other_python(*PYTHONS[python]))
    project.samerun = functools.partial(project.call, program)

    project.commit(files=PROJECT)
    good = project.record(None, 0)
    assert good["python"]["version"].startswith(PYTHONS[python])
    assert good["gaps"] == []
    project.write({"rate.py": "RATE = 0.75"})
    bad = project.record(None, 0)["id"]
    assert "loss diverged at step 1: 0.5 → 0.75" in project.samerun("diff").stdout
    assert project.suspects() == [("file", "project/rate.py")]
    assert project.replay(good["id"])["unrestored"] == []
    assert "worse" in project.samerun("compare", code=1).stdout.lower()
    assert "loss" in project.samerun("metrics").stdout
    assert "bisect" in project.samerun("--help").stdout
    project.samerun("report", good["id"], bad, "-o", "../report.html")
    assert "rate.py" in (project.outside / "report.html").read_text()
    causes = project.json("bisect", good["id"], bad)["causes"]
    assert [cause["name"] for cause in causes] == ["project/rate.py"]
    for command in ("ls", "show", "logs", "env", "freeze --format pylock", "pack -o ../run.zip"):
        assert "Warning" not in project.samerun(*command.split()).stderr
