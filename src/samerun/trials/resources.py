"""What the Trial of a recorded attempt asks an executor for."""

from ..analysis.variable_names import in_effect
from ..model.rank import int_variable
from ..model.resources import Resources
from ..model.run import Attempt

#: Another node may well be slower, and its caches are cold.
_SLOWDOWN, _SPARE_S = 4, 1800


def resources_of(attempt: Attempt) -> Resources:
    """A pool cuts the cores and the time down to what a node can give, so do not `check` them.

    A record does not say how much memory its run took, so that is left to the engine.
    """
    started, ended = attempt.started, attempt.ending.time
    limit_s = _SLOWDOWN * max(0, ended - started) + _SPARE_S if started and ended else None
    return Resources(_cores(attempt), _gpus(attempt), time_limit_s=limit_s)


def _cores(attempt: Attempt) -> int:
    """Libraries take as many threads as they find cores, unless they are told a number."""
    had = attempt.setup.machine.cpu_affinity or 1
    threads = int_variable(in_effect(attempt.setup), "OMP_NUM_THREADS")
    return min(had, threads * max(1, len(attempt.ranks))) if threads else had


def _gpus(attempt: Attempt) -> int:
    """Those that its ranks trained on. Where no rank says, those that it was given, or one."""
    setup = attempt.setup
    if devices := {rank.device for rank in attempt.ranks if rank.device}:
        on_gpus = sum((rank.device or "").startswith("cuda") for rank in attempt.ranks)
        # A launcher may show each rank a GPU of its own, which all of them then call cuda:0.
        return min(on_gpus, len(setup.machine.gpus) or len(devices))
    given = in_effect(setup).get("CUDA_VISIBLE_DEVICES", "0").split(",")
    return min(len(setup.machine.gpus), sum(word not in ("", "-1") for word in given))
