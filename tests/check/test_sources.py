"""`check` names what a script leaves to chance, and nothing else."""

import json

import pytest

from samerun.analysis.gpu_use import has_racing_xla
from samerun.model.result import Divergence
from samerun.model.setup import Setup, UsedGpu
from samerun.workflows.check.sources import what_is_unknown
from support.environments import TESTS_OWN
from support.project import SAMERUN
from support.searching import train

#: Each draws by chance, to no effect on the result.
INNOCENT = """import glob, os, random, time
folder = f"out/{random.Random().random()}"; os.makedirs(folder)
random.Random(time.time_ns()).random(), len(glob.glob("data/*")), {"a", "b"} == {"b", "a"}"""
DATA = {f"data/{number}.txt": str(number) for number in range(1, 4)}
CODES = {"repeatable": 0, "not-repeatable": 1, "unverified": 3}


def check(project, *arguments, verdict="not-repeatable", **options):
    arguments = arguments or ("--", "python", "train.py")
    done = project.start(SAMERUN, "check", "--json", *arguments, **options)
    stdout, stderr = done.communicate(timeout=900)
    answer = json.loads(stdout or "{}")
    assert (answer.get("verdict"), done.returncode) == (verdict, CODES[verdict]), stdout + stderr
    return answer


def found(answer):
    return [(source["kind"], source["location"]) for source in answer["sources"]]


@pytest.mark.parametrize(
    ("line", "kind", "fix"),
    [
        ("x = random.random()", "unseeded", "random.seed(0)"),
        ("x = random.Random().random()", "unseeded", "random.Random(0)"),
        (
            "x = sum(random.Random(time.time_ns() + n).random() for n in [0])",
            "seed-value",
            "seed = 0",
        ),
        ("x = hash('label') % 10**9", "hash-seed", "PYTHONHASHSEED=0"),
        (
            "x = int(open(glob.glob('data/*')[0]).read())",
            "listing-order",
            "sorted(glob.glob('data/*'))",
        ),
    ],
)
def test_the_one_source_that_matters_is_named_with_its_line_and_a_fix(project, line, kind, fix):
    project.write({**DATA, "train.py": train(INNOCENT, line, "x")})
    answer = check(project)
    assert found(answer) == [(kind, "train.py:4")]
    assert fix in answer["sources"][0]["fix"]
    assert answer["sources"][0]["line"] == line
    assert answer["trials"] <= 11


def test_numpy_and_a_seed_that_several_lines_share_are_two_sources(project):
    project.activate(TESTS_OWN)
    script = """import os, random, numpy as np
from model import make_data
seed = int.from_bytes(os.urandom(3), "big")
random.seed(seed)
own = np.random.default_rng(seed).random() + np.random.RandomState(seed).rand()
assert isinstance(np.random.RandomState(), np.random.RandomState)"""
    model = (
        "import numpy as np\ndef make_data():\n    rows = 3\n    return np.random.normal(size=rows)"
    )
    project.write(
        {"model.py": model, "train.py": train(script, "make_data()[0] + own + random.random()")}
    )
    assert sorted(found(check(project))) == [
        ("seed-value", "train.py:4"),
        ("unseeded", "model.py:4"),
    ]


def test_a_seeded_script_repeats_and_none_of_the_users_files_is_touched(project):
    script = f"""{INNOCENT}
import sys
random.seed(0)
assert sys.argv[2].split("-") == ["correct", "horse", "battery"]
x = sum(int(open(name).read()) for name in sorted(glob.glob("data/*"))) + random.random()
open("out/model.txt", "w").write("new"); open("data/cache.bin", "w").write("")"""
    files = {
        **DATA,
        "out/model.txt": "old",
        ".gitignore": "data\nout",
        "train.py": train(script, "x"),
    }
    project.commit(files=files)
    command = "python", "train.py", "--password", "correct-horse-battery"
    answer = check(project, "--", *command, verdict="repeatable")
    assert (len(answer["runs"]), answer["steps"], answer["sources"]) == (4, 10, [])
    assert [path.read_text() for path in (project / "out").iterdir()] == ["old"]
    assert len(list((project / "data").iterdir())) == 3
    assert b"correct-horse" not in project.stored()
    assert project.json("ls")["runs"] == []


