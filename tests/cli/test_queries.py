"""Queries in `ls` and `samerun.query`, their index, and `rename`, `tag` and `note`."""

import csv
import io
import json
import math
import shutil
from datetime import date, datetime

import pandas
import pytest
from click.testing import CliRunner

import samerun
from samerun.cli.group import samerun as cli
from samerun.workflows.browse import index
from support.project import Folder, Project

SWEEP = """
    import samerun
    for name, group, lr, seed, loss in (
        ("a0", "slow", 0.01, 0, 0.1), ("a1", "slow", 0.01, 1, 1.1), ("a2", "slow", 0.01, 2, 2.1),
        ("b0", "fast", "1e-1", 0, -0.5), ("b1", "fast", "1e-1", 1, "nan"),
    ):
        config = {"optim": {"lr": lr}, "seed": seed, "layers": [8, seed], "amp": seed == 1, "name": "x"}
        run = samerun.start(name, config, tags=["sweep", f"seed-{seed}"], group=group)
        run.log({"loss": 9, "seed": 7 - seed}, 0)
        run.log({"loss": float(loss)} | ({"val/acc": 0.5} if seed else {}), 1)
    run.finish()
"""
FORMULA = '=HYPERLINK("x"),\n+1'
ALL = "printer =HYPERLINK b1 b0 a2 a1 a0"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, with_samerun):
    with Project(tmp_path_factory.mktemp("sweep"), with_samerun) as project:
        project.commit(files={"train.py": SWEEP})
        project.call("python", "train.py")
        script = f"import samerun; samerun.start(config={{'@cell': {FORMULA!r}}}); exit(3)"
        project.run("python", "-c", script, flags=["--name", "=HYPERLINK"], code=3)
        project.commit()
        project.run(
            "python", "-c", "print('loss 0.7')", flags=["--name", "printer", "--group", "g"]
        )
        yield project


@pytest.fixture(autouse=True)
def store(recorded, tmp_path, monkeypatch):
    monkeypatch.setenv("SAMERUN_DIR", str(shutil.copytree(recorded.store, tmp_path / "store")))
    return tmp_path / "store"


def call(*arguments):
    return CliRunner().invoke(cli, arguments, catch_exceptions=False).stdout


def answer(*arguments):
    return json.loads(call(*arguments, "--json"))


def names(*options):
    return " ".join(run["name"] for run in answer("ls", *options)["runs"])


def folder_of(name, store):
    return store / "runs" / answer("show", name)["id"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("optim.lr = 1e-2", "a2 a1 a0"),
        ("optim.lr>0.05", "b1 b0"),
        ("config.optim.lr != 0.01", "printer =HYPERLINK b1 b0"),
        ("optim.lr = null", "printer =HYPERLINK"),
        ("loss <= 0.7", "printer b0 a0"),
        ("loss < -0.1", "b0"),
        ("loss == nan", "b1"),
        ("val/acc != null", "b1 a2 a1"),
        ("seed = 2", "a2"),
        ("metrics.seed = 7", "b0 a0"),
        ("amp = True", "b1 a1"),
        ("amp = 1", ""),
        ("layers = [8,2]", "a2"),
        ("name ~ B", "b1 b0"),
        ("name ~ a*", "a2 a1 a0"),
        ("name = '=HYPERLINK'", "=HYPERLINK"),
        ("config.name = x", "b1 b0 a2 a1 a0"),
        ("status = FAILED", "=HYPERLINK"),
        ("exit_code > 0", "=HYPERLINK"),
        ("tag = seed-1", "b1 a1"),
        ("tags != sweep", "printer =HYPERLINK"),
        ("tags !~ seed", "printer =HYPERLINK"),
        ("group = g", "printer"),
        ("packages.samerun != 0.0.10", ALL),
        ("samerun >= 0.1rc1", ALL),
        ("packages.SameRun < 0.0.10", ""),
        ("started > 1 day ago", ALL),
        ("started < 2h ago", ""),
        ("started >= yesterday", ALL),
        ("started > 2001-02-03 04:05", ALL),
    ],
)
def test_a_condition_picks_its_runs(condition, expected):
    assert names("--where", condition) == expected


