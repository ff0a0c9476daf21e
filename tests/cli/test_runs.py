"""`ls` and `show`, how runs are named, and bad input."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from samerun.render.formatting import numbers, shorten_hashes
from support.project import SAMERUN, gap_text, wait_for

LOGS = "import samerun\nfor step in range(3): samerun.log({'loss': 1 / (step + 1)}, step)"


def error_of(project, *arguments):
    done = project.samerun(*arguments, code=2)
    assert done.stdout == ""
    assert "Traceback" not in done.stderr
    return done.stderr


def test_show_gives_the_keys_of_the_contract(api):
    shown = api.record(LOGS)
    keys = "format id name parent command config status exit_code python machine variables sources"
    assert {
        *keys.split(),
        "packages",
        "inputs",
        "outputs",
        "ranks",
        "metrics",
        "gaps",
    } <= shown.keys()
    assert (shown["format"], shown["name"], shown["parent"], shown["ranks"]) == (1, None, None, [])
    assert shown["python"]["version"] == sys.version.split()[0]
    assert (
        api.call(sys.executable, "-m", "samerun", "show", "--json").stdout
        == json.dumps(shown, indent=2) + "\n"
    )


def test_every_file_of_a_run_is_strict_json(api):
    api.record(LOGS + "\nsamerun.log({'loss': float('nan')})")
    for path in api.files("*.json*"):
        lines = [
            json.loads(line, parse_constant=pytest.fail) for line in path.read_text().splitlines()
        ]
        assert path.name == "metrics.jsonl" or lines[0]["format"] == 1


def test_ls_and_show_fit_80_columns(api):
    api.record(LOGS, flags=["--name", "baseline"])
    api.record("raise ValueError('bad batch')", code=1)
    listed, shown = (
        api.samerun(command, env={"COLUMNS": "80"}).stdout for command in ("ls", "show")
    )
    assert [line.split()[1] for line in listed.splitlines()] == ["name", "failed", "baseline"]
    assert listed.splitlines()[2].endswith("0.333333")
    assert "failed with exit code 1" in shown
    assert "ValueError: bad batch" in shown
    assert max(map(len, (listed + shown).splitlines())) <= 80


def test_ls_of_an_empty_store_says_how_to_begin_and_creates_nothing(project):
    assert "samerun run --" in project.samerun("ls").stdout
    assert project.json("ls") == {"runs": [], "gaps": []}
    assert not project.store.exists()


def test_every_way_to_name_a_run(project, tmp_path):
    first, second = (project.record("", flags=["--name", "twice"]) for _ in range(2))
    copy = shutil.copytree(first["folder"], tmp_path / "elsewhere/copy")
    references = {"last~1": first, first["id"][:8]: first, first["folder"]: first, str(copy): first}
    for reference, meant in {**references, "twice": second, "last": second}.items():
        assert project.show(reference)["id"] == meant["id"]
    (project / "sub").mkdir()
    assert project.show(cwd=project / "sub")["id"] == second["id"]


def test_last_is_this_users(project):
    mine, theirs = project.record(""), project.record("")
    info = project.store / "runs" / theirs["id"] / "run.json"
    info.write_text(json.dumps({**json.loads(info.read_text()), "user": "a teammate"}))
    assert project.show()["id"] == mine["id"]


def test_an_unknown_or_ambiguous_run_is_named(project):
    assert "no runs in" in error_of(project, "show")
    folder = project.record("")["folder"]
    assert "no run 'nope'" in error_of(project, "show", "nope")
    assert "no run 'nope'" in error_of(project, "run", "--resume", "nope", "--", "true")
    assert "last~1 needs 2 runs" in error_of(project, "diff")
    assert "not a run's folder" in error_of(project, "show", "./README.md")
    for twin in ("zz1", "zz2"):
        shutil.copytree(folder, project.store / "runs" / twin)
    assert "'zz' is ambiguous: it begins zz1, zz2" in error_of(project, "show", "zz")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "pyhton", "train.py"], "command not found: pyhton"),
        (["--", "train.py"], "use `python train.py`"),
        (["--", "A=1", "python"], "starts no shell"),
        (["--input", "absent.csv", "--", "true"], "absent.csv"),
        (["--scrape", "a=(", "--", "true"], "not a regular expression"),
        ([], "COMMAND"),
    ],
)
def test_a_command_that_cannot_run_is_named_and_makes_no_run(project, arguments, message):
    assert message in error_of(project.write({"train.py": ""}), "run", *arguments)
    assert not project.store.exists()


def test_a_script_with_windows_line_endings_gets_a_hint(project):
    project.write({"go.sh": b"#!/bin/sh\r\ntrue\r\n"})
    (project / "go.sh").chmod(0o755)
    assert "line endings" in error_of(project, "run", "./go.sh")


@pytest.mark.parametrize("pattern", ["run.json", "journal.jsonl", "summary.json"])
def test_a_newer_format_is_refused_by_name(api, pattern):
    api.record(LOGS)
    newer = api.record()["id"]
    path = next((api.store / "runs" / newer).rglob(pattern))
    path.write_text(path.read_text().replace('"format":1', '"format":7'))
    for reference in (newer, "last"):
        assert f"{path} was written in format 7" in error_of(api, "show", reference)
    listing = api.json("ls")
    assert len(listing["runs"]) == 1
    assert "format 7" in gap_text(listing)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: bytes(len(b)), lambda b: b[:-9], lambda b: b"[1]\n"],
    ids=["empty", "NUL", "torn", "other JSON"],
)
def test_a_damaged_file_is_named_and_hides_no_other_run(api, damage):
    whole, damaged = api.record(LOGS)["id"], api.record()["id"]
    for path in (api.store / "runs" / damaged).rglob("*.json*"):
        intact = path.read_bytes()
        path.write_bytes(damage(intact))
        shown = api.samerun("show", damaged, "--json", code=2 if path.name == "run.json" else 0)
        assert str(path) in shown.stdout + shown.stderr
        assert whole in api.samerun("ls").stdout
        assert "Traceback" not in api.samerun("diff", whole, damaged, code=None).stderr
        path.write_bytes(intact)


def test_half_made_runs_and_later_additions_to_the_format_are_tolerated(api):
    shown = api.record(LOGS)
    with api.files("journal.jsonl")[0].open("a") as journal:
        journal.write('{"event": "added later", "time": 1}\n')
    assert api.show() == shown
    (api.store / "runs/empty").mkdir()
    shutil.rmtree(api.record()["folder"] + "/attempts")
    listing = api.json("ls")
    assert [run["status"] for run in listing["runs"]] == ["crashed", "finished"]
    assert "run empty" in gap_text(listing)


def test_a_run_on_another_host_is_alive_while_its_heartbeat_is_fresh(project):
    project.write({"train.py": "open('../ready', 'w').close(); input()"})
    running = project.start(SAMERUN, "run", "python", "train.py", stdin=subprocess.PIPE)
    wait_for((project.outside / "ready").exists)
    elsewhere = shutil.copytree(project.show()["folder"], project.store / "runs/elsewhere")
    running.communicate("\n")
    for journal in elsewhere.rglob("journal.jsonl"):
        journal.write_text(journal.read_text().replace('"pid_space":"', '"pid_space":"other-'))
    assert project.show("elsewhere")["status"] == "running"
    for path in elsewhere.rglob("*"):
        os.utime(path, (time.time() - 600,) * 2)
    assert project.show("elsewhere")["status"] == "crashed"


def test_hostile_names_stay_text(api):
    name = "[red]<script>|\x1b[2J=../x"
    for value in (1, 2):
        api.record(
            f"import samerun; samerun.start(config={{{name!r}: {value}}}).log({{{name!r}: {value}}})",
            flags=["--name", name, "--tag", name],
        )
    for command in ("ls", "show", "diff"):
        printed = api.samerun(command).stdout
        assert "[red]<script>|\\x1b[2J=../x" in printed
        assert "\x1b" not in printed
    assert api.show(name)["metrics"][name]["last"] == 2


def test_an_ascii_terminal_and_a_closed_pipe_are_no_errors(project):
    project.record("print('loss 1')")
    project.record("print('loss 2')")
    assert "1 ? 2" in project.samerun("diff", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert project.call("sh", "-c", f"{SAMERUN} show --all | true").stderr == ""


def test_different_things_never_look_alike():
    assert shorten_hashes("a" * 40, "a" * 9 + "b" * 31) == ["a" * 10, "a" * 9 + "b"]
    assert numbers(0.31, 0.3100000001) == ["0.31", "0.3100000001"]


def test_show_reads_only_the_ends_of_a_resumed_run_whose_workers_log(api):
    script = """
        import multiprocessing, sys, samerun
        def log(name):
            for step in range(int(sys.argv[1]), int(sys.argv[2])):
                samerun.log({name: step, **{letter * 200: 0 for letter in "abcdefg"}}, step=step)
        with samerun.start():
            worker = multiprocessing.get_context("fork").Process(target=log, args=["reward"])
            worker.start()
            worker.join()
            log("loss")
    """
    api.record(script, "0", "6000")
    api.record(None, "5000", "9000", flags=["--resume", "last"])
    files = api.files("metrics.jsonl")
    assert len(files) == 4
    for path in files:
        with open(path, "r+b") as file:
            file.seek(1_000_000)
            file.write(b"\na reader of the whole file would stumble here\n")
    shown = api.show()
    counts = [shown["metrics"][name]["count"] for name in ("loss", "reward", "a" * 200)]
    assert counts == [9000, 9000, 18_000]
    assert shown["metrics"]["reward"]["last"] == 8999
    assert shown["gaps"] == []
