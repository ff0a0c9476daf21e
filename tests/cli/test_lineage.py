"""Which run wrote a file, and what runs with no metric show by their outputs."""

import shutil
import sys

import pytest

from samerun.analysis.results.outputs import OutputComparison, compare_outputs
from samerun.model.manifest import hash_bytes
from support.project import gap_text, named
from support.searching import bisect, record

TRAIN = "data = open('out/data.txt').read(); open('out/model.txt', 'w').write(data * 2)"


@pytest.fixture
def project(project):
    project.commit(files={".gitignore": "out/\n", "train.py": TRAIN})
    (project / "out").mkdir()
    return project


def uses(project, path):
    return [(run["name"], run["role"], run["path"]) for run in project.json("which", path)["runs"]]


def test_a_file_is_traced_through_a_pipeline_whatever_its_name(project):
    for number in "12":
        project.write({"prepare.py": f"open('out/data.txt', 'w').write('{number}')"})
        record(project, f"prepare-{number}", "python", "prepare.py")
        record(project, f"train-{number}", "python", "train.py")
    shutil.copy(project / "out/data.txt", project.outside / "renamed")
    assert uses(project, "../renamed") == [
        ("prepare-2", "wrote", "out/data.txt"),
        ("train-2", "read", "out/data.txt"),
    ]
    assert "was written by train-2" in project.samerun("which", "out/model.txt").stdout
    assert uses(project, ".gitignore") == []

    shown = project.show("train-1")
    assert shown["outputs"][0]["hash"] == hash_bytes(b"11")
    change = named(project.json("diff", "train-1", "train-2")["changes"], "out/data.txt")
    assert change["written_by"][0] == shown["inputs"][0]["written_by"]
    assert change["written_by"][0] == project.stored_run("prepare-1").run.info.id
    assert [one["name"] for one in change["upstream"]] == ["project/prepare.py"]
    text = project.samerun("diff", "train-1", "now", "--patch").stdout
    assert "└ file project/prepare.py" in text


def test_a_folder_of_many_files_and_each_file_in_it_are_traced(project):
    project.write(
        {
            "prepare.py": "for n in range(120): open(f'out/{n}', 'w').write(f'shard {n}')",
            "train.py": "for n in range(120): open(f'out/{n}').close()",
        }
    )
    shutil.rmtree(project / "out")
    record(project, "prepare", "sh", "-c", "mkdir out; python prepare.py")
    record(project, "train", "python", "train.py")
    assert uses(project, "out") == [("prepare", "wrote", "out"), ("train", "read", "out")]
    assert uses(project, "out/7") == [("prepare", "wrote", "out/7"), ("train", "read", "out/7")]
    assert "written by prepare" in project.samerun("show").stdout


def test_a_large_output_that_was_not_hashed_is_matched_by_samples_with_a_gap(project):
    project.write({"train.py": "open('out/big', 'w').truncate(2**24)"})
    record(project, "first", "python", "train.py", env={"SAMERUN_HASH_TIMEOUT": "0"})
    answer = project.json("which", "out/big")
    assert [run["name"] for run in answer["runs"]] == ["first"]
    assert "only samples" in gap_text(answer)


def test_no_hash_of_a_credential_is_stored(project):
    contents = {"out/.netrc": "password hunter2hunter2", "out/a.yaml": "api_key: Zq8vL2xT9mK4pR7w"}
    project.write({"contents.txt": repr({name: text[::-1] for name, text in contents.items()})})
    script = "for n, t in eval(open('contents.txt').read()).items(): open(n, 'w').write(t[::-1])"
    assert len(project.record(script, flags=["--name", "first"])["outputs"]) == 2
    for text in contents.values():
        assert hash_bytes(text.encode())[:12].encode() not in project.stored()
    assert uses(project, "out/a.yaml") == [("first", "wrote", "out/a.yaml")]
    assert "credential" in project.samerun("which", "out/.netrc", code=2).stderr


def test_without_metrics_equal_outputs_are_evidence_and_different_ones_can_be_bisected(project):
    for name, content in (("good", "1"), ("bad", "2")):
        project.write({"train.py": f"open('out/model.txt', 'w').write('{content}')"})
        record(project, name, "python", "train.py")
    assert project.replay("good", "--current-env")["evidence"] == ["outputs"]
    answer = project.json("diff", "good", "bad")
    assert (answer["verdict"], "out/model.txt" in answer["problem"]) == ("unverified", True)
    causes = bisect(project, "--current-env")["causes"]
    assert [cause["name"] for cause in causes] == ["project/train.py"]


@pytest.mark.parametrize(
    ("b", "ignore", "expected"),
    [
        ({"m": "1", "log": "2"}, (), OutputComparison(2)),
        ({"m": "1", "dated": "2"}, (), OutputComparison(2)),
        ({"m": "2", "log": "1"}, (), OutputComparison(0, different=("log", "m"))),
        ({"m": "1"}, (), OutputComparison(1, different=("log",))),
        ({"m": "1", "log": None}, (), OutputComparison(1, unhashed=("log",))),
        ({"m": "1", "log": "3"}, ("l*",), OutputComparison(1, ignored=("log",))),
        ({"m": None, "log": None}, (), OutputComparison()),
    ],
)
def test_outputs_are_paired_by_path_and_then_by_content(b, ignore, expected):
    assert compare_outputs({"m": "1", "log": "2"}, b, ignore) == expected


def test_a_cache_that_one_run_wrote_and_the_other_read_is_blamed_on_no_other_program(project):
    prepare = f"#!{sys.executable}\nopen('out/data.txt', 'w').write('1')"
    train = f"""#!{sys.executable}
import os
if os.path.exists("out/split.txt"):
    open("out/split.txt").read()
else:
    open("out/split.txt", "w").write(open("out/data.txt").read() + "2")
print("loss 1")"""
    project.write({"prepare": prepare, "train": train})
    record(project, "prepare", "./prepare", "1")
    for name in ("first", "second"):
        record(project, name, "./train", "1")
    change = named(project.json("diff", "first", "second")["changes"], "out/split.txt")
    assert (change["detail"], change["written_by"]) == ("read only by B, as A wrote it", [])


def test_a_run_that_kept_a_copy_of_its_config_did_not_write_that_config(project):
    project.write({"config.yaml": "lr: 1"})
    for _ in range(2):
        shown = project.record("import shutil; shutil.copy('config.yaml', 'out/config.yaml')")
    assert [(one["path"], one["written_by"]) for one in shown["inputs"]] == [("config.yaml", None)]


def test_runs_that_both_failed_before_any_metric_are_not_told_to_log_one(project):
    for name in ("good", "bad"):
        project.record("raise ValueError", flags=["--name", name], code=1)
    assert "both runs failed before" in project.samerun("diff").stdout
    assert "both runs failed before" in project.samerun("bisect", "good", "bad", code=2).stderr
