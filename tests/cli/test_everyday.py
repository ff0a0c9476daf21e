"""`ls`, `show`, `logs`, `metrics`, help and completion."""

import csv
import subprocess

import click
import pytest

from samerun.cli.group import samerun as cli
from samerun.workflows.browse.advice import advice_after
from support.environments import TESTS_OWN, program
from support.project import SAMERUN, wait_for
from support.terminal import Terminal

SWEEP = """
    import samerun
    for name, lr, loss in (("a", 0.1, 0.5), ("b", 0.2, "nan"), ("c", 0.3, 0.2), ("other", 0.1, None)):
        config = {"optimizer": {"lr": lr, "kind": "sgd"}}
        run = samerun.start(name, config, tags=["sweep", name] if loss else [])
        if loss:
            run.log({"loss": float(loss)})
    exit(1)
"""


def test_ls_filters_sorts_and_shows_the_config_values_that_differ(api):
    commit = api.commit(files={"train.py": SWEEP})
    api.call("python", "train.py", code=1)
    api.commit()
    api.record("", flags=["--name", "later"])

    def names(*options):
        return " ".join(run["name"] for run in api.json("ls", *options)["runs"])

    assert names("--status", "FAILED") == "other"
    assert names("--tag", "sweep") == "c b a"
    assert names("--tag", "sweep", "--tag", "a") == "a"
    assert names("--name", "*er") == "later other"
    assert names("--commit", commit[:7].upper(), "--reverse", "-n", "3") == "a b c"
    assert names("--tag", "sweep", "--sort", "loss") == "c a b"
    assert names("--tag", "sweep", "--sort", "loss", "--reverse") == "a c b"
    assert "they have: loss" in api.samerun("ls", "--sort", "lost", code=2).stderr
    assert api.samerun("ls", "--name", "none").stdout == "No run matches.\n"
    header, first, *_ = api.samerun("ls", "--tag", "sweep").stdout.splitlines()
    assert (header.split()[-2:], first.split()[-2:]) == (["loss", "optimizer.lr"], ["0.2", "0.3"])
    narrow = api.samerun("ls", "--tag", "sweep", env={"COLUMNS": "70"}).stdout
    assert "\n  optimizer.lr=0.3\n" in narrow


def test_ls_lists_trials_beside_the_other_runs_as_its_help_says(project):
    recorded = project.record("print('loss 1')")["id"]
    replayed = project.replay("--current-env")["run"]
    assert [run["id"] for run in project.json("ls")["runs"]] == [recorded]
    assert [run["id"] for run in project.json("ls", "--trials")["runs"]] == [replayed, recorded]
    help_text = " ".join(project.samerun("ls", "--help").stdout.split())
    assert "Also list trials: the runs that replay, bisect, floor and compare made." in help_text


def test_show_fits_a_screen_and_says_what_keeps_a_run_from_being_replayed(api):
    script = """
        import samerun
        samerun.start(config={f"key{n}": n for n in range(99)}).log({f"m{n}": n for n in range(99)})
        open("../data.bin").read()
    """
    api.outside.write({"data.bin": "1"})
    assert api.record(script)["replayable"] is True
    shown = api.samerun("show", env={"COLUMNS": "100"}).stdout
    assert "replayable  yes" in shown
    assert len(shown.splitlines()) <= 24
    assert "m98" in api.samerun("show", "--all").stdout
    api.outside.write({"data.bin": "22"})
    assert api.show()["obstacles"] == [
        f"the input {api.outside / 'data.bin'} was not kept, and has changed"
    ]
    api.record("", "--api-key", "secret-value")
    assert "replayable  no: its command holds a secret" in api.samerun("show").stdout


@pytest.mark.parametrize(("logged", "listed"), [(5, 5), (6, 4)])
def test_show_counts_the_metrics_that_it_leaves_out_unless_that_is_one(project, logged, listed):
    project.record(f"for n in range({logged}): print(f'head{{n}}_loss 0.5')")
    text = project.samerun("show").stdout
    assert (text.count("_loss"), "and 2 more (--all" in text) == (listed, logged == 6)


def test_logs_shows_last_states_and_nothing_that_acts_on_a_terminal(project):
    project.record(
        r"import os; os.write(1, b'1\r2\r3\n\x1b[31mred\x1b[0m\x1b[2J\x1b]0;t\x07\xff\nend')",
        text=False,
    )
    assert project.samerun("logs").stdout == project.json("logs")["log"] == "3\nred�\nend\n"
    assert project.samerun("logs", "--tail", "1").stdout == "end\n"
    terminal = Terminal(project, SAMERUN, "logs")
    assert terminal.finish() == 0
    assert "\x1b[31mred\x1b[0m�" in terminal.text
    assert "has no attempt 2" in project.samerun("logs", "--attempt", "2", code=2).stderr


