"""Changes to what lies around a run: Python and the machine."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ....model.setup import Machine, Python
from ..pair import Pair, Ranked, Suspicion, change, differing

_ONLY_A_PLACE = "it says where the run was, and not what computed it"
_PLACES = ("host", "kernel", "cpu_count", "memory_bytes", "container", "scheduler", "job_id")


def python_changes(pair: Pair) -> Iterator[Ranked]:
    a, b = pair.a.setup.python, pair.b.setup.python
    if a is None or b is None:
        return
    if _release(a) != _release(b):
        yield Suspicion.NUMERIC, change("python", "python", _release(a), _release(b))
    elif a.build != b.build:
        yield Suspicion.UNKNOWN, change("python", "build", a.build, b.build)
    if a.prefix != b.prefix:
        cleared = "its packages are compared themselves"
        yield Suspicion.UNKNOWN, change("python", "environment", a.prefix, b.prefix, cleared)


def _release(python: Python) -> str:
    return python.version + (
        "" if python.implementation == "cpython" else f" {python.implementation}"
    )


def machine_changes(pair: Pair) -> Iterator[Ranked]:
    a, b = pair.a.setup.machine, pair.b.setup.machine
    if a.os is None or b.os is None:  # Not recorded, which is a gap of that run.
        return
    for name, old, new in differing(_facts(a), _facts(b)):
        if name == "cpu_features":
            if a.cpu != b.cpu:
                continue  # One cause is one change.
            old, new = (
                " ".join(sorted({*x.cpu_features} - {*y.cpu_features})) or None
                for x, y in ((a, b), (b, a))
            )
        yield (
            Suspicion.NUMERIC,
            change("machine", name, old, new, _ONLY_A_PLACE if name in _PLACES else None),
        )


def _facts(machine: Machine) -> dict[str, Any]:
    models = Counter(gpu.name for gpu in machine.gpus)
    return {
        **machine._asdict(),
        "gpus": ", ".join(f"{count} × {name}" for name, count in sorted(models.items())) or None,
        "interconnect": ", ".join(machine.interconnect) or None,
    }
