"""A run's ranks: the nodes, a table, then what is wrong. Those that agree share a line."""

import itertools
import signal
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...model.codec import encode
from ...model.gap import of_kind
from ...model.rank import Rank
from ...model.run import Ending
from ...text.plural import count
from ...workflows.ranks.health import Drift, grouped
from ...workflows.ranks.ranks import RanksReport
from .show import hardware_text
from .widgets import ending_text, gap_lines, grid, heading, plain, shorten_hashes, value_text

#: More nodes or ranks than this are grouped.
_LISTED = 16
_SHOWN = 12
_SHOWN_SPANS = 8
_TIMES = {
    "forward": "avg_forward_compute_time",
    "backward": "avg_backward_compute_time",
    "comm": "avg_backward_comm_time",
    "overlap": "avg_backward_compute_comm_overlap_time",
}


def ranks_data(health: RanksReport) -> dict[str, Any]:
    drift = [
        {**encode(one), "values": {str(n): v for n, v in one.values.items()}}
        for one in health.drift
    ]
    return {
        "run": health.run.info.id,
        "attempt": health.attempt.number,
        "ranks": encode(health.attempt.ranks),
        "missing": health.missing,
        "drift": drift,
        "failed_first": health.failed_first and health.failed_first.rank,
        "straggler": encode(health.straggler),
        "gaps": encode(health.gaps),
    }


def ranks_text(health: RanksReport, *, everything: bool) -> Iterator[RenderableType]:
    attempt, label = health.attempt, health.run.label
    if not attempt.ranks:
        yield plain(f"{label} is not a distributed job: it has no ranks.")
        yield from gap_lines(of_kind(health.gaps, "unseen-input"))
        return
    nodes = grouped({rank.rank: rank.host for rank in attempt.ranks})
    number = f", attempt {attempt.number}" if len(health.run.attempts) > 1 else ""
    size = f"{count(len(attempt.ranks), 'rank')} on {count(len(nodes), 'node')}"
    yield plain(f"{label}{number}: {size}, {ending_text(attempt.ending)}", "bold")
    yield grid(_node_rows(health, sorted(nodes), everything))
    yield from (Text(), grid(_rank_rows(health, everything)))
    problems = list(_problems(health, everything))
    if problems:
        yield from (heading("What is wrong"), grid(problems))
    else:
        yield Text("\nThe ranks agree.", "green")
    yield from gap_lines(health.gaps, None if everything else _SHOWN)


def spans(numbers: Iterable[int], limit: int | None = _SHOWN_SPANS) -> str:
    """Such as `0-3, 7`."""
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda item: item[1] - item[0])
    ends = [[number for _, number in run] for _, run in runs]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in ends]
    rest = sum(map(len, ends[limit:])) if limit else 0
    return ", ".join(texts[:limit]) + (f" and {rest:,} more" if rest else "")


def _of_ranks(numbers: Sequence[int], everything: bool = False) -> str:
    return f"rank{'s' * (len(numbers) > 1)} {spans(numbers, None if everything else _SHOWN_SPANS)}"


def _node_rows(
    health: RanksReport, nodes: list[tuple[list[int], Any]], everything: bool
) -> Iterator[list[Text | str]]:
    machines = {p.rank: p.machine for p in health.attempt.processes if p.is_rank}
    is_listed = everything or len(nodes) <= _LISTED
    rows: dict[object, list[tuple[list[int], Any]]] = {}
    hardware = {}
    for ranks, host in nodes:
        hardware[host] = hardware_text(machine) if (machine := machines[ranks[0]]) else ""
        rows.setdefault(host if is_listed else hardware[host], []).append((ranks, host))
    for alike in rows.values():
        host = alike[0][1]
        name = (host or "unknown") + (f" and {len(alike) - 1:,} more" if len(alike) > 1 else "")
        numbers = [rank for ranks, _ in alike for rank in ranks]
        yield [plain(name, "bold"), _of_ranks(numbers), plain(hardware[host], "dim")]


def _rank_rows(health: RanksReport, everything: bool) -> list[list[Text | str]]:
    ranks = health.attempt.ranks
    is_listed = everything or len(ranks) <= _LISTED
    times = _TIMES if any(r.ddp and r.ddp.avg_forward_compute_time for r in ranks) else {}
    groups: dict[tuple[str, ...], list[Rank]] = {}
    for rank in ranks:
        device = rank.device or ""
        place = (rank.host or "", device) if is_listed else (device.partition(":")[0],)
        facts = (*place, rank.backend or "", _kind(rank), _state(rank, health.attempt.ending))
        groups.setdefault((str(rank.rank) * is_listed, *facts), []).append(rank)
    titles = ("rank", *["host"] * is_listed, "device", "backend", "kind", "status", *times)
    rows: list[list[Text | str]] = [[Text(title, "dim") for title in titles]]
    for (_, *cells), alike in groups.items():
        medians = [_median_ms(alike, field) for field in times.values()]
        rows.append([spans(rank.rank for rank in alike), *cells, *medians])
    return rows


def _median_ms(ranks: list[Rank], field: str) -> str:
    times = [time for rank in ranks if (time := getattr(rank.ddp, field, None)) is not None]
    return f"{statistics.median(times) / 1e6:.1f} ms" if times else ""


def _kind(rank: Rank) -> str:
    return "FSDP2" if rank.fsdp else "DDP" if rank.ddp else ""


def _state(rank: Rank, whole: Ending) -> str:
    if rank.signal:
        return next((s.name for s in signal.Signals if s == rank.signal), f"signal {rank.signal}")
    if rank.ended is None:
        return {"running": "running", "finished": "finished"}.get(whole.status, "left no ending")
    return f"exit code {rank.exit_code}" if rank.exit_code else "finished"


def _problems(health: RanksReport, everything: bool) -> Iterator[list[Text | str]]:
    if failed := health.failed_first:
        how = failed.error or _state(failed, health.attempt.ending)
        yield [Text("failed first", "red"), f"rank {failed.rank} on {failed.host}: {how}"]
    if health.missing:
        yield [Text("missing", "red"), f"{_of_ranks(health.missing, everything)} left no record"]
    for drift in health.drift if everything else health.drift[:_SHOWN]:
        yield [Text(drift.kind, "yellow"), _drift(drift, everything)]
    if not everything and len(health.drift) > _SHOWN:
        yield ["", Text(f"and {len(health.drift) - _SHOWN:,} more (--all shows them)", "dim")]
    if slow := health.straggler:
        delay = f"{1000 * slow.delay_s:,.0f} ms"
        yield [
            Text("straggler", "yellow"),
            f"rank {slow.rank}: the others wait {delay} for it per iteration",
        ]


def _drift(drift: Drift, everything: bool) -> Text:
    groups = grouped(drift.values)
    shown = groups if everything else groups[:4]
    absent = "unset" if drift.kind == "variable" else "none"
    values = shorten_hashes(*(absent if v is None else value_text(v) for _, v in shown))
    parts = [
        f"{v} on {_of_ranks(ranks, everything)}"
        for (ranks, _), v in zip(shown, values, strict=True)
    ]
    parts += [f"{len(groups) - len(shown):,} more values"] * (len(groups) > len(shown))
    title = drift.name + (f", {drift.detail}" if drift.detail else "")
    return Text.assemble(plain(title, "bold"), ": ", plain("; ".join(parts)))
