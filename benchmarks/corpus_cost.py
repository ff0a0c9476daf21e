"""What recording costs each project of the corpus, when that trains for a minute.

    python benchmarks/corpus_cost.py .corpus [CASE...]

It takes the projects as `scripts/corpus` has left them in its folder. The plain run and the
recorded one share one core, at the same time, so that the machine's noise is alike for both.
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
TARGET = 1.03


def trained(project: Project, count: int | None, *, record: bool) -> Cost:
    if count:
        project.apply(project.case.longer.to(count))
    return cost(project.training("cost", record=record), project.cwd, project.variables)


def count_for_a_minute(project: Project) -> int:
    starting_ms, count = trained(project, None, record=False).cpu_ms, project.case.longer.start
    while (spent_ms := trained(project, count, record=False).cpu_ms - starting_ms) < PROBE_MS:
        count *= 4
    return round(count * (RUN_MS - starting_ms) / spent_ms)


def rows_of(case: Case, folder: Path) -> Iterator[Row]:
    for checkout in ("plain", "recorded"):
        shutil.rmtree(folder / checkout, ignore_errors=True)
        shutil.copytree(folder / "project", folder / checkout, symlinks=True)
    # The caches are filled, as they are after a user's first run.
    trained(Project(case, folder, "recorded"), None, record=True)
    count = count_for_a_minute(Project(case, folder, "plain"))
    with ThreadPoolExecutor() as beside:
        plain = beside.submit(trained, Project(case, folder, "plain"), count, record=False)
        ours = trained(Project(case, folder, "recorded"), count, record=True)
    theirs = plain.result()
    seconds = ours.cpu_ms / 1000, theirs.cpu_ms / 1000
    yield Row(f"{case.name}, CPU time", seconds[0], "plain", seconds[1], "s", TARGET)
    yield Row(f"{case.name}, peak memory", ours.peak_mib, "plain", theirs.peak_mib, "MiB", TARGET)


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
