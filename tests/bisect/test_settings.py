"""Causes among arguments, variables, data and chance, and between runs from different places."""

import shutil

from support.environments import Environment, pyproject
from support.project import Folder, kinds_and_names, named
from support.searching import bisect, blamed, effect_of, loss_shown_by, record, train

PARSED = """import argparse, os
parser = argparse.ArgumentParser()
for name in ("lr", "decay", "unused"):
    parser.add_argument(f"--{name}", type=float, default=0)
parser.add_argument("--out")
args = parser.parse_args()
open(args.out, "w").close()"""


def test_an_argument_and_a_variable_that_matter_only_together_are_both_causes(project, tmp_path):
    project.write({"train.py": train(PARSED, "1 + args.decay * float(os.getenv('SCALE', 0))")})
    record(project, "good", "python", "train.py", "--lr=1", "--out", tmp_path / "a")
    command = ("python", "train.py", "--decay", "2", "--lr=3", "--out", tmp_path / "b")
    record(project, "bad", *command, env={"SCALE": "4", "OTHER": "x", "TERM": "dumb"})
    for name in "ab":
        (tmp_path / name).write_text("the user's")
    causes = bisect(project)["causes"]
    assert kinds_and_names(causes) == [("argument", "--decay"), ("variable", "SCALE")]
    assert [cause["beside"] for cause in causes] == [["SCALE"], ["--decay"]]
    assert effect_of(causes[1]) == (1, 9)
    assert causes[1]["replay"].endswith(" --env SCALE=4")
    assert loss_shown_by(project, causes[1]) == 9
    assert [(tmp_path / name).read_text() for name in "ab"] == ["the user's"] * 2


def test_a_tracked_config_ignored_data_and_chance_are_causes_like_any_other(project):
    script = train(
        "import random",
        "config, data = (float(open(name).read()) for name in ('config.txt', 'data/x.txt'))",
        "config + data + random.random()",
    )
    files = {"train.py": script, "config.txt": "10", "data/x.txt": "100", ".gitignore": "data\n"}
    project.commit("Train", files)
    record(project, "good")
    project.write({"config.txt": "20", "data/x.txt": "300"})
    record(project, "bad")
    causes = bisect(project)["causes"]
    assert kinds_and_names(causes) == [
        ("seed", "drawn seeds"),
        ("file", "project/config.txt"),
        ("input", "data/x.txt"),
    ]
    assert [round(b - a) for a, b in map(effect_of, causes[1:])] == [10, 200]


def test_each_file_of_a_folder_that_was_listed_is_a_cause_of_its_own(project):
    script = train("import glob", "sum(float(open(name).read()) for name in glob.glob('data/*'))")
    project.commit(
        "Train", {"train.py": script, ".gitignore": "data\n", "data/a": "1", "data/b": "2"}
    )
    record(project, "good")
    project.write({"data/b": "0", "data/c": "10"})
    record(project, "bad")
    causes = bisect(project)["causes"]
    assert {cause["name"]: effect_of(cause) for cause in causes} == {
        "data/b": (3, 1),
        "data/c": (3, 13),
    }


def test_a_colleagues_pack_from_another_folder_and_environment_is_searched_after_asking(
    project, tmp_path
):
    files = {
        "pyproject.toml": pyproject("lib"),
        "src/lib/__init__.py": "X = 1",
        "train.py": train("import lib", "lib.X"),
    }
    project.commit("Train", files)
    project.git("clone", ".", str(tmp_path / "theirs"))
    theirs = Folder(tmp_path / "theirs").write({"src/lib/__init__.py": "X = 2"})
    for name, folder in (("bad", theirs), ("good", project)):
        environment = Environment(tmp_path / f"env-{name}")
        environment.install("-e", folder.path)
        project.activate(environment)
        record(project, name, environment.bin / "python", folder / "train.py", cwd=folder.path)
    project.samerun("pack", "bad", "-o", tmp_path / "bad.zip", cwd=theirs.path)
    for gone in (theirs.path, tmp_path / "env-bad"):
        shutil.rmtree(gone)
    runs = ("good", tmp_path / "bad.zip")
    refused = project.samerun("bisect", *runs, input="n\n", code=2)
    assert "with your permissions" in refused.stderr
    assert len(project.files("run.json")) == 1
    causes = bisect(project, "--yes", runs=runs)["causes"]
    assert effect_of(named(causes, "theirs/src/lib/__init__.py")) == (1, 2)
    assert len(causes) == 1


def test_a_folder_that_only_one_run_found_is_the_cause_in_either_direction(project):
    project.commit(files={"train.py": train("import os", "int(os.path.isdir('fast'))")})
    record(project, "good")
    (project / "fast").mkdir()
    record(project, "bad")
    assert project.suspects() == [("folder", "fast")]
    for runs in (("good", "bad"), ("bad", "good")):
        assert blamed(bisect(project, "--current-env", runs=runs)) == [("fast", None)]
