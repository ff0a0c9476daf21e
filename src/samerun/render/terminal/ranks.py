"""The answer of `ranks`: the nodes, a table of the ranks, and the problems among them."""

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...model.codec import encode
from ...model.gap import of_kind
from ...model.rank import Rank
from ...model.run import Ending
from ...text.plural import count, plural
from ...workflows.ranks.health import Drift, grouped
from ...workflows.ranks.ranks import RanksReport
from ..formatting import ending_text, hardware_text, shorten_hashes, signal_name, value_text
from .widgets import gap_lines, grid, heading, plain, shortened

#: More nodes or ranks than this are grouped.
_MAX_UNGROUPED = 16
_SHOWN = 12
_SHOWN_SPANS = 8
_TIMES = {
    "forward": "avg_forward_compute_time",
    "backward": "avg_backward_compute_time",
    "comm": "avg_backward_comm_time",
    "overlap": "avg_backward_compute_comm_overlap_time",
}


def ranks_data(report: RanksReport) -> dict[str, Any]:
    drift = [
        {**encode(one), "values": {str(n): v for n, v in one.values.items()}}
        for one in report.drift
    ]
    return {
        "run": report.run.info.id,
        "attempt": report.attempt.number,
        "ranks": encode(report.attempt.ranks),
        "missing": report.missing,
        "drift": drift,
        "failed_first": report.failed_first.rank if report.failed_first else None,
        "straggler": encode(report.straggler),
        "gaps": encode(report.gaps),
    }


def ranks_text(report: RanksReport, *, everything: bool) -> Iterator[RenderableType]:
    attempt, label = report.attempt, report.run.label
    if not attempt.ranks:
        yield plain(f"{label} is not a distributed job: it has no ranks.")
        yield from gap_lines(of_kind(report.gaps, "unseen-input"))
        return
    nodes = grouped({rank.rank: rank.host for rank in attempt.ranks})
    number = f", attempt {attempt.number}" if len(report.run.attempts) > 1 else ""
    size = f"{count(len(attempt.ranks), 'rank')} on {count(len(nodes), 'node')}"
    yield plain(f"{label}{number}: {size}, {ending_text(attempt.ending)}", "bold")
    yield grid(_node_rows(report, sorted(nodes), everything))
    yield from (Text(), grid(_rank_rows(report, everything)))
    problems = list(_problems(report, everything))
    if problems:
        yield from (heading("What is wrong"), grid(problems))
    else:
        yield Text("\nThe ranks agree.", "green")
    yield from gap_lines(report.gaps, None if everything else _SHOWN)


def spans(numbers: Iterable[int], limit: int | None = _SHOWN_SPANS) -> str:
    """Numbers as at most `limit` ranges, such as `0-3, 7`."""
    groups = itertools.groupby(enumerate(sorted(numbers)), lambda item: item[1] - item[0])
    ranges = [[number for _, number in group] for _, group in groups]
    texts = [f"{one[0]}-{one[-1]}" if len(one) > 1 else str(one[0]) for one in ranges]
    rest = sum(map(len, ranges[limit:])) if limit else 0
    return ", ".join(texts[:limit]) + (f" and {rest:,} more" if rest else "")


def _ranks_text(numbers: Sequence[int], everything: bool = False) -> str:
    return f"{plural(len(numbers), 'rank')} {spans(numbers, None if everything else _SHOWN_SPANS)}"


def _node_rows(
    report: RanksReport, nodes: list[tuple[list[int], Any]], everything: bool
) -> Iterator[list[Text | str]]:
    machines = {p.rank: p.machine for p in report.attempt.processes if p.is_rank}
    is_listed = everything or len(nodes) <= _MAX_UNGROUPED
    rows: dict[object, list[tuple[list[int], Any]]] = {}
    hardware = {}
    for ranks, host in nodes:
        hardware[host] = hardware_text(machine) if (machine := machines[ranks[0]]) else ""
        rows.setdefault(host if is_listed else hardware[host], []).append((ranks, host))
    for alike in rows.values():
        host = alike[0][1]
        name = (host or "unknown") + (f" and {len(alike) - 1:,} more" if len(alike) > 1 else "")
        numbers = [rank for ranks, _ in alike for rank in ranks]
        yield [plain(name, "bold"), _ranks_text(numbers), plain(hardware[host], "dim")]


def _rank_rows(report: RanksReport, everything: bool) -> list[list[Text | str]]:
    ranks = report.attempt.ranks
    is_listed = everything or len(ranks) <= _MAX_UNGROUPED
    times = _TIMES if any(r.ddp and r.ddp.avg_forward_compute_time for r in ranks) else {}
    groups: dict[tuple[str, ...], list[Rank]] = {}
    for rank in ranks:
        device = rank.device or ""
        place = (rank.host or "", device) if is_listed else (device.partition(":")[0],)
        facts = (*place, rank.backend or "", _kind(rank), _state(rank, report.attempt.ending))
        groups.setdefault((str(rank.rank) if is_listed else "", *facts), []).append(rank)
    place_titles = ("host", "device") if is_listed else ("device",)
    titles = ("rank", *place_titles, "backend", "kind", "status", *times)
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


def _state(rank: Rank, job: Ending) -> str:
    if rank.signal:
        return signal_name(rank.signal)
    if rank.ended is None:
        return job.status if job.status in ("running", "finished") else "no exit code recorded"
    return f"exit code {rank.exit_code}" if rank.exit_code else "finished"


def _problems(report: RanksReport, everything: bool) -> Iterator[list[Text | str]]:
    if failed := report.failed_first:
        how = failed.error or _state(failed, report.attempt.ending)
        yield [Text("failed first", "red"), f"rank {failed.rank} on {failed.host}: {how}"]
    if report.missing:
        yield [Text("missing", "red"), f"{_ranks_text(report.missing, everything)} left no record"]
    shown, more = shortened(report.drift, None if everything else _SHOWN, indent=0)
    for drift in shown:
        yield [Text(drift.kind, "yellow"), _drift(drift, everything)]
    for line in more:
        yield ["", line]
    if slow := report.straggler:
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
        f"{v} on {_ranks_text(ranks, everything)}"
        for (ranks, _), v in zip(shown, values, strict=True)
    ]
    if len(groups) > len(shown):
        parts.append(count(len(groups) - len(shown), "more value"))
    title = drift.name + (f", {drift.detail}" if drift.detail else "")
    return Text.assemble(plain(title, "bold"), ": ", plain("; ".join(parts)))
