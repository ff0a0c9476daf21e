"""What `diff` suspects and in which order, and what `bisect` then proves."""

import shutil

import pytest

from samerun.analysis.changes.cosmetic import suspicion_of_edit
from samerun.model.change import Suspicion
from support.environments import TESTS_OWN, wheel
from support.project import kinds_and_names, named
from support.searching import bisect, blamed, record, train


@pytest.mark.parametrize(
    ("name", "old", "new", "suspicion"),
    [
        ("a.py", "x = f(1,2)\n", "# Why.\n\nx = f(\n    1, 2,\n)  # So.\r\n", Suspicion.COSMETIC),
        ("a.py", "x = 1\nprint(x)", '"""Doc."""\nx = 1\nplt.plot(x, c="r")', Suspicion.REPORTING),
        ("a.py", "x = 1", "x = 1.0", None),
        ("a.py", "if a:\n  b\nc", "if a:\n  b\n  c", None),
        ("a.py", "x = (", "x = ( # no Python", None),
        ("a.yaml", "lr: 1\n", "# Rate.\nlr: 1  # Low.\n\n", Suspicion.COSMETIC),
        ("a.yaml", 'tag: "a #1"', 'tag: "a #2"', None),
        ("a.sh", "#SBATCH -c 1\nx", "#SBATCH -c 2\nx", None),
        ("a.json", '{"a": 1}', '{\n  "a": 1\n}', Suspicion.COSMETIC),
        ("names.txt", "a", "a\n# b", None),
    ],
)
def test_an_edit_is_read_for_how_much_it_can_mean(name, old, new, suspicion):
    assert suspicion_of_edit(name, old, new) == suspicion


def test_suspects_are_ranked_by_what_the_records_show(project, environment):
    script = train(
        "import argparse, os, lib, noted, shown",
        "parser = argparse.ArgumentParser()",
        "parser.add_argument('--exp-name'); parser.add_argument('--lr'); parser.parse_args()",
        "len(open('rows.txt').read())",
    )
    project.activate(environment)
    for n, name in enumerate(("good", "bad"), 1):
        environment.install(wheel(project.outside / "index", "lib", f"{n}.0", {"lib.py": ""}))
        files = {"noted.py": f"# {n}", "shown.py": f"print({n})", "rows.txt": "x" * n}
        project.commit(files={"train.py": script, **files})
        arguments = "--exp-name", f"try-{name}", "--lr", f"0.{n}"
        record(project, name, "python", "train.py", *arguments, env={"TZ": f"Etc/GMT+{n}"})
    assert [name for _, name in project.suspects()] == [
        *("project/rows.txt", "--lr", "lib", "TZ"),
        *("--exp-name", "project/shown.py", "project/noted.py"),
    ]


def test_a_package_leads_if_the_error_names_it_and_trails_if_it_only_reports(project, environment):
    script = "import alpha, colorama, zeta\nprint('loss 1')\nzeta.Inf"
    project.activate(environment)
    for n, name in enumerate(("good", "bad"), 1):
        modules = {"alpha": "", "colorama": "", "zeta": "Inf = 1" if name == "good" else ""}
        index = project.outside / "index"
        environment.install(
            *(wheel(index, m, f"{n}.0", {f"{m}.py": t}) for m, t in modules.items())
        )
        project.commit(files={"train.py": script, "samerun.toml": f"seeds = [{n}]"})
        project.samerun("run", "--", "python", "train.py", env={"MKL_CBWR": f"AVX{n}"}, code=None)
    assert [name for _, name in project.suspects()] == ["zeta", "alpha", "MKL_CBWR", "colorama"]


def test_a_divergence_at_a_step_that_comes_in_each_epoch_says_which_time(project):
    script = """
        import sys
        for epoch in range(4):
            for step in range(2):
                print(f"epoch {epoch} step {step} loss {sys.argv[1] if epoch == 3 else 1}")
    """
    for value in ("1", "2"):
        project.record(script, value)
    text = project.samerun("diff").stdout
    assert "loss diverged at step 0, after 3 equal points at that step: 1 → 2" in text


