import re
import shutil

import pytest

from samerun.analysis.changes.data_folders import joined_by_folder
from samerun.model.change import Change
from support.project import SAMERUN, Folder, gap_text, named

TRAIN = """
    import argparse, os
    import model
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=model.LR)
    parser.add_argument("--data", default="data/a.txt")
    parser.add_argument("--out", default="out")
    options = parser.parse_args()
    os.makedirs(options.out, exist_ok=True)
    open(options.out + "/model", "w").close()
    scale = float(open(options.data).read()) * float(os.environ.get("SCALE", 1))
    for step in range(3):
        print(f"step={step} loss={scale * (1 - options.lr * step):.3f}")
"""


@pytest.fixture
def project(project):
    project.write({"data/a.txt": "1", "data/b.txt": "2"})
    project.commit(
        files={
            "train.py": TRAIN,
            "model.py": "LR = 0.1\n",
            "tool.py": "",
            ".gitignore": "data\nout\n",
        }
    )
    project.run(flags=["--name", "base"])
    return project


def steady(text):
    """Output without the ids, times and hashes that differ from one test to the next."""
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "TIME", text)
    return re.sub(r"\b[0-9a-f]{7}\b", "COMMIT", re.sub(r"\b[0-9a-f]{12}\b", "ID", text))


def test_the_whole_answer(project):
    project.commit(
        "Tune and tidy", {"model.py": "LR = 0.20\n", "tool.py": "x = 1\n", "README.md": "New"}
    )
    project.run(
        "python", "train.py", "--out", "other", flags=["--name", "today"], env={"TERM": "vt100"}
    )
    assert steady(project.samerun("diff", "--patch", env={"COLUMNS": "80"}).stdout) == (
        "loss diverged at step 1: 0.9 → 0.8\n"
        "  A  base, ID, TIME, finished\n"
        "  B  today, ID, TIME, finished\n"
        "     loss at the end: 0.8 → 0.6\n"
        "\n"
        "Suspects\n"
        "  file  project/model.py  edited, +1 −1\n"
        "        └ config lr       0.1 → 0.2\n"
        "6 other changes are not suspects: 2 files, 1 argument, 1 folder, 1 variable, 1\n"
        "seed (--all shows why)\n"
        "\n"
        "project moved from COMMIT to COMMIT\n"
        "  COMMIT  Tune and tidy\n"
        "\n"
        "--- a/project/model.py\n"
        "+++ b/project/model.py\n"
        "@@ -1 +1 @@\n"
        "-LR = 0.1\n"
        "+LR = 0.20\n"
        "\n"
        "Prove it: samerun bisect 'last~1' last\n"
    )


def test_equal_runs_are_identical_as_printed_with_no_suspect(project):
    project.run(env={"SSH_TTY": "/dev/pts/9", "SLURM_JOB_ID": "7"})
    answer = project.json("diff", "--exit-code")
    assert (answer["verdict"], answer["evidence"], answer["divergence"]) == (
        "identical",
        ["printed"],
        None,
    )
    assert "rounding" in gap_text(answer)
    assert project.samerun("diff").stdout.startswith("Identical as printed: 3 points of 1 metric\n")


@pytest.mark.parametrize(
    ("arguments", "variables", "cause", "effects"),
    [
        (["--lr=0.3"], {}, ("argument", "--lr"), ["lr"]),
        (["--data", "data/b.txt"], {}, ("argument", "--data"), ["data", "data/b.txt"]),
        ([], {"SCALE": "2"}, ("variable", "SCALE"), []),
        ([], {"SLURM_ARRAY_TASK_ID": "2"}, ("variable", "SLURM_ARRAY_TASK_ID"), []),
        ([], {"PYTHONHASHSEED": "2"}, ("variable", "PYTHONHASHSEED"), []),
    ],
)
def test_one_cause_is_one_change(project, arguments, variables, cause, effects):
    if "--data" in arguments:
        project.run("python", "train.py", "--data", "data/a.txt")
    project.run("python", "train.py", *arguments, env=variables)
    (suspect,) = (c for c in project.json("diff", "--exit-code", code=1)["changes"] if c["suspect"])
    assert (suspect["kind"], suspect["name"]) == cause
    assert set(effects) <= {effect["name"] for effect in suspect["effects"]}