def test_a_day_is_a_period_and_a_commit_is_given_by_its_start():
    run = answer("show", "printer")
    day, commit = date.fromtimestamp(run["started"]), run["sources"][0]["commit"]
    for op, is_listed in {"=": True, "<=": True, ">=": True, "<": False, ">": False}.items():
        assert ("printer" in names("--where", f"started {op} {day}")) == is_listed
    assert names("--where", f"commit = {commit[:7]}") == "printer"
    assert names("--where", f"commit != {commit[:7]}", "--where", "seed > 1") == "a2"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--where", "optim.rl = 1"], "did you mean 'optim.lr'?"),
        (["--columns", "name,lr"], "did you mean 'optim.lr'?"),
        (["--group-by", "gruop"], "did you mean 'group'?"),
        (["--sort", "Loss"], "did you mean 'loss'?"),
        (["--where", "status = faild"], "did you mean 'failed'?"),
        (["--where", "loss"], "write KEY OP VALUE"),
        (["--where", "loss => 1"], "write KEY OP VALUE"),
        (["--where", "seed = 1 and loss < 2"], "more than one condition"),
        (["--where", "loss < low"], "loss is a number"),
        (["--where", "optim.lr < 0,1"], "'0,1' is no number"),
        (["--where", "started > 01/02/2024"], "is no time"),
        (["--where", "samerun > new"], "is no version"),
        (["--group-by", "seed", "--sort", "name"], "name is no number"),
        (["--csv", "--json"], "either"),
    ],
)
def test_a_bad_query_names_the_cause(options, message):
    with pytest.raises(samerun.SamerunError) as raised:
        call("ls", *options)
    assert message in str(raised.value)


def test_any_key_sorts_and_a_missing_value_comes_last():
    assert names("--sort", "loss") == "b0 a0 printer a1 a2 =HYPERLINK b1"
    assert names("--sort", "loss", "--reverse", "-n", "3") == "a2 a1 printer"
    assert names("--sort", "optim.lr", "--tag", "seed-0") == "a0 b0"
    assert names("--sort", "seed", "--where", "group = slow") == "a2 a1 a0"
    assert names("--sort", "config.seed", "--where", "group = slow") == "a0 a1 a2"


def test_groups_have_count_mean_and_sample_deviation():
    slow, fast, rest = answer("ls", "--group-by", "optim.lr")["groups"]
    assert (slow["config"], slow["count"]) == ({"optim.lr": 0.01}, 3)
    assert slow["metrics"]["loss"] == pytest.approx({"mean": 1.1, "sd": 1.0})
    assert slow["counts"] == {"loss": 3, "seed": 3, "val/acc": 2}
    assert fast["metrics"]["loss"] == {"mean": "NaN", "sd": "NaN"}
    assert (rest["config"], rest["unfinished"]) == ({"optim.lr": None}, 1)
    assert rest["metrics"] == {"loss": {"mean": 0.7, "sd": None}}
    lines = call("ls", "--group-by", "group", "--sort", "loss", "--reverse").splitlines()
    assert " ".join(lines[1].split()) == "slow 3 1.1 ± 1 0.5 ± 0 (of 2) 6 ± 1"
    counts = {row["tags"]: row["count"] for row in samerun.query(group_by="tags")}
    assert counts == {"seed-0": 2, "seed-1": 2, "seed-2": 1, "sweep": 5, None: 2}


def test_csv_keeps_text_as_text_and_numbers_as_numbers():
    rows = list(csv.DictReader(io.StringIO(call("ls", "--csv"))))
    assert (rows[1]["name"], rows[1]["'@cell"]) == ("'=HYPERLINK", '\'=HYPERLINK("x"),\\n+1')
    assert [rows[3][key] for key in ("loss", "seed", "metrics.seed")] == ["-0.5", "0", "7.0"]
    assert (
        call("ls", "--csv", "--columns", "name, val*", "--name", "a1") == "name,val/acc\na1,0.5\n"
    )


