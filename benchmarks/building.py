"""Prints the milliseconds that building a run's environment takes, and that uv alone takes.

It is given a run whose packages come from an index. Wall time counts, since uv works in parallel.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time

from samerun.store.workspace import shelf
from samerun.trials.environment import KIND
from samerun.trials.pinning import recorded_pins
from samerun.trials.prepare import prepared
from samerun.trials.uv import run_uv
from samerun.workflows.replay import Request, plan_replay
from samerun.workflows.runs import open_run

ROUNDS = 15
trial = plan_replay(open_run(sys.argv[1]), Request())
setup = trial.attempt.setup
pins = "".join(f"{pin.line}\n" for pin in recorded_pins(setup.packages, ()).values())


class Nobody:
    def progress(self, *_: object) -> None: ...
    def warn(self, message: str) -> None: ...


def replay() -> float:
    """All that a replay does before it starts the command."""
    began = time.perf_counter()
    with prepared(trial, Nobody()):
        return time.perf_counter() - began


def first_replay() -> float:
    shutil.rmtree(shelf(KIND), ignore_errors=True)
    return replay()


def uv_alone() -> float:
    with tempfile.TemporaryDirectory(dir=os.path.dirname(shelf(KIND))) as folder:
        began = time.perf_counter()
        run_uv(["venv", "--python", os.path.realpath(setup.python.executable), folder])
        run_uv(["pip", "sync", "--python", folder, "-"], pins)
        return time.perf_counter() - began


rounds = [(first_replay(), replay(), uv_alone()) for _ in range(ROUNDS + 1)][1:]
print(*(1000 * statistics.median(times) for times in zip(*rounds, strict=True)))