def test_a_comment_explains_nothing_and_is_still_tested(project):
    for name, comment in (("good", "# a"), ("bad", "# bb")):
        project.write({"train.py": train(comment, "__import__('os').path.getsize(__file__)")})
        record(project, name)
    assert "No recorded change explains" in project.samerun("diff").stdout
    assert blamed(bisect(project, "--current-env")) == [("project/train.py", None)]


@pytest.mark.parametrize(
    ("module", "seed", "draw", "said"),
    [
        ("random", "random.seed(0)", "random.random()", "Python's `random`"),
        ("numpy", "numpy.random.seed(0)", "numpy.random.rand()", "NumPy's global generator"),
        ("torch", "torch.manual_seed(0)", "torch.rand(1).item()", "torch's generator"),
    ],
)
def test_a_generator_is_the_leading_suspect_only_if_it_was_drawn_from_unseeded(
    project, module, seed, draw, said
):
    project.activate(TESTS_OWN)
    for seeding, leading in (("", [("seed", "drawn seeds")]), (seed, [])):
        for scale in "12":
            script = f"import sys, {module}; {seeding}\nprint('loss', {draw} * int(sys.argv[1]))"
            project.write({"train.py": script}).run("python", "train.py", scale)
        changes = project.json("diff")["changes"]
        assert kinds_and_names(c for c in changes if c["suspect"]) == [
            *leading,
            ("argument", "argument 2"),
        ]
        assert (said in named(changes, "drawn seeds")["detail"]) == bool(leading)


@pytest.mark.parametrize(
    ("module", "reseed", "seed", "draw"),
    [
        ("random", "random.seed()", "random.seed(0)", "random.random()"),
        ("numpy", "numpy.random.seed(None)", "numpy.random.seed(seed=0)", "numpy.random.rand()"),
        ("torch", "torch.seed()", "torch.manual_seed(0)", "torch.rand(1).item()"),
    ],
)
def test_a_seed_that_comes_late_or_from_the_system_is_suspected(
    project, module, reseed, seed, draw
):
    project.activate(TESTS_OWN)
    for drawing, name, said in (
        (f"x = {draw}; {seed}", "drawn seeds", "before a seed was set"),
        (f"{seed}; {reseed}; x = {draw}", "train.py:1", "took its seed from the system"),
    ):
        for _ in range(2):
            project.record(f"import {module}; {drawing}; print('loss', x)")
        (seeds,) = (change for change in project.json("diff")["changes"] if change["suspect"])
        assert seeds["name"] == name
        assert said in seeds["detail"]
    assert "samerun bisect" in project.samerun("diff").stdout
    project.replay("--current-env")
    shown = project.record(f"import {module}; {reseed}; {seed}; print('loss', {draw})")
    assert shown["seeds"][module]["unseeded_use"] is False


@pytest.mark.parametrize("draw", ["randint(0, 2**32 - 1)", "randint(1, 10**9)", "getrandbits(63)"])
def test_a_seed_that_is_drawn_from_random_is_suspected_unless_an_option_gave_it(project, draw):
    script = f"""
        import argparse, os, random, lib
        def main(args):
            if args.seed is None:
                args.seed = lib.random.{draw}
            os.environ["PL_GLOBAL_SEED"] = str(args.seed)  # As Lightning does.
            random.seed(args.seed)
            print("loss", random.random())
        parser = argparse.ArgumentParser()
        parser.add_argument("--seed", type=int)
        parser.add_argument("--note")
        main(parser.parse_args())
    """
    project.write({"lib.py": "import random\ndef new_id(): return random.random()\nID = new_id()"})
    project.record(script, "--note=a"), project.record(script, "--note=b")
    first = project.json("diff")["changes"][0]
    assert first["name"] == "drawn seeds"
    assert [effect["name"] for effect in first["effects"]] == ["random.seed"]
    project.record(script, "--seed=1"), project.record(script, "--seed=2")
    assert project.suspects() == [("argument", "--seed")]


def test_what_a_library_draws_before_the_seed_is_no_suspect(project, environment):
    files = {"lib.py": "import random; ID = random.random()"}
    environment.install(wheel(project.outside / "index", "lib", "1.0", files))
    project.activate(environment)
    script = (
        "import random, sys, lib\nrandom.seed(0)\nprint('loss', random.random() * len(sys.argv))"
    )
    for more in ((), ("x",)):
        project.write({"train.py": script}).run("python", "train.py", *more)
    assert [kind for kind, _ in project.suspects()] == ["argument"]