def test_every_run_finds_the_ignored_files_that_the_script_only_tests_for(project):
    script = train("import os", "1 if os.path.exists('data/normalised') else 255")
    project.commit(files={".gitignore": "data", "train.py": script})
    project.write({"data/normalised": ""}).record()
    for subject in ((), ("last", "--current-env")):
        last_run = check(project, *subject, verdict="repeatable")["runs"][-1]
        project.replay(last_run, "--current-env")


def test_a_recorded_run_is_checked_as_it_was_and_an_endless_one_is_stopped(project):
    endless = "import itertools, time\nfor n in itertools.count():\n    print(f'step {n} loss {n / 7}', flush=True); time.sleep(0.01)"
    project.record(train("import random", "random.random()"))
    project.write({"train.py": endless})
    assert found(check(project, "last")) == [("unseeded", "train.py:2")]
    answer = check(project, "--runs", "2", "--", "python", "train.py", verdict="repeatable")
    assert (answer["steps"], answer["stopped"]) == (32, True)


def test_chance_that_cannot_be_restored_blames_no_generator(project):
    project.write({"train.py": train(INNOCENT, "random.SystemRandom().random()")})
    assert found(answer := check(project)) == [("unknown", None)]
    assert answer["sources"][0]["fix"].endswith("check again, since this hides any other source")
    assert "each task" not in answer["sources"][0]["fix"]


def test_an_unknown_source_in_a_pool_points_to_the_seeds_of_its_tasks(project):
    script = """
        import multiprocessing, os
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print("loss", int.from_bytes(pool.apply(os.urandom, [4]), "big") / 7)
    """
    project.write({"train.py": script})
    (source,) = check(project)["sources"]
    assert "seed `random`, NumPy and torch at the start of each task" in source["fix"]


@pytest.mark.parametrize(
    ("gpus", "flags", "is_racing"),
    [
        (1, "", True),
        (1, "--xla_gpu_deterministic_ops=false", True),
        (1, "--xla_dump_to=x --xla_gpu_deterministic_ops=true", False),
        (0, "", False),
    ],
)
def test_xla_may_race_only_on_a_gpu_and_without_its_flag(gpus, flags, is_racing):
    used = (UsedGpu(0, "NVIDIA H200", None),) * gpus
    setup = Setup(modules=("jax",), used_gpus=used, variables={"XLA_FLAGS": flags})
    assert has_racing_xla(setup) == is_racing


def test_an_unknown_source_says_which_part_of_a_step_differs_first():
    batch = Divergence(first="batch", first_step=2)
    assert what_is_unknown(batch).endswith("restored, first in the batch of step 2")
    assert what_is_unknown(batch._replace(first="metrics")).endswith("restored")


def test_what_cannot_be_checked_says_why(project):
    project.write({"train.py": "raise ValueError('no such data set')", "quiet.py": "pass"})
    assert "no such data set" in check(project, verdict="unverified")["log"]
    assert (
        "no metric" in check(project, "--", "python", "quiet.py", verdict="unverified")["problem"]
    )
    for arguments, message in {
        (): "give one run, or a command after",
        ("python", "train.py"): "give one run, or a command after",
        ("--", "pyhton"): "pyhton: no such command",
    }.items():
        assert message in project.samerun("check", *arguments, code=2).stderr


def test_each_line_of_a_function_that_starts_an_unseeded_worker_is_named(project):
    project.activate(TESTS_OWN)
    (library := project.outside / "site-packages").mkdir()
    (library / "feeding.py").write_text(
        "import multiprocessing, random\n"
        "def work(queue): queue.put(random.Random().random())\n"
        "def batches():\n"
        "    context = multiprocessing.get_context('fork')\n"
        "    context.Process(target=work, args=[queue := context.Queue()]).start()\n"
        "    yield queue.get()\n"
    )
    lines = "import feeding", "x = next(feeding.batches())", "y = next(feeding.batches())"
    project.write({"train.py": train(*lines, "x + y")})
    (source,) = check(project, env={"PYTHONPATH": str(library)})["sources"]
    assert source["location"] == "train.py:2"
    assert source["what"].endswith("here and at train.py:3")


def test_a_line_that_imports_numpys_generator_draws_from_it_and_seeds_it_is_named(project):
    project.activate(TESTS_OWN)
    line = "random.seed(0); np.random.seed(np.random.randint(2**31))"
    project.write({"train.py": train("import random, numpy as np", line, "np.random.rand()")})
    (source,) = check(project)["sources"]
    assert (source["location"], "before it is seeded" in source["what"]) == ("train.py:2", True)
