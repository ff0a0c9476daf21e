"""Which of an attempt's processes are its ranks, and the record of each.

Environment variables alone cannot tell, since torchrun's agents and a rank's own child processes
have them too.
"""

import statistics
from collections.abc import Container, Mapping
from typing import Any, get_args, get_type_hints

from ...model.events import Began, Ended
from ...model.journal import Journal
from ...model.named_tuple import NamedTuple
from ...model.rank import (
    Ddp,
    DdpSample,
    Parallel,
    Rank,
    RankFailed,
    RankInfo,
    TorchSettings,
    rank_from_variables,
)

#: DDP's first iterations allocate, and rebuild its buckets.
WARM_UP_ITERATIONS = 10

_SOURCES_BY_TRUST = get_args(get_type_hints(RankInfo)["by"])
_TIMINGS = (
    "forward_compute_time",
    "backward_compute_time",
    "backward_comm_time",
    "backward_compute_comm_overlap_time",
)


class _Candidate(NamedTuple):
    journal: Journal
    began: Began
    info: RankInfo


def rank_info(journal: Journal) -> RankInfo | None:
    """The rank that a process reported, or else the one that its variables give it."""
    return journal.last(RankInfo) or (
        rank_from_variables(began.variables) if (began := journal.began) else None
    )


def rank_journals(processes: list[Journal], working: Container[str]) -> dict[int, Journal]:
    """The journal of each rank. `working` names those that logged metrics or trained."""
    candidates = [
        _Candidate(journal, began, info)
        for journal in processes
        if (info := rank_info(journal)) and (began := journal.began)
    ]
    if not candidates:
        return {}
    best = min(
        candidates, key=lambda one: (_SOURCES_BY_TRUST.index(one.info.by), -one.began.time)
    ).info
    pids = {(one.began.pid_space, one.began.pid): one for one in candidates}
    agents = set()
    for one in candidates:
        parent = pids.get((one.began.pid_space, one.began.parent_pid or 0))
        if parent and parent.info.by == "scheduler" and one.info.by != "scheduler":
            agents.add(parent.journal.name)

    def precedence(one: _Candidate) -> tuple[float, ...]:
        is_child = (one.began.pid_space, one.began.parent_pid) in pids
        is_idle = one.journal.name not in working
        return _SOURCES_BY_TRUST.index(one.info.by), is_idle, is_child, -one.began.time

    ranks: dict[int, Journal] = {}
    for one in sorted(candidates, key=precedence):
        if one.journal.name not in agents and one.info.world_size in (None, best.world_size):
            ranks.setdefault(one.info.rank, one.journal)
    return dict(sorted(ranks.items()))


def rank_failures(journals: list[Journal]) -> dict[tuple[str, int], tuple[float, int]]:
    """When the launcher saw each rank fail, and its return code, by pid space and pid."""
    return {
        (began.pid_space, event.pid): (time, event.returncode)
        for journal in journals
        if (began := journal.began)
        for time, event in journal.entries
        if isinstance(event, RankFailed)
    }


def rank_of(
    journal: Journal, host: str | None, failures: Mapping[tuple[str, int], tuple[float, int]]
) -> Rank:
    info, began = rank_info(journal), journal.began
    assert info is not None
    assert began is not None
    fields: dict[str, Any] = {}
    for event in journal.all(Parallel):
        fields.update((name, value) for name, value in event._asdict().items() if value is not None)
    for time, ended in journal.entries:
        if isinstance(ended, Ended):
            fields.update(
                exit_code=ended.exit_code, signal=ended.signal, error=ended.error, ended=time
            )
    if failure := failures.get((began.pid_space, began.pid)):
        time, code = failure
        fields.setdefault("ended", time)
        fields.update(exit_code=None if code < 0 else code, signal=-code if code < 0 else None)
    ddp = journal.last(Ddp)
    return Rank(
        rank=info.rank,
        host=host,
        pid=began.pid,
        local_rank=info.local_rank,
        world_size=info.world_size,
        ddp=ddp and _with_samples(ddp, journal.all(DdpSample)),
        torch=journal.last(TorchSettings),
        **fields,
    )


def _with_samples(ddp: Ddp, samples: list[DdpSample]) -> Ddp:
    if not samples:
        return ddp
    warm = [sample for sample in samples if sample.iteration > WARM_UP_ITERATIONS]
    averages: dict[str, Any] = {
        f"avg_{name}": round(statistics.fmean(times))
        for name in _TIMINGS
        if (times := [time for sample in warm if (time := getattr(sample, name)) is not None])
    }
    return ddp._replace(
        has_rebuilt_buckets=samples[-1].has_rebuilt_buckets,
        rebuilt_bucket_sizes=samples[-1].rebuilt_bucket_sizes,
        unused_parameter_size=samples[-1].unused_parameter_size,
        samples=tuple(samples),
        **averages,
    )
