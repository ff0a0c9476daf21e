"""What a comparison says, above all when something goes wrong."""

import re
from pathlib import Path

import pytest

from support.environments import TESTS_OWN
from support.project import gap_text
from support.suites import TRAIN, begin, branch, compare, misses, problems, runs, suite

CRASH = "import sys\nassert sys.argv[1] != '1', 'bad [red]shape'\nSCALE = 1"


def test_the_table_and_the_markdown(project):
    script = "import sys; from settings import SCALE; print('loss', SCALE + int(sys.argv[1]) / 8)"
    text = suite().replace("tiny", '"<b>|[red]"')
    begin(project, {"train.py": script, "samerun.toml": text})
    branch(project, "slow", {"settings.py": "SCALE = 2"})

    def printed(*arguments):
        done = project.samerun("compare", "slow", *arguments, code=1)
        return re.sub(r"\b[0-9a-f]{7}\b", "1234567", done.stdout).split(". Report: ")[0]

    assert printed().splitlines() == [
        "Worse: slow is worse than main on loss in <b>|[red]",
        "  reference  main  1234567 Add training  content 1234567",
        "  candidate  slow  1234567 Try slow      content 1234567",
        "",
        "metric     reference  candidate  change  95% interval      verdict",
        "<b>|[red]",
        "  loss     1.062      2.062      +94.1%  +94.1% to +94.1%  worse",
        "",
        "What changed",
        "  file  project/settings.py  edited, +1 −1",
        "",
        "4 runs made, 0 from the store",
    ]
    assert printed("--markdown").splitlines()[:5] == [
        r"### Worse: slow is worse than main on loss in \<b\>\|\[red\]",
        "",
        "| experiment | metric | reference | candidate | change | 95% interval | verdict |",
        "| --- | --- | --- | --- | --- | --- | --- |",
        r"| \<b\>\|\[red\] | loss | 1.062 | 2.062 | +94.1% | +94.1% to +94.1% | worse |",
    ]


def test_one_crash_fails_the_candidate_and_is_never_taken_from_the_store(project):
    begin(project)
    branch(project, "crash", {"settings.py": CRASH})
    text = project.samerun("compare", "crash", code=1).stdout
    assert text.startswith("Failed: crash fails in tiny")
    assert "tiny, candidate, seed 1: it failed with AssertionError: bad [red]shape" in text
    run = re.search(r"samerun logs (\w+)", text)[1]
    assert "Traceback" in project.samerun("logs", run).stdout

    answer = compare(project, "main", "--against", "crash", verdict="inconclusive")
    assert answer["trials_run"] == 1
    assert "the earlier run does not count" in misses(answer).pop()
    assert answer["results"][0]["note"] == "the reference failed with seed 1"


@pytest.mark.parametrize(
    ("files", "options", "problem"),
    [
        (
            {"settings.py": "import time; time.sleep(600)"},
            {"own": "timeout = 1"},
            "it ran past its time limit",
        ),
        (
            {"bad.py": "1 / 0"},
            {"command": "python bad.py || true; python train.py 0"},
            "bad.py failed with ZeroDivisionError",
        ),
        (
            {"settings.py": "import numpy"},
            {},
            "it has no requirements, so list some or use --current-env",
        ),
        (
            {"bad.py": "raise SystemExit('no')"},
            {"command": "python bad.py | tee log"},
            "it failed with exit code 1",
        ),
        (
            {"bad.py": "import os; os.kill(os.getpid(), 9)", "run.sh": "python bad.py; true"},
            {"command": "sh run.sh"},
            "bad.py was killed",
        ),
        (
            {"settings.py": "open('x.csv')", "x.csv": "", ".gitignore": "*.csv"},
            {},
            "if x.csv is data that git ignores, list it under `data`",
        ),
        (
            {"bad.py": "exit(7)"},
            {"top": 'prepare = "python bad.py"'},
            "in `prepare`, it failed with exit code 7",
        ),
    ],
)
def test_no_failure_is_overlooked(project, files, options, problem):
    begin(project, files, seeds=[0], **options)
    assert problem in problems(compare(project, verdict="inconclusive"))  # Both sides have it.


def test_a_module_that_only_the_shells_pythonpath_has_gets_advice_that_works(project):
    begin(
        project,
        {"settings.py": "from helper import SCALE", "lib/helper.py": "SCALE = 1"},
        seeds=[0],
    )
    answer = compare(project, verdict="inconclusive", env={"PYTHONPATH": "lib"})
    assert "lacks your PYTHONPATH, unless the suite sets it under `env`" in problems(answer)
    project.commit("Set it", {"samerun.toml": suite(seeds=[0], own='env.PYTHONPATH = "lib"')})
    compare(project, verdict="identical")