def test_changed_data_is_a_suspect_with_a_patch(project):
    project.write({"data/a.txt": "3"})
    assert project.suspects("base", "now") == [("input", "data/a.txt")]
    project.run()
    assert "\n-1\n" in named(project.json("diff", "--patch")["changes"], "data/a.txt")["patch"]
    (project / "data/a.txt").unlink()
    assert named(project.json("diff", "now")["changes"], "data/a.txt")["detail"] == "gone"


def test_a_file_added_to_a_folder_that_the_run_listed_is_one_suspect(project):
    project.record(
        "import glob; print('loss', sum(len(open(p).read()) for p in glob.glob('data/*')))"
    )
    project.write({f"data/new{n}.txt": "1" for n in range(30)})
    assert project.suspects("last", "now") == [("input", "data")]
    project.record()
    assert project.suspects() == [("input", "data")]


def test_a_file_that_native_code_could_have_read_stays_a_suspect(project):
    project.write({"kernel.cu": "", "notes.md": "", "extra.py": ""}).run()
    assert project.suspects() == [("file", "project/kernel.cu")]


def test_what_nothing_on_record_explains_is_left_to_the_gaps(project):
    project.record("print('loss', hash('a'))")
    project.record(env={"API_KEY": "secret-value"})
    assert project.suspects() == [("variable", "API_KEY")]
    project.record(env={"API_KEY": "other-value"})
    assert project.suspects() == []
    assert "the hash seed differs" in gap_text(project.json("diff"))
    assert "API_KEY: redacted values cannot be compared" in gap_text(project.json("diff"))


def test_an_argument_that_also_names_the_outputs_comes_before_chance(project):
    script = (
        "import os, sys; os.mkdir(m := sys.argv[2]); open(m + '/w', 'w'); print('loss', len(m))"
    )
    for model in ("vit", "resnet"):
        project.record(script, "--model", model)
    assert project.suspects() == [("argument", "--model")]


def test_a_variable_that_a_shell_script_sets_is_shown_beneath_its_edit(project):
    for scale in "12":
        project.write({"go.sh": f"SCALE={scale} python train.py\n"}).run("sh", "go.sh")
    change = named(project.json("diff")["changes"], "project/go.sh")
    assert [(e["name"], e["a"], e["b"]) for e in change["effects"]] == [("SCALE", "1", "2")]
    assert project.suspects() == [("file", "project/go.sh")]
    assert project.suspects("last", "now") == []


def test_a_folder_on_the_path_is_shown_beneath_the_variable(project):
    ahead = Folder(project.outside / "ahead").write({"argparse_extra.py": ""})
    script = "try: import argparse_extra\nexcept ImportError: pass"
    project.record(script)
    project.record(env={"PYTHONPATH": ahead.path})
    assert project.suspects() == [("variable", "PYTHONPATH")]


def test_a_moved_project_is_no_change(project, tmp_path):
    moved = shutil.move(project.path, tmp_path / "moved")
    assert project.suspects("base", "now", cwd=moved) == []
    project.run(cwd=moved)
    assert project.suspects(cwd=moved) == []


def test_now_writes_nothing_to_the_store(project):
    before = sorted(project.store.rglob("*"))
    project.write({"model.py": "LR = 5\n"})
    assert "+LR = 5" in project.samerun("diff", "base", "now", "--patch").stdout
    assert sorted(project.store.rglob("*")) == before


def test_a_name_can_be_scraped_after_the_runs(project):
    for score in "12":
        project.record(f"print('bleu: {score}')")
    assert project.json("diff")["verdict"] == "unverified"
    assert project.json("diff", "--scrape", "bleu")["divergence"]["metric"] == "bleu"
    project.record(flags=["--scrape", "bleu"])
    assert project.json("diff")["verdict"] == "identical"


def test_a_patch_survives_the_repository(project):
    project.write({"model.py": "LR = 0.20\n"}).run()
    project.delete_repository()
    (project / "model.py").unlink()
    assert "+LR = 0.20" in project.samerun("diff", "--patch").stdout


def test_a_missing_blob_is_a_gap(project):
    project.write({"model.py": "LR = 0.20\n"}).run()
    digest = named(project.json("diff")["changes"], "project/model.py")["a"]
    (project.store / "objects" / digest[:2] / digest[2:]).unlink()
    assert "model.py" in gap_text(project.json("diff", "--patch"))
    assert "model.py: the saved content is missing" in gap_text(project.show("base"))


