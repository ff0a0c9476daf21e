"""Gives the Trials on a host cores of their own, whoever started them."""

import contextlib
import fcntl
import os
import random
from collections.abc import Iterator

#: A lock on a core's folder here is seen by all users of the host, and ends with its process.
_CORE = "/sys/devices/system/cpu/cpu{}"


@contextlib.contextmanager
def claimed_cores(count: int | None) -> Iterator[tuple[int, ...] | None]:
    """So many of the cores that this process may use; taken ones only where too few are free."""
    allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if count is None or count >= len(allowed):
        yield None
        return
    with contextlib.ExitStack() as claims:
        free: list[int] = []
        for core in allowed:
            if len(free) < count and _claim(core, claims):
                free.append(core)
        taken = [core for core in allowed if core not in free]
        yield (*free, *random.SystemRandom().sample(taken, count - len(free)))


def _claim(core: int, claims: contextlib.ExitStack) -> bool:
    try:
        descriptor = os.open(_CORE.format(core), os.O_RDONLY)
        claims.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
