"""What building a replay costs, against uv alone. Wall time counts, since uv works in parallel.

It is given an interpreter with torch, and needs a package index, unlike the other benchmarks.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from measure import Row, repository, table
from samerun.environments.build import KIND
from samerun.environments.pinning import recorded_pins
from samerun.environments.uv import run_uv
from samerun.model.progress import Progress
from samerun.runs.open import open_run
from samerun.store.cache.workspace import workspace_root
from samerun.trials.sandbox import build as prepare
from samerun.trials.sandbox.build import build_sandbox, with_environment
from samerun.workflows.replay import ReplayOptions, plan_replay

ROUNDS = 15
scratch = tempfile.TemporaryDirectory()
os.environ["SAMERUN_CACHE_DIR"] = f"{scratch.name}/cache"
os.chdir(repository(Path(scratch.name, "project"), 200))
subprocess.run(["samerun", "run", "--", sys.argv[1], "-c", "import samerun"], check=True)
trial = plan_replay(open_run("last"), ReplayOptions())
setup = trial.setup
pins = "".join(
    f"{pin.line}\n" for pin in recorded_pins(setup.packages, trial.setup.installations).values()
)


def replay() -> float:
    """All that a replay does before it starts the command."""
    began = time.perf_counter()
    with with_environment(trial, Progress()) as ready, build_sandbox(ready, Progress()):
        return time.perf_counter() - began


def first_replay() -> float:
    shutil.rmtree(workspace_root(KIND), ignore_errors=True)
    return replay()


def uv_alone() -> float:
    with tempfile.TemporaryDirectory(dir=os.path.dirname(workspace_root(KIND))) as folder:
        began = time.perf_counter()
        run_uv(["venv", "--python", os.path.realpath(setup.python.executable), folder])
        run_uv(["pip", "sync", "--python", folder, "-"], pins)
        return time.perf_counter() - began


def fill_cache(home: Path) -> None:
    """100,000 files: the hub's models, its data sets with what `map` made, and others' entries."""
    for number in range(1000):
        folder, count = (
            (f"huggingface/hub/models--a--{number}/blobs", 100),
            (f"huggingface/datasets/set{number // 50}/default/0.0.0/{number}", 100),
            (f"program{number // 50}/{number}", 100),
            (f"torch/kernels/{number}", 100),
        )[number % 4]
        (place := home / ".cache" / folder).mkdir(parents=True)
        for name in range(count):
            (place / (f"train-{name}.arrow" if name else "cache-0.arrow")).touch()


def view(namespaces: str) -> float:
    """All that a replay spends on its view, though it builds that beside its other work."""
    spent, build = [], prepare._Builder._view

    def timed(*arguments: object) -> object:
        began = time.perf_counter()
        built = build(*arguments)
        spent.append(time.perf_counter() - began)
        return built

    variables = {"HOME": f"{scratch.name}/home", "SAMERUN_NAMESPACES": namespaces}
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(prepare._Builder, "_view", timed),
    ):
        replay()
    return spent[0]


fill_cache(Path(scratch.name, "home"))
rounds = [
    (first_replay(), replay(), uv_alone(), view("on"), view("off")) for _ in range(ROUNDS + 1)
][1:]
first, second, floor, overlaid, linked = (
    1000 * statistics.median(times) for times in zip(*rounds, strict=True)
)
peer, whole = "`uv venv` + `uv pip sync`", "building a replay"
rows = [
    Row("Building a replay", first, peer, floor, "ms", 1.5),
    Row("The same, with its environment cached", second, peer, floor, "ms", 1),
    Row("Its view of 100,000 cached files, as overlays", overlaid, whole, first, "ms", 0.1),
    Row("The same, as links", linked, whole, first, "ms", 0.1),
]
print(table(rows))
sys.exit(not all(row.holds for row in rows))