@pytest.mark.parametrize("ending", ["finishes", "is killed"])
def test_logs_follows_a_live_run_to_its_end(project, ending):
    project.write(
        {"train.py": "print('first', flush=True); input(); print('second', flush=True); input()"}
    )
    running = project.start(SAMERUN, "run", "python", "train.py", stdin=subprocess.PIPE, bufsize=1)
    wait_for(project.log)
    following = project.start(SAMERUN, "logs", "--follow")
    assert following.stdout.readline() == "first\n"
    running.stdin.write("\n")
    assert following.stdout.readline() == "second\n"
    running.kill() if ending == "is killed" else running.stdin.write("\n")
    assert following.wait(60) == 0


def test_metrics_as_json_csv_and_curves(api):
    script = """
        import samerun
        for step in range(50):
            samerun.log({"=cmd()": 1, "loss": 1 / (step + 1), "val_loss": float("nan") if step else 1}, step)
        print("bleu 3")
    """
    api.record(script)
    found = api.json("metrics", "last", "*loss")["metrics"]
    assert (list(found), found["loss"][2], found["val_loss"][1]) == (
        ["loss", "val_loss"],
        [2, 1 / 3],
        [1, "NaN"],
    )
    assert list(api.json("metrics", "loss")["metrics"]) == ["loss"]
    assert api.json("metrics", "last", "bleu")["metrics"] == {"bleu": [[0, 3]]}
    rows = list(csv.reader(api.samerun("metrics", "--csv").stdout.splitlines()))
    assert (rows[0], rows[3], rows[-1]) == (
        ["metric", "step", "value"],
        ["loss", "2", repr(1 / 3)],
        ["'=cmd()", "49", "1.0"],
    )
    drawn = api.samerun("metrics", env={"COLUMNS": "80"}).stdout
    assert drawn.startswith("loss  last 0.02 at step 49, range 0.02 to 1, 50 points logged\n")
    assert "49 not finite" in drawn
    assert sum("\u2801" <= char <= "\u28ff" for char in drawn) > 70
    assert max(map(len, drawn.splitlines())) <= 80
    assert "no metric 'lost'; it has: " in api.samerun("metrics", "last", "lost", code=2).stderr


def test_the_largest_numbers_are_listed_though_not_drawn(api):
    api.record(
        "import samerun\nfor n in (0, 1, 1e299, 1e308): samerun.log({'loss': n}), samerun.log({'a': n > 0}, n)"
    )
    assert "loss  last 1e+308 at step 3" in api.samerun("metrics").stdout


def test_metrics_of_a_rank(api):
    api.write({"train.py": "import os, samerun; samerun.log({'loss': int(os.environ['RANK'])})"})
    api.run("sh", "-c", "export WORLD_SIZE=2; RANK=1 python train.py; RANK=0 python train.py")
    assert api.json("metrics")["metrics"] == {"loss": [[0, 0]]}
    assert api.json("metrics", "--rank", "1")["metrics"] == {"loss": [[0, 1]]}
    assert "no rank 2" in api.samerun("metrics", "--rank", "2", code=2).stderr


def test_every_commands_help_has_an_example(project):
    commands = [
        line.split()[0]
        for line in project.samerun("--help").stdout.partition("Commands:\n")[2].splitlines()
    ]
    assert len(commands) >= 20
    for command in commands:
        assert f"samerun {command} " in project.samerun(command, "--help").stdout.partition("\n")[2]


def test_every_option_has_help():
    context = click.Context(cli)
    for name in cli.list_commands(context):
        for option in cli.get_command(context, name).params:
            assert not isinstance(option, click.Option) or option.help, (name, option.opts)


def test_bash_completes_commands_options_and_runs(project):
    project.record("", flags=["--name", "baseline"])
    project.record("", flags=["--name", "b; rm -rf x"])
    project.activate(TESTS_OWN)
    script = """
        eval "$(samerun completion bash)"
        ask() { COMP_WORDS=(samerun "$@") COMP_CWORD=$# COMPREPLY=(); _samerun_completion samerun; echo "${COMPREPLY[*]}"; }
        ask di; ask diff --pa; ask diff bas; ask diff last n
    """
    assert project.call(program("bash"), "-c", script).stdout == "diff\n--patch\nbaseline\nnow\n"


def test_a_scrape_that_matches_nothing_shows_the_nearest_lines(project):
    project.write({"train.py": "print('loaded 5 files'); print('Kappa statistic -> 0.5')"})
    project.run(flags=("--scrape", "kappa"))
    (gap,) = project.show()["gaps"]
    assert gap["why"] == "it matches nothing; the nearest lines are 'Kappa statistic -> 0.5'"
    rule, nothing = advice_after(project.show()["folder"])
    assert rule == f"--scrape kappa: {gap['why']}"
    assert "nothing to compare it by" in nothing


def test_the_tasks_of_a_slurm_array_share_a_group_and_have_names(project):
    array = {"SLURM_ARRAY_JOB_ID": 7, "SLURM_JOB_NAME": "sweep"}
    shown = [project.record("", env={**array, "SLURM_ARRAY_TASK_ID": n}) for n in (0, 1)]
    assert [(run["name"], run["group"]) for run in shown] == [
        ("sweep-7_0", "sweep-7"),
        ("sweep-7_1", "sweep-7"),
    ]