def test_an_unseeded_run_is_not_promised_the_same_result_now(project):
    project.record("import random; print('loss', random.random())")
    text = project.samerun("diff", "now", "--exit-code").stdout
    assert text.startswith("No suspect was found")
    assert "a new run would draw other numbers" in text
    project.replay("--current-env")


def test_what_is_no_change_of_the_users_is_no_suspect(project):
    script = """
        import os, sys
        os.environ.update(dict(os.environ)) if os.path.exists("../again") else None
        for path in ("data.lock", "../shared.lock", ".lock_preprocessing"):
            with open(path, "a+") as lock: lock.write(str(os.getpid()))
        print("loss", os.environ["MASTER_PORT"])
    """
    project.record(script, env={"MASTER_PORT": "1"})
    project.outside.write({"again": ""})
    project.record(env={"MASTER_PORT": "2", "SAMERUN_PROBE_TIMEOUT": "30"})
    answer = project.json("diff")
    assert [(c["name"], c["suspect"]) for c in answer["changes"]] == [
        ("MASTER_PORT", False),
        ("drawn seeds", False),
    ]
    assert {"random-state", "unseen-input"} <= {gap["kind"] for gap in answer["gaps"]}


@pytest.mark.parametrize(
    "name",
    ["SLURM_CPUS_PER_TASK", "SLURM_NTASKS", "SLURM_NNODES", "WINDOW_SIZE", "PROMPT_TEMPLATE"],
)
def test_a_variable_that_the_script_reads_is_suspected_restored_and_proved(project, name):
    project.write({"train.py": train("import os", f"int(os.environ['{name}'])")})
    for run, value in (("good", "1"), ("bad", "3")):
        record(project, run, env={name: value, "SLURM_JOB_ID": value, "SLURM_MEM_PER_NODE": value})
    assert project.suspects() == [("variable", name)]
    assert project.replay("bad", "--current-env")["unrestored"] == []
    assert blamed(bisect(project, "--current-env")) == [(name, None)]


def test_a_count_of_tasks_that_lightning_would_wait_for_is_listed_as_unrestored(project):
    script = "import os, lightning; print('loss', os.environ.get('SLURM_NTASKS', 1))"
    shown = project.write({"lightning.py": ""}).record(script, env={"SLURM_NTASKS": "4"})
    assert [gap["what"] for gap in shown["gaps"] if gap["kind"] == "variable"] == ["SLURM_NTASKS"]
    answer = project.replay("--current-env", verdict="diverged")
    assert kinds_and_names(answer["unrestored"]) == [("variable", "SLURM_NTASKS")]


def test_a_jobs_identity_that_the_script_reads_is_listed_as_unrestored(project):
    script = "import os; print('loss', os.environ.get('SLURM_JOB_ID', 0))"
    project.record(script, env={"SLURM_JOB_ID": "7"})
    answer = project.replay("--current-env", verdict="diverged")
    assert kinds_and_names(answer["unrestored"]) == [("variable", "SLURM_JOB_ID")]


@pytest.fixture
def regenerated(project):
    """Two runs between which data that the store lacks was made anew, and a comment added."""
    project.commit(files={".gitignore": "*.bin\n"})
    for name, byte in (("good", b"a"), ("bad", b"b")):
        script = train(f"# {name}", "open('train.bin', 'rb').read(1)[0]")
        project.write({"train.py": script, "train.bin": byte * 9_000_000})
        shutil.copy(project / "train.bin", project.outside / f"{name}.bin")
        record(project, name)
    return project


@pytest.mark.parametrize("today", ["good", "bad"])
def test_data_that_is_gone_is_named_when_todays_gives_the_other_result(regenerated, today):
    shutil.copy(regenerated.outside / f"{today}.bin", regenerated / "train.bin")
    answer = bisect(regenerated, "--current-env")
    assert "no trial had the data that is gone" in answer["gaps"][0]["why"]
    (cause,) = answer["causes"]
    assert (cause["name"], cause["effect"]["a"], cause["effect"]["b"]) == ("train.bin", 97, 98)


