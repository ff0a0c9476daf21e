"""What whole commands cost, and the table of ratios."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    ours: float
    peer: str
    theirs: float
    unit: str
    #: The most that `ours / theirs` may be; None for a figure that is only reported.
    target: float | None

    @property
    def holds(self) -> bool:
        return self.target is None or self.ours / self.theirs <= self.target


class Cost(NamedTuple):
    cpu_ms: float
    #: Of the largest process.
    peak_mib: float


def cost(command: Sequence[str], cwd: Path, variables: Mapping[str, str] | None = None) -> Cost:
    """Of a command and its children."""
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read()}")
    return Cost(1000 * (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024)


def cpu_ms(commands: Mapping[str, Sequence[str]], cwd: Path, rounds: int) -> dict[str, float]:
    """The median CPU time of each command, taking turns after a warm-up."""
    samples: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            samples[name].append(cost(command, cwd).cpu_ms)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def repository(folder: Path, files: int, scripts: Mapping[str, str] = {}) -> Path:
    folder.mkdir(exist_ok=True)
    for number in range(files):
        path = folder / f"package{number // 100}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 50)
    for name, text in scripts.items():
        (folder / name).write_text(text)
    time.sleep(2)  # Git reads every file again that is as new as its index.
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in (
        ["init"],
        ["add", "--all"],
        [*identity, "-c", "gc.auto=0", "commit", "-m", "Begin"],
    ):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return folder


def table(rows: Sequence[Row]) -> str:
    lines = ["| What | samerun | Against | Theirs | Ratio | Target |", "|---|---|---|---|---|---|"]
    for row in rows:
        ours, theirs = (
            f"{value:,.{2 if value < 10 else 0}f} {row.unit}" for value in (row.ours, row.theirs)
        )
        ratio = row.ours / row.theirs
        target = "none" if row.target is None else f"≤ {row.target:g}"
        target += "" if row.holds else ", **missed**"
        cells = (row.what, ours, row.peer, theirs, f"{ratio:.{2 if ratio > 0.1 else 3}f}", target)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def report(measure: Callable[[Path], Iterable[Row]]) -> None:
    """Measure in a scratch folder, print the table, and exit with 1 if a target is missed."""
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=scratch, SAMERUN_CACHE_DIR=f"{scratch}/cache")
        for name in ("SAMERUN_DIR", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"):
            os.environ.pop(name, None)
        try:
            for row in measure(Path(scratch)):
                rows.append(row)
        finally:  # A row that fails must not cost those that took minutes.
            print(table(rows))
    sys.exit(not all(row.holds for row in rows))
