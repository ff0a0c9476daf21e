"""The cores that this process may use."""

import os


def cpu_affinity() -> int | None:
    """How many. BLAS sizes its pool by that, which changes sums of floats."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