def test_a_slight_effect_of_data_that_is_gone_is_not_taken_for_noise(project):
    project.commit(files={".gitignore": "*.bin\n"})
    for name, byte in (("good", b"a"), ("bad", b"b")):
        script = train("1 + open('train.bin', 'rb').read(1)[0] * 1e-7")
        project.write({"train.py": script, "train.bin": byte * 9_000_000})
        record(project, name)
    answer = bisect(project, "--current-env")
    assert [cause["name"] for cause in answer["causes"]] == ["train.bin"]
    assert "noise" not in answer["stderr"]


def test_a_copy_of_one_sides_data_is_matched_by_its_hash(regenerated):
    regenerated.write({"train.bin": b"c" * 9_000_000})
    answer = bisect(regenerated, "--current-env", verdict="not-reproduced")
    assert "--input train.bin=PLACE" in answer["fix"]
    assert regenerated.show("good")["obstacles"] == [
        "the input train.bin was not kept, and has changed"
    ]

    regenerated.outside.write({"wrong.bin": b"d" * 9_000_000})
    wrong = "--input", "train.bin=../wrong.bin"
    answer = bisect(regenerated, "--current-env", *wrong, verdict="not-reproduced")
    assert "wrong.bin is not that of train.bin in either run" in answer["fix"]

    copies = "--input", "../good.bin", "--input", "train.bin=../bad.bin"
    assert blamed(bisect(regenerated, "--current-env", *copies)) == [("train.bin", None)]
    regenerated.replay("good", "--current-env", *copies[:2])


MEANS = """
    import sys, torch
    torch.manual_seed(0)
    rate, every = float(open("rate.txt").read()), int(sys.argv[2])
    weight = torch.nn.Parameter(torch.randn(4)); optimizer = torch.optim.SGD([weight], rate)
    total = 0
    for step in range(1, 36):
        optimizer.zero_grad(); (loss := weight.square().sum()).backward(); optimizer.step()
        total += loss.item()
        if step % every == 0: print(f"step {step} loss {total / every:.5f}"); total = 0
"""


def test_another_logging_interval_is_no_cause_of_a_changed_training(project):
    project.activate(TESTS_OWN)
    for name, rate, every in (("good", "0.01", 5), ("logged", "0.01", 7), ("bad", "0.02", 7)):
        project.write({"train.py": MEANS, "rate.txt": rate})
        record(project, name, "python", "train.py", "--log-every", every)
    assert "\nFinal model: identical weights. Training is the same as far as the weights show;" in (
        project.samerun("diff", "good", "logged").stdout
    )
    assert project.suspects("good", "bad")[0] == ("file", "project/rate.txt")
    answer = bisect(project, "--current-env")
    assert (blamed(answer), answer["final_model"]) == ([("project/rate.txt", None)], "different")
    assert [one["metric"] for one in answer["unjudged"]] == ["loss"]


def test_a_metric_that_is_no_longer_logged_is_bisected(project):
    for name, more in (("good", "print('reward 3')"), ("bad", "")):
        project.write({"train.py": train(more, "1")})
        record(project, name)
    assert project.samerun("diff").stdout.startswith("Diverged: only A logs reward\n")
    assert blamed(bisect(project, "--current-env")) == [("project/train.py", None)]


def test_bisect_is_not_advised_for_what_it_cannot_apply(project):
    for home in ("one", "three"):
        script = "import os; print('loss', len(os.environ['HOME']))"
        project.record(script, env={"HOME": project.outside / home})
    assert project.suspects() == [("variable", "HOME")]
    assert "samerun bisect" not in project.samerun("diff").stdout


def test_an_interval_that_leaves_little_to_compare_is_neither_cleared_nor_blamed(project):
    script = """
        import sys
        every, rate = int(sys.argv[2]), float(sys.argv[4])
        for step in range(0, 100, every): print(f"step={step} loss={(1 - rate) ** step}")
    """
    project.write({"train.py": script})
    for name, every, rate in (("good", 10, 0.1), ("bad", 13, 0.001)):
        record(project, name, "python", "train.py", "--every", every, "--rate", rate)
    assert project.json("diff", "good", "bad")["verdict"] == "unverified"
    assert bisect(project, "--current-env", verdict="ambiguous")["causes"] == []
