"""Changes to the machine. Only the number of cores can be applied."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ....model.change import Change, SetupPart, Suspicion
from ....model.setup import Machine, Setup
from ..pair import SetupPair, change, differing
from . import ChangeKind

_ONLY_A_PLACE = "it says where the run was, and not what computed it"
_PLACES = ("host", "kernel", "cpu_count", "memory_bytes", "container", "scheduler", "job_id")


def find(pair: SetupPair) -> Iterator[Change]:
    a, b = pair.a.machine, pair.b.machine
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
        cleared = _ONLY_A_PLACE if name in _PLACES else None
        edits = {SetupPart("machine", name): new} if name == "cpu_affinity" else {}
        yield change("machine", name, old, new, cleared, suspicion=Suspicion.NUMERIC, edits=edits)


def apply(setup: Setup, values: Mapping[str, Any]) -> Setup:
    return setup._replace(machine=setup.machine._replace(**values))


def _facts(machine: Machine) -> dict[str, Any]:
    models = Counter(gpu.name for gpu in machine.gpus)
    return {
        **machine._asdict(),
        "gpus": ", ".join(f"{count} × {name}" for name, count in sorted(models.items())) or None,
        "interconnect": ", ".join(machine.interconnect) or None,
    }


KIND = ChangeKind("machine", find, apply=apply, position=80)