def test_the_python_call_gives_rows_for_pandas():
    frame = pandas.DataFrame(samerun.query("group = slow", sort="loss"))
    assert list(frame["name"]) == ["a0", "a1", "a2"]
    assert frame.groupby("optim.lr")["loss"].std()[0.01] == pytest.approx(1)
    assert isinstance(frame["started"][0], datetime)
    assert math.isnan(samerun.query(["name = b1"], columns=["loss"])[0]["loss"])
    (row,) = samerun.query(group_by="group", columns="loss", sort="count", reverse=True, limit=1)
    assert (row["group"], row["count"], row["loss.sd"]) == ("slow", 3, pytest.approx(1))


def test_a_run_is_read_once_and_a_sort_reads_only_the_runs_that_it_lists(monkeypatch):
    read, read_run = [], index.read_run
    monkeypatch.setattr(index, "read_run", lambda f, **k: read.append(f) or read_run(f, **k))
    assert names("--sort", "loss", "-n", "1") == "b0"
    assert len(read) == 4  # It, the next, and the two that logged no loss.
    first = names("--where", "loss < 2")
    assert (names("--where", "loss < 2"), len(read)) == (first, 7)


def test_the_index_follows_the_store_and_may_be_damaged_or_deleted(store, tmp_path, recorded):
    queries = ("--sort", "loss", "-n", "1"), ("--where", "loss < 0")
    assert [names(*query) for query in queries] == ["b0", "b0"]
    script = "import samerun; samerun.log({'loss': -3}, 2)"
    recorded.run("python", "-c", script, flags=["--resume", "a2"], env={"SAMERUN_DIR": store})
    assert [names(*query) for query in queries] == ["a2", "a2 b0"]
    next(folder_of("b0", store).rglob("metrics.jsonl")).write_text("")
    shutil.rmtree(folder_of("a1", store))
    indexed = answer("ls", "--where", "seed < 2")
    assert [bool(run["gaps"]) for run in indexed["runs"]] == [False, True, False]
    files = list(tmp_path.glob("*/indexes/rows-*/*"))
    assert files
    for spoil in (
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.unlink(),
    ):
        for path in files:
            spoil(path)
        assert answer("ls", "--where", "seed < 2") == indexed


def test_a_run_is_renamed_tagged_and_noted_and_its_pack_keeps_that(tmp_path, key_rules):
    (Folder(tmp_path / "cache/indexes") / "key-rules").symlink_to(key_rules)
    assert names("--where", "tags = seed-2") == "a2"
    call("rename", "a2", "best")
    call("tag", "best", "paper", "draft")
    call("tag", "best", "draft", "seed-2", "--remove")
    call("note", "best", "see hf_" + "Hub7ok" * 6)
    call("pack", "best", "-o", str(tmp_path / "best.zip"))
    for shown in (answer("show", "best"), answer("show", str(tmp_path / "best.zip"))):
        labels = shown["name"], shown["tags"], shown["note"], shown["gaps"]
        assert labels == ("best", ["sweep", "paper"], "see <redacted>", [])
    assert (names("--where", "tags = seed-2"), names("--where", "note ~ see")) == ("", "best")
    assert answer("tag", "best", "seed-2")["tags"] == ["sweep", "seed-2", "paper"]
    assert answer("note", "best", "")["note"] is None
    for arguments in (("show", "a2"), ("rename", "best", "last"), ("rename", "best", " ")):
        with pytest.raises(samerun.SamerunError):
            call(*arguments)


def test_damaged_labels_are_a_gap_and_are_not_overwritten(store):
    (folder_of("a0", store) / "labels.json").write_text("{")
    assert "labels.json" in answer("show", "a0")["gaps"][0]["why"]
    with pytest.raises(samerun.SamerunError, match="delete that file"):
        call("tag", "a0", "x")
