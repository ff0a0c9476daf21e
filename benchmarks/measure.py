"""CPU time of whole commands, and the table of ratios."""

import resource
import statistics
import subprocess
from collections.abc import Mapping, Sequence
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


def cpu_ms(commands: Mapping[str, Sequence[str]], cwd: Path, rounds: int) -> dict[str, float]:
    """The median CPU time of each command, children included, taking turns after a warm-up."""
    samples: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            before = _children_cpu_ms()
            subprocess.run(command, cwd=cwd, check=True, capture_output=True)
            samples[name].append(_children_cpu_ms() - before)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def _children_cpu_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime)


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
