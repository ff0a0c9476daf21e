"""What samerun costs, as ratios to a peer or a floor in the same run. Use `scripts/benchmark`."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import metrics
from measure import Row, cost, cpu_ms, report, repository

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.append(str(CHECKOUT / "tests"))
from support.many_ranks import multiply  # noqa: E402

ROUNDS = 15
NOTHING = [sys.executable, "nothing.py"]
RECORDED = ["samerun", "run", "--", *NOTHING]
SCRIPTS = {
    "nothing.py": "",
    "with_samerun.py": "import samerun\nsamerun.start(config={'lr': 0.1}).finish()",
    "with_tensorboardx.py": "import tensorboardX\ntensorboardX.SummaryWriter('../events').close()",
    "with_wandb.py": "import wandb\nwandb.init(dir='..', config={'lr': 0.1}).finish()",
}
OTHER_SCRIPTS = {
    "tiny.py": "print('step 1 loss 0.5')",
    "printing.py": """
from random import random
for step in range(600_000):
    print(f"step {step} loss {random():.6f} acc {random():.4f} tokens/s {1e5 * random():.0f}")
""",
    "million.py": """
import random, samerun
for step in range(1_000_000):
    samerun.log({"loss": random.random()}, step)
""",
}


def logging(folder: Path) -> Iterator[Row]:
    command = [sys.executable, Path(__file__).with_name("log_call.py")]
    ours, floor = map(float, subprocess.check_output(command, cwd=folder).split())
    yield Row("`log` of five floats", ours, "`json.dumps` + `os.write`", floor, "µs", 1)


def seeding(folder: Path) -> Iterator[Row]:
    script = [sys.executable, str(Path(__file__).with_name("seeding.py"))]
    ours, floor = (
        map(float, subprocess.check_output(command, cwd=folder).split())
        for command in (["samerun", "run", "--", *script], script)
    )
    for call, recorded, bare in zip(("Random()", "random.seed(1)"), ours, floor, strict=True):
        yield Row(f"`{call}`", recorded, "without samerun", bare, "µs", 3)


def starting(folder: Path) -> Iterator[Row]:
    commands = {name: [sys.executable, name] for name in SCRIPTS}
    times = cpu_ms({**commands, "run": RECORDED}, folder, ROUNDS)
    added = {name: spent - times["nothing.py"] for name, spent in times.items()}
    peer = "tensorboardX: import, open, close"
    yield Row(
        "Import, `start`, `finish`",
        added["with_samerun.py"],
        peer,
        added["with_tensorboardx.py"],
        "ms",
        0.4,
    )
    peer = "W&B offline: import, start, finish"
    yield Row("Added by `samerun run`", added["run"], peer, added["with_wandb.py"], "ms", 0.25)


def replaying(folder: Path) -> Iterator[Row]:
    """In an environment with no packages, so that only the fixed cost of a trial counts."""
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", folder.parent / "bare"], check=True
    )
    run = ["samerun", "run", "--", str(folder.parent / "bare/bin/python"), "tiny.py"]
    times = cpu_ms({"run": run, "replay": ["samerun", "replay"]}, folder, ROUNDS)
    yield Row("A replay of a tiny script", times["replay"], "`samerun run`", times["run"], "ms", 2)


def printing(folder: Path) -> Iterator[Row]:
    plain = ["sh", "-c", 'exec "$@" >../printed.log', "sh"]
    for what, flags in (("A run that prints 600,000 lines", ()), ("The same, unbuffered", ("-u",))):
        script = [sys.executable, *flags, "printing.py"]
        commands = {"plain": [*plain, *script], "run": [*plain, "samerun", "run", "--", *script]}
        times = cpu_ms(commands, folder, ROUNDS)
        yield Row(what, times["run"], "the script, to a file", times["plain"], "ms", 1.25)


def long_answers(folder: Path) -> Iterator[Row]:
    for script, command, plain in (
        ("printing.py", "logs", ()),
        ("million.py", "metrics", ("--csv",)),
    ):
        cost(["samerun", "run", "--", sys.executable, script], folder)
        cost(["samerun", command, *plain], folder)  # Both then find the cache filled.
        ours, theirs = (cost(["samerun", command, *more], folder) for more in (("--json",), plain))
        peer = f"`{' '.join((command, *plain))}`"
        yield Row(
            f"Peak memory of `{command} --json`", ours.peak_mib, peer, theirs.peak_mib, "MiB", 1.5
        )


def large_repository(folder: Path) -> Iterator[Row]:
    def stored_kb() -> float:
        return (
            sum(p.stat().st_size for p in (folder / ".git/samerun").rglob("*") if p.is_file())
            / 1000
        )

    subprocess.run(RECORDED, cwd=folder, check=True)
    first_kb = stored_kb()
    subprocess.run(RECORDED, cwd=folder, check=True)
    growth_kb = stored_kb() - first_kb
    times = cpu_ms({"run": RECORDED, "git": ["git", "status"]}, folder, ROUNDS)
    yield Row("A second run, 20,000 files", times["run"], "`git status`", times["git"], "ms", 4)
    yield Row("The store's growth by it", growth_kb, "the limit", 100, "KB", 1)


def environment_report(folder: Path) -> Iterator[Row]:
    commands = {"ours": ["samerun", "env"], "theirs": ["python", "-m", "torch.utils.collect_env"]}
    times = cpu_ms(commands, folder, ROUNDS)
    yield Row("`samerun env`", times["ours"], "torch's `collect_env`", times["theirs"], "ms", 0.08)


def torch_jobs(folder: Path) -> Iterator[Row]:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    steps = ["samerun", "run", "--", "python", Path(__file__).with_name("torch_steps.py")]
    runs = [list(map(float, subprocess.check_output(steps, cwd=folder).split())) for _ in range(3)]
    total_s, hooks_s = sorted(runs, key=lambda run: run[1] / run[0])[1]
    yield Row("All hooks in torch", 1000 * hooks_s, "1,000 steps", 1000 * total_s, "ms", 0.01)

    example = [CHECKOUT / "examples/language/train.py", "--steps", "110"]
    torchrun = ["torchrun", "--standalone", "--nproc-per-node", "2", *example]
    subprocess.run(["samerun", "run", "--", *torchrun], cwd=folder, check=True, capture_output=True)
    shown = json.loads(subprocess.check_output(["samerun", "show", "--json"], cwd=folder))
    commands = {}
    for size in (100, 1024):
        multiply(copy := shutil.copytree(shown["folder"], f"{shown['folder']}-{size}"), size)
        commands[str(size)] = ["samerun", "ranks", copy]
    times = cpu_ms(commands, folder, 3)
    yield Row("`ranks` on 1,024 ranks", times["1024"], "on 100", times["100"], "ms", 12)


def all_rows(scratch: Path) -> Iterator[Row]:
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", HF_HUB_OFFLINE="1")
    scripts = SCRIPTS | OTHER_SCRIPTS
    small, large = (repository(scratch / f"of-{files}", files, scripts) for files in (200, 20_000))
    yield from (*starting(small), *logging(small), *seeding(small), *large_repository(large))
    yield from (*replaying(small), *printing(small), *long_answers(small))
    for measured in (metrics.logging, metrics.reading, metrics.scraping, metrics.memory):
        yield from measured(scratch)
    # tensorboardX would import torch, and so look slower, if the two shared an environment.
    os.environ["PATH"] = sys.argv[1] + os.pathsep + os.environ["PATH"]
    yield from environment_report(small)
    yield from torch_jobs(small)


if __name__ == "__main__":
    report(all_rows)
