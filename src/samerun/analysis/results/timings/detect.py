"""Which metrics measure time or memory, and so differ between runs that compute the same.

A name only raises the question, and need not. The answer comes from who logged the metric, from how
the run's code works it out, or from repeats of one Setup.
"""

import functools
import re
from collections.abc import Iterable

from ....model.result import Nature
from ....model.run import Attempt
from ....text import steps
from ...metrics.names import family_of, is_result, suggests_measurement
from ...used_code import UsedCode
from .data_flow import clock_flow_of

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


def natures_of(
    names: Iterable[str], attempt: Attempt, code: UsedCode
) -> tuple[dict[str, Nature], frozenset[str]]:
    """Of those that are not plainly results; and the ones that only may come from a clock."""
    libraries = [pattern for name, pattern in _LOGGED_BY.items() if name in attempt.setup.modules]
    natures: dict[str, Nature] = {}
    clocked = set[str]()
    flow_of = functools.cache(lambda: None if (own := code.python) is None else clock_flow_of(own))
    for name in names:
        family = family_of(name)
        if family in steps.MEASUREMENTS or any(re.fullmatch(p, family) for p in libraries):
            natures[name] = "measurement"
        elif not is_result(name):
            flow = flow_of()
            if flow and flow.is_plainly_measured(name):
                natures[name] = "measurement"
            elif not suggests_measurement(name):
                clocked.update([name] if flow and flow.has_a_clock_in(name) else [])
            elif (is_measured := flow.is_measured(name) if flow else None) is not False:
                natures[name] = "measurement" if is_measured else "undecided"
                clocked.update([name] if is_measured else [])
    return natures, frozenset(clocked)
