"""The corpus's own marking, on a made-up project. The public projects run outside CI."""

import subprocess
import sys
from pathlib import Path

from support.project import Folder

RUN = [sys.executable, str(Path(__file__).parents[1] / "corpus/run.py")]
TRAIN = """
    import random
    scale = 1
    print("loss", scale * (float(open("data.txt").read()) + random.random() / 1000))
"""
#: One of its "harmless" changes is not, so that samerun's answers are false by its account.
CASE = """
    repository = "someone/tiny"
    commit = "HEAD"
    about = "made up"
    python = "{python}"
    packages = []
    command = "python train.py"
    printed = "loss .*"
    config = "scale"
    data = "data.txt"
    metric = "loss"
    harmless = [{{ shell = "sed -i 's/scale = 1/scale = 2/' train.py" }}]
    cause = {{ kind = "data", name = "data.txt", shell = "echo 3 >data.txt" }}
    harmful.shell = "echo 5 >data.txt"
"""


def test_right_answers_and_false_ones_are_told_apart(project):
    Folder(project.outside / "clones/tiny").commit("Begin", {"train.py": TRAIN, "data.txt": "1"})
    project.write({"tiny.toml": CASE.format(python=sys.executable)})
    path = f"{Path(sys.executable).parent}:{project.variables['PATH']}"
    done = project.call(*RUN, project.outside / "clones", "tiny.toml", env={"PATH": path}, code=1)
    header, _, row, total = (line.strip("| ").split(" | ") for line in done.stdout.splitlines())
    assert dict(zip(header[2:], row[2:], strict=True)) == {
        "unaltered": "yes",
        "recorded": "yes",
        "replay": "identical",
        "diff": "**missed: 2 of 3**",
        "bisect": "**false: blames project/train.py**",
        "harmless": "**false: worse**",
        "harmful": "worse",
        "check": "not-repeatable",
    }
    assert total[2:] == list("11100011")


def test_every_case_is_read_before_the_missing_clones_are_named(tmp_path):
    done = subprocess.run([*RUN, tmp_path], capture_output=True, text=True)
    assert done.returncode == 2
    assert "clone these into" in done.stderr
    assert "karpathy/nanoGPT" in done.stderr
