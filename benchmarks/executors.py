"""What each executor adds to a comparison of 16 Trials of 5 seconds on two slots.

Wall time counts, of the whole command, with the environment built. It takes four minutes, and root
for Slurm. Name executors as arguments to measure only those.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import Row, table

TRIALS, TRIAL_S, SLOTS = 16, 5, 2
IDEAL_S = TRIALS * TRIAL_S / SLOTS
CLUSTER = Path(__file__).resolve().parents[1] / "scripts/cluster"
TRAIN = """
import os, sys, time
time.sleep(float(os.environ["TRIAL_S"]))
print("loss =", {} + int(sys.argv[1]))
"""
SUITE = f"""
seeds = {list(range(TRIALS // 2))}
[experiments.sleep]
command = "python train.py {{seed}}"
metrics.loss = {{ better = "lower" }}
"""


def project(folder: Path) -> None:
    """Its working tree differs from `main`, so that each side has Trials of its own."""
    (folder / "samerun.toml").write_text(SUITE)
    (folder / "train.py").write_text(TRAIN.format(2))
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for step in ("init -q -b main", "add .", "commit -q -m Begin"):
        subprocess.run([*git, *step.split()], cwd=folder, check=True)
    (folder / "train.py").write_text(TRAIN.format(1))


def compare_s(executor: str) -> float:
    command = ["samerun", "compare", "--fresh", "--json", "--executor", executor]
    command += ["--jobs", str(SLOTS)] * (executor == "local")
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    took_s = time.perf_counter() - began
    if done.returncode or json.loads(done.stdout)["trials_run"] != TRIALS:
        sys.exit(done.stdout + done.stderr)
    return took_s


def sbatch_s() -> float:
    began = time.perf_counter()
    for seed in range(TRIALS):
        job = f"--wrap={sys.executable} train.py {seed}"
        subprocess.run(["sbatch", "--quiet", "--output=/dev/null", job], check=True)
    while subprocess.check_output(["squeue", "--noheader"]):
        time.sleep(0.1)
    return time.perf_counter() - began


def row_of(executor: str) -> Row:
    os.environ["TRIAL_S"] = "0"
    compare_s(executor)  # It builds the environment.
    os.environ["TRIAL_S"] = str(TRIAL_S)
    what, ours = f"`--executor {executor}`", compare_s(executor)
    if executor == "slurm":
        return Row(what, ours, "plain `sbatch`", sbatch_s(), "s", None)
    return Row(what, ours, "the ideal", IDEAL_S, "s", 1.25)


def measured(executor: str) -> Row:
    """By this script again, beside a cluster that has two CPUs in all."""
    beside = [str(CLUSTER), executor] * (executor != "local")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "project")).mkdir()
        project(folder)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        own = {"SAMERUN_CACHE_DIR": f"{scratch}/cache", "CPUS": "1", "PATH": path}
        command = [*beside, sys.executable, Path(__file__).resolve(), "--here", executor]
        printed = subprocess.check_output(command, cwd=folder, env={**os.environ, **own})
    return Row(*json.loads(printed))


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--here"]:
        print(json.dumps(row_of(arguments[1])))
        return
    found = [measured(name) for name in arguments or ("local", "ray", "slurm")]
    print(table(found))
    sys.exit(not all(row.holds for row in found))


if __name__ == "__main__":
    main(sys.argv[1:])