@pytest.mark.parametrize("sourced", ["local.sh", "$(echo $NAME).sh"])
def test_arguments_that_a_shell_script_gives_are_compared(project, sourced):
    script = f"NAME=local; . ./{sourced}\npython train.py --lr $LR\n"
    project.commit(files={"go.sh": script, ".gitignore": "data\nout\nlocal.sh\n"})
    for rate in ("0.2", "0.3"):
        project.write({"local.sh": f"LR={rate}"}).run("sh", "go.sh")
    (suspect,) = (change for change in project.json("diff")["changes"] if change["suspect"])
    assert (suspect["name"], suspect["effects"][0]["name"]) == ("local.sh", "--lr")


def test_standard_input_is_an_input_and_a_tee_is_an_output(project):
    project.commit(
        files={"train.py": "print('loss', input(), flush=True); import time; time.sleep(0.2)"}
    )
    for number in "12":
        project.write({"data/a.txt": number})
        project.call("sh", "-c", f"{SAMERUN} run python train.py < data/a.txt | tee {number}.txt")
    assert project.suspects() == [("input", "data/a.txt")]


def test_what_start_could_not_see_is_said_when_nothing_explains_a_divergence(api):
    api.write(
        {"train.py": "import samerun; x = len(open('../x').read()); samerun.start().log({'a': x})"}
    )
    for text in ("1", "22"):
        api.outside.write({"x": text})
        api.call("python", "train.py")
    assert "before `samerun.start`" in gap_text(api.json("diff"))


def test_what_an_unrecorded_run_left_is_the_last_suspect(project):
    script = """
        import os, sys
        os.makedirs(f"trained/{sys.argv[1]}")
        open(f"trained/{sys.argv[1]}/settings.json", "w").write('"loss"')
        print("loss", open("data.txt").read())
    """
    project.commit("Begin", {"train.py": script, "data.txt": "1"})
    project.run("python", "train.py", "1")
    project.write({"trained/2/settings.json": '"loss"', "other.json": "{}", "data.txt": "2"})
    project.run("python", "train.py", "3")
    last = [change for change in project.json("diff")["changes"] if change["suspect"]][-1]
    assert last["name"] == "project/trained/2/settings.json"
    assert last["detail"].endswith("probably an earlier run's output")


def test_many_files_of_a_folder_that_only_one_run_read_take_one_row(project):
    script = "import sys; print('loss', sum(len(open(f'data/{n}').read()) for n in range(int(sys.argv[1]))))"
    project.write({".gitignore": "data", "train.py": script})
    project.write({f"data/{number}": "1" for number in range(9)})
    for name, files in (("few", "1"), ("many", "9")):
        project.run("python", "train.py", files, flags=["--name", name])
    said = project.samerun("diff", "few", "many").stdout
    assert ("8 files read only by B" in said, "data/8" in said) == (True, False)
    assert "data/8" in project.samerun("diff", "few", "many", "--all").stdout


@pytest.mark.parametrize(
    ("names", "joined"),
    [
        ([f"d/{n}.tar" for n in range(4)] + ["d/c.yaml", "e/x"], ["d/", "d/c.yaml", "e/x"]),
        ([f"d/{n}/0" for n in range(4)] + ["d/0/1"], ["d/"]),
        ([f"d/{n}/{m}" for n in range(2) for m in range(4)], ["d/0/", "d/1/"]),
        (["d/1", "d/2", "d/3"], ["d/1", "d/2", "d/3"]),
        ([*"1234", "/1", "/2", "/3", "/4"], [*"1234", "/1", "/2", "/3", "/4"]),
    ],
)
def test_which_changed_files_are_joined(names, joined):
    changes = [Change("input", name, "old", "new") for name in names]
    assert [one.name for one in joined_by_folder(changes)] == joined


def test_a_changed_value_comes_before_many_new_keys_which_are_counted(project):
    script = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", default=WIDTH)
        for number in range(MORE):
            parser.add_argument(f"--extra-{number:02}", default=None)
        print("step 1 loss", parser.parse_args().width)
    """
    project.record(script.replace("WIDTH", "4").replace("MORE", "0"))
    project.record(script.replace("WIDTH", "2").replace("MORE", "30"))

    def effects(*options):
        lines = project.samerun("diff", *options).stdout.splitlines()
        return [" ".join(line.split()) for line in lines if "└" in line or " more (" in line]

    shown = effects()
    assert shown[:2] == ["└ config width 4 → 2", "└ config extra_00 none, only in B"]
    assert shown[10:] == ["and 21 more (--all shows them)"]
    assert len(effects("--all")) == 31
