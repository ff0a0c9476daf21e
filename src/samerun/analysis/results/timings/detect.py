"""Which metrics measure time or memory, and so differ even between equal runs.

A metric's name alone never decides. The evidence is the library that logged it, or how the run's
code computes it. `runs/timings.py` adds what repeats of a Setup show.
"""

import functools
import re
from collections.abc import Iterable

from ....model.result import MetricKind
from ....model.run import Attempt
from ....text import steps
from ...metrics.names import base_name, suggests_measurement, suggests_result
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
    """The kind of each metric that is not a result, and the metrics that may depend on a clock."""
    libraries = [pattern for name, pattern in _LOGGED_BY.items() if name in attempt.setup.modules]
    metric_kinds: dict[str, MetricKind] = {}
    possible_timings = set[str]()
    parse_code = functools.cache(lambda: clock_flow_of(code.python) if code.python else None)
    for name in names:
        base = base_name(name)
        if base in steps.MEASUREMENTS or any(re.fullmatch(p, base) for p in libraries):
            metric_kinds[name] = "measurement"
            continue
        if suggests_result(name):
            continue
        flow = parse_code()
        if flow and flow.is_plainly_measured(name):
            metric_kinds[name] = "measurement"
        elif not suggests_measurement(name):
            if flow and flow.has_a_clock_in(name):
                possible_timings.add(name)
        elif flow and flow.has_a_clock_in(name):
            metric_kinds[name] = "measurement"
            possible_timings.add(name)
        elif flow is None or flow.is_measured(name) is not False:
            metric_kinds[name] = "undecided"
    return metric_kinds, frozenset(possible_timings)
