"""What recording costs each project of the corpus, when that trains for a minute.

    python benchmarks/corpus_cost.py .corpus [CASE...]

It takes the projects as `scripts/corpus` has left them in its folder. The plain run and the
recorded one share one core, at the same time, so that the machine's noise is alike for both.
Even so, two runs of one program differ by a few percent, so the middle one of three pairs counts.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import Cost, Row, cost, report, table

sys.path.append(str(Path(__file__).resolve().parents[1] / "corpus"))
from case import CASES, Case, load_case
from project import Project

RUN_MS = 60_000
#: Training for less than this says too little about how long a step takes.
PROBE_MS = 3_000
PAIRS = 3
TARGET = 1.03


def trained(project: Project, count: int | None, *, record: bool) -> Cost:
    if count:
        project.apply(project.case.longer.to(count))
    return cost(project.training("cost", record=record), project.cwd, project.variables)


def count_for_a_minute(count: int, took_ms: float, starting_ms: float) -> int:
    return round(count * (RUN_MS - starting_ms) / (took_ms - starting_ms))


def pairs_of(case: Case, folder: Path) -> Iterator[tuple[Cost, Cost]]:
    """Each corrects the length of the next, since a short run is only a rough guide to it."""
    project, count = Project(case, folder, "plain"), case.longer.start
    starting_ms = trained(project, None, record=False).cpu_ms
    while (plain := trained(project, count, record=False)).cpu_ms - starting_ms < PROBE_MS:
        count *= 4
    for _ in range(PAIRS):
        count = count_for_a_minute(count, plain.cpu_ms, starting_ms)
        ours, plain = pair(case, folder, count)
        yield ours, plain


def pair(case: Case, folder: Path, count: int) -> tuple[Cost, Cost]:
    """The recorded run and the plain one. Neither finds a checkpoint to resume from."""
    projects = Project(case, folder, "recorded"), Project(case, folder, "plain")
    for project in projects:
        project.remove_checkpoints()
    with ThreadPoolExecutor() as beside:
        plain = beside.submit(trained, projects[1], count, record=False)
        return trained(projects[0], count, record=True), plain.result()


def middle_row(what: str, pairs: list[tuple[float, float]], unit: str) -> Row:
    pairs = sorted(pairs, key=lambda one: one[0] / one[1])
    ratios = ", ".join(f"{ours / theirs:.3f}" for ours, theirs in pairs)
    ours, theirs = pairs[len(pairs) // 2]
    return Row(f"{what} ({ratios})", ours, "plain", theirs, unit, TARGET)


def rows_of(case: Case, folder: Path) -> Iterator[Row]:
    for checkout in ("plain", "recorded"):
        shutil.rmtree(folder / checkout, ignore_errors=True)
        shutil.copytree(folder / "project", folder / checkout, symlinks=True)
        # The bytecode and the caches are there, as they are after a user's first run.
        trained(Project(case, folder, checkout), None, record=checkout == "recorded")
    pairs = list(pairs_of(case, folder))
    seconds = [(ours.cpu_ms / 1000, theirs.cpu_ms / 1000) for ours, theirs in pairs]
    yield middle_row(f"{case.name}, CPU time", seconds, "s")
    peaks = [(ours.peak_mib, theirs.peak_mib) for ours, theirs in pairs]
    yield middle_row(f"{case.name}, peak memory", peaks, "MiB")


def all_rows(_scratch: Path) -> Iterator[Row]:
    work, *names = sys.argv[1:]
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for name in names or sorted(path.stem for path in CASES.glob("*.toml")):
        rows = list(rows_of(load_case(CASES / f"{name}.toml"), Path(work, name).resolve()))
        print(*table(rows).splitlines()[2:], sep="\n", file=sys.stderr)
        yield from rows


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    report(all_rows)