def test_nan_fails_and_a_script_that_ignores_its_seed_is_one_sample(project):
    begin(project, {"train.py": TRAIN.replace("int(sys.argv[1])", "0")})
    answer = compare(project.write({"settings.py": "SCALE = 2"}), verdict="inconclusive")
    assert "its 2 seeds gave equal runs, which count as 1" in gap_text(answer)
    answer = compare(project.write({"settings.py": "SCALE = float('nan')"}), verdict="failed")
    assert answer["results"][0]["note"] == "the candidate gave NaN with seed 0"


def test_what_a_script_leaves_to_chance_follows_from_the_seed_on_both_sides(project):
    script = """
        import random, sys
        from settings import SCALE
        print(sys.argv[1], SCALE * (random.random() + random.Random().random()))
    """
    command = "python train.py loss && python train.py val_loss"
    begin(project, {"train.py": script}, command=command)
    branch(project, "remark", {"settings.py": "SCALE = 1  # As it was.\n"})
    answer = compare(project, "remark", verdict="identical")
    shown = [project.json("show", run)["metrics"] for run in runs(answer, "candidate")]
    assert len({metrics[name]["last"] for metrics in shown for name in ("loss", "val_loss")}) == 4


def test_requirements_that_cannot_be_had_run_nothing(project):
    project.use_index(project.outside / "index")
    begin(project)
    answer = compare(project.write({"requirements.txt": "nowhere==1"}), verdict="inconclusive")
    assert re.search(
        "could not resolve its requirements: .*nowhere.*--current-env", problems(answer)
    )
    assert answer["trials_run"] == 0


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        (["nope"], suite(), "no branch, tag or commit nope"),
        (
            ["--only", "huge"],
            suite(),
            "--only huge: no experiment has that name or tag; there are tiny",
        ),
        ([], suite(own="gpus = 99"), "experiments.tiny: it needs 99 GPUs, and there are"),
        ([], suite(own='data = ["corpus"]'), "the suite's data corpus is not there"),
        (
            [],
            suite().replace("lower", "less"),
            'samerun.toml: experiments.tiny.metrics.loss.better is "less"',
        ),
        (["--partition", "gpu"], suite(), "--partition needs --executor slurm"),
        (["--plan"], suite(own="cpus = 9999"), "it needs 9999 CPUs"),
        ([], suite(own='cwd = "nope"'), "experiments.tiny.cwd is nope, which is no folder"),
        ([], "", "the working tree has no experiments; give it a samerun.toml"),
        (["--pass-env", "A=secret"], suite(), "--pass-env A: give the name"),
        (["-o", "missing/report.html"], suite(), "missing"),
    ],
)
def test_bad_input_is_named_before_anything_runs(project, arguments, text, message):
    begin(project)
    done = project.write({"samerun.toml": text}).samerun("compare", *arguments, code=2)
    assert message in done.stderr.splitlines()[-1]
    assert not project.files("run.json")


def test_outside_a_repository_there_is_nothing_to_compare(folder):
    assert "no git repository" in folder.samerun("compare", code=2).stderr


def test_a_report_is_always_written_and_is_no_change_to_the_working_tree(project):
    begin(project, seeds=[0])
    old = [project.store / f"reports/compare-2001{number:04}.html" for number in range(20)]
    project.write(dict.fromkeys(old, ""))
    answer = compare(project, verdict="identical")
    assert "one run stands for both" in gap_text(answer)
    report = Path(answer["report"])
    assert "the working tree matches main" in report.read_text()
    assert sorted(report.parent.iterdir()) == [*old[1:], report]
    assert compare(project, "-o", "ours.html", verdict="identical")["report"] == str(
        project / "ours.html"
    )
    assert project.json("compare", "--plan")["trials_to_run"] == 0


def test_a_printed_number_that_differs_is_named_though_it_is_no_metric(project):
    script = """
        from settings import SCALE
        print("step 1 loss 2 kappa", SCALE / 4)
        print("Spearman:", SCALE / 8)
    """
    begin(project, {"train.py": script}, seeds=[0])
    project.write({"settings.py": "SCALE = 2"})
    (experiment,) = compare(project, "--current-env", verdict="identical")["experiments"]
    listed = [(one["metric"], one["a"], one["b"]) for one in experiment["unjudged"]]
    assert sorted(listed) == [("kappa", 0.25, 0.5), ("spearman", 0.125, 0.25)]


def test_a_better_score_of_the_same_model_is_put_down_to_the_evaluation(project):
    script = """
        import sys, torch
        from settings import SCALE
        torch.manual_seed(int(sys.argv[1]))
        model = torch.nn.Linear(1, 1)
        model(torch.ones(1)).backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
        print("loss", SCALE * (100 + model.bias.item()))
    """
    project.activate(TESTS_OWN)
    begin(project, {"train.py": script})
    project.write({"settings.py": "SCALE = 0.5"})
    (result,) = compare(project, "--current-env", verdict="better")["results"]
    assert "the final model is the same, so look at how it is evaluated" in result["note"]
