"""Projects with a suite, and `samerun compare` on them."""

import json

#: Its loss is `SCALE` times a number that follows from the seed.
TRAIN = """
    import random, sys
    from settings import SCALE
    rng = random.Random(int(sys.argv[1]))
    for step in range(3):
        print(f"step {step} loss {SCALE * (3 - step + rng.random() / 10)}")
"""
EXIT_CODES = {"failed": 1, "worse": 1, "inconclusive": 3}


def suite(command="python train.py {seed}", seeds=(0, 1), top="", own=""):
    """A suite with one experiment, `tiny`. `top` and `own` are more lines for it and for that."""
    return (
        f"seeds = {list(seeds)}\n{top}\n[experiments.tiny]\ncommand = {json.dumps(command)}\n"
        f'metrics.loss = {{ better = "lower", tolerance = 0.01 }}\n{own}\n'
    )


def begin(project, files=None, **options):
    """Commit the script, a suite with these options, and any other files to `main`."""
    own = {"train.py": TRAIN, "settings.py": "SCALE = 1\n", "samerun.toml": suite(**options)}
    return project.commit("Add training", {**own, **(files or {})})


def branch(project, name, files, start="main"):
    """Commit these files to a new branch, and go back to `main`."""
    project.git("switch", "--quiet", "--create", name, start)
    commit = project.commit(f"Try {name}", files)
    project.git("switch", "--quiet", "main")
    return commit


def compare(project, *arguments, verdict, **options):
    """`compare`'s data, which must have this verdict and its exit code."""
    done = project.samerun("compare", *arguments, "--json", code=None, **options)
    answer = json.loads(done.stdout or "{}")
    assert answer.get("verdict") == verdict, done.stdout + done.stderr
    assert done.returncode == EXIT_CODES.get(verdict, 0)
    return {**answer, "stderr": done.stderr}


def made(answer, side):
    """The experiment and seed of each Trial of a side that was not taken from the store."""
    trials = (trial for trial in answer["trials"] if trial["side"] == side)
    return [(trial["experiment"], trial["seed"]) for trial in trials if not trial["cached"]]


def runs(answer, side):
    return [trial["run"] for trial in answer["trials"] if trial["side"] == side]


def misses(answer, side="reference"):
    return {trial["miss"] for trial in answer["trials"] if trial["side"] == side} - {None}


def problems(answer, side="candidate"):
    found = (trial["problem"] for trial in answer["trials"] if trial["side"] == side)
    return "\n".join(dict.fromkeys(filter(None, found)))
