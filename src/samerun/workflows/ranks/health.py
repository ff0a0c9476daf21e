"""Checks on the ranks of one attempt. Each takes time linear in the number of ranks."""

import json
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...analysis.changes.kinds.torch import settings_of
from ...analysis.results.fingerprint_pairs import first_difference
from ...analysis.variable_names import is_of_a_rank, is_of_the_moment
from ...model.named_tuple import NamedTuple
from ...model.paths import relative
from ...model.rank import DdpSample, Rank
from ...model.run import Attempt, Process
from ...model.setup import Package
from ...model.weights import Fingerprint
from ...runs.assemble.ranks import WARM_UP_ITERATIONS

#: A straggler delays the others by at least this share of an iteration, and at least this long.
_MIN_DELAY_SHARE, _MIN_DELAY_NS = 0.2, 10e6
#: In a short run, the warm-up iterations from this one on are steady enough to be used too.
_SETTLED_ITERATION = 4


class Drift(NamedTuple):
    """Something that should be the same on all ranks, with its value on each."""

    kind: str
    name: str
    values: dict[int, Any]
    detail: str | None = None


class Straggler(NamedTuple):
    rank: int
    #: How much longer than this rank the others wait for their gradients, per iteration.
    delay_s: float


def missing_ranks(ranks: Sequence[Rank]) -> list[int]:
    size = max((rank.world_size or rank.rank + 1 for rank in ranks), default=0)
    return sorted(set(range(min(size, 1 << 20))) - {rank.rank for rank in ranks})


def straggler(ranks: Sequence[Rank]) -> Straggler | None:
    """The rank that the others wait for, if any. It is the one that waits least for gradients."""
    samples = {rank.rank: _warm_samples(rank.ddp.samples) for rank in ranks if rank.ddp}
    waits = {
        rank: statistics.median(map(_wait_ns, of_rank))
        for rank, of_rank in samples.items()
        if len(of_rank) > 2
    }
    if len(waits) < 2:
        return None
    slowest = min(waits, key=waits.__getitem__)
    delay = (
        statistics.median(wait for rank, wait in waits.items() if rank != slowest) - waits[slowest]
    )
    busy = statistics.median(_busy_ns(sample) for of_rank in samples.values() for sample in of_rank)
    is_significant = delay > max(_MIN_DELAY_NS, _MIN_DELAY_SHARE * (busy + delay))
    return Straggler(slowest, delay / 1e9) if is_significant else None


def _warm_samples(samples: Sequence[DdpSample]) -> list[DdpSample]:
    """The samples after the warm-up. If those are too few to trust, also its last ones."""
    warm = [sample for sample in samples if sample.iteration > WARM_UP_ITERATIONS]
    return warm if len(warm) > 2 else [s for s in samples if s.iteration >= _SETTLED_ITERATION]


def _wait_ns(sample: DdpSample) -> int:
    return (sample.backward_comm_time or 0) - (sample.backward_compute_comm_overlap_time or 0)


def _busy_ns(sample: DdpSample) -> int:
    return (sample.forward_compute_time or 0) + (sample.backward_compute_time or 0)


def drift(attempt: Attempt) -> Iterator[Drift]:
    """The differences between the ranks in code, packages, variables, hardware and settings."""
    processes = {process.rank: process for process in attempt.processes if process.is_rank}
    ranks = {rank.rank: rank for rank in attempt.ranks}
    root = attempt.setup.project.path if attempt.setup.project else "/"
    is_drawn = attempt.setup.seeds["hash"].drawn

    def variables(process: Process) -> dict[str, str]:
        return {
            name: value
            for name, value in process.variables.items()
            if not (is_of_a_rank(name) or is_of_the_moment(name, value))
            and not (is_drawn and name == "PYTHONHASHSEED")
        }

    def by_rank(facts: Callable[[Process], Mapping[str, Any]]) -> dict[int, Mapping[str, Any]]:
        return {rank: facts(process) for rank, process in processes.items()}

    yield from _differences(
        "file",
        by_rank(lambda p: {relative(n, root): h for n, h in p.code.items()}),
        skip_missing=True,
    )
    yield from _differences(
        "package", by_rank(lambda p: {one.name: _release(one) for one in p.packages})
    )
    yield from _differences("python", by_rank(lambda p: {"python": p.python and p.python.version}))
    yield from _differences("variable", by_rank(variables))
    yield from _differences("machine", by_rank(_hardware), skip_missing=True)
    for kind in ("torch", "ddp"):
        # Ranks often have different seeds. One that died early has no settings to compare.
        settings = {n: settings_of(getattr(rank, kind)) for n, rank in ranks.items()}
        found = _differences(kind, settings, skip_missing=True)
        yield from (one for one in found if one.name != "seed")


def _release(package: Package) -> str:
    edits = [f"edited {name}" for name in sorted(package.edited)]
    return " ".join(filter(None, (package.version, package.commit, package.digest, *edits)))


def _hardware(process: Process) -> dict[str, Any]:
    machine = process.machine
    if machine is None or machine.os is None:
        return {}
    gpus = ", ".join(sorted({gpu.name for gpu in machine.gpus})) or None
    fields = ("os", "libc", "cpu", "gpu_driver", "cuda_version")
    return {**{field: getattr(machine, field) for field in fields}, "gpus": gpus}


def _differences(
    kind: str, facts: Mapping[int, Mapping[str, Any]], *, skip_missing: bool = False
) -> Iterator[Drift]:
    """The facts whose values differ. With `skip_missing`, lacking a fact is no difference."""
    for name in sorted({name for of_rank in facts.values() for name in of_rank}):
        values = {
            rank: of_rank.get(name)
            for rank, of_rank in facts.items()
            if name in of_rank or not skip_missing
        }
        first = next(iter(values.values()))
        if any(value != first for value in values.values()):
            yield Drift(kind, name, values)


def replica_drift(fingerprints: Mapping[int, Sequence[Fingerprint]]) -> Drift | None:
    """The first step and parameter at which the replicas of a DDP model are not all the same."""
    by_step: dict[tuple[int, int, str], dict[int, Fingerprint]] = {}
    for rank, of_rank in fingerprints.items():
        for one in (one for one in of_rank if one.replicated):
            by_step.setdefault((one.stage, one.step, one.of), {})[rank] = one
    for (_, step, _), by_rank in sorted(by_step.items(), key=lambda item: item[0]):
        first = next(iter(by_rank.values()))
        # An optimizer that is sharded over the ranks has other parameters on each.
        alike = {rank: one for rank, one in by_rank.items() if one.names == first.names}
        if name := next(filter(None, (first_difference(first, o) for o in alike.values())), None):
            values = {rank: dict(one.items())[name] for rank, one in alike.items()}
            return Drift("weights", name, values, f"from optimizer step {step}")
    return None


def grouped(values: Mapping[int, Any]) -> list[tuple[list[int], Any]]:
    """The ranks that have each value, the largest group first."""
    groups: dict[str, tuple[list[int], Any]] = {}
    for rank, value in values.items():
        groups.setdefault(json.dumps(value), ([], value))[0].append(rank)
    return sorted(groups.values(), key=lambda group: -len(group[0]))
