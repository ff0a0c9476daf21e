"""What the hooks in JAX, Keras, LightGBM, XGBoost and scikit-learn cost.

Run it with a Python that has those libraries, and samerun.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import Row, report, repository

LIBRARIES = {
    "jax": "JAX",
    "keras": "Keras",
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "sklearn": "scikit-learn",
}
RECORD = [Path(sys.executable).with_name("samerun"), "run", "--", sys.executable]
STEPS_MS = 20_000
COUNT_HOOKS = """
import os, sys
os.environ["KERAS_BACKEND"] = "jax"
for name in sys.argv[1:]:
    __import__(name)
print(sum(".record.integrations." in name for name in sys.modules))
"""


def measure(scratch: Path) -> Iterator[Row]:
    folder = repository(scratch / "project", 1)

    def recorded(*arguments: object) -> list[float]:
        return [*map(float, subprocess.check_output([*RECORD, *arguments], cwd=folder).split())]

    for library, name in LIBRARIES.items():
        runs = [recorded(Path(__file__).with_name("framework_steps.py"), library) for _ in range(3)]
        total_s, hooks_s = sorted(runs, key=lambda run: run[1])[1]
        # A machine on which the steps take longer must not make the target easier to meet.
        steps_ms = min(1000 * total_s, STEPS_MS)
        yield Row(f"All hooks in {name}", 1000 * hooks_s, "1,000 steps", steps_ms, "ms", 0.01)
    (unused,), (used,) = recorded("-c", COUNT_HOOKS), recorded("-c", COUNT_HOOKS, *LIBRARIES)
    yield Row("Hooks loaded with no such import", unused, "with all five", used, "modules", 0)


if __name__ == "__main__":
    report(measure)
