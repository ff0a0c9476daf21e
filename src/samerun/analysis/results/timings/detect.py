"""Which metrics measure time or memory, and so differ between runs that compute the same.

A name only raises the question, and need not. The answer comes from who logged the metric, from how
the run's code works it out, or from repeats of one Setup.
"""

import functools
import re
from collections.abc import Iterable

from ....model.result import MetricKind
from ....model.run import Attempt
from ....text import steps
from ...metrics.names import base_name, is_result, suggests_measurement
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


def classify_metrics(
    names: Iterable[str], attempt: Attempt, code: UsedCode
) -> tuple[dict[str, MetricKind], frozenset[str]]:
    """Of those that are not plainly results; and the ones that only may come from a clock."""
    libraries = [pattern for name, pattern in _LOGGED_BY.items() if name in attempt.setup.modules]
    metric_kinds: dict[str, MetricKind] = {}
    possible_timings = set[str]()
    flow_of = functools.cache(lambda: None if (own := code.python) is None else clock_flow_of(own))
    for name in names:
        family = base_name(name)
        if family in steps.MEASUREMENTS or any(re.fullmatch(p, family) for p in libraries):
            metric_kinds[name] = "measurement"
        elif not is_result(name):
            flow = flow_of()
            if flow and flow.is_plainly_measured(name):
                metric_kinds[name] = "measurement"
            elif not suggests_measurement(name):
                possible_timings.update([name] if flow and flow.has_a_clock_in(name) else [])
            elif (is_measured := flow.is_measured(name) if flow else None) is not False:
                metric_kinds[name] = "measurement" if is_measured else "undecided"
                possible_timings.update([name] if is_measured else [])
    return metric_kinds, frozenset(possible_timings)
