"""Which metrics measure time or memory, and so differ between runs that compute the same.

A name only raises the question. The answer comes from who logged the metric, from how the run's
code works it out, or from repeats of one Setup.
"""

import re
from collections.abc import Iterable

from ...model.result import Nature
from ...model.run import Attempt
from ...text import steps
from ..metric_names import family_of, suggests_measurement
from ..used_code import UsedCode
from .clock_flow import clock_flow_of

_LIGHTNING = r"DeviceStatsMonitor\..*|(.*/)?(time|(device/)?(\w+_per_sec|mfu))"
#: The measurements that a library logs by itself, by the module that the run must have imported.
_LOGGED_BY = {
    "transformers": r"(.*/)?(\w+_)?(runtime|(samples|steps|tokens)_per_second|"
    r"(model_preparation|jit_compilation)_time|mem_\w+)",
    "lightning": _LIGHTNING,
    "pytorch_lightning": _LIGHTNING,
    "mlflow": r"system/\w+_(percentage|megabytes|watts)",
    "stable_baselines3": r"time/(fps|time_elapsed)",
}


def natures_of(names: Iterable[str], attempt: Attempt, code: UsedCode) -> dict[str, Nature]:
    """Of those that are not plainly results."""
    libraries = [pattern for name, pattern in _LOGGED_BY.items() if name in attempt.setup.modules]
    natures: dict[str, Nature] = {}
    for name in names:
        family = family_of(name)
        if family in steps.MEASUREMENTS or any(re.fullmatch(p, family) for p in libraries):
            natures[name] = "measurement"
        elif suggests_measurement(name):
            flow = None if (sources := code.python) is None else clock_flow_of(sources)
            if (is_measured := flow and flow.is_measured(name)) is not False:
                natures[name] = "measurement" if is_measured else "undecided"
    return natures
