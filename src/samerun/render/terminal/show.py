"""The answer of `show`: one run on one screen."""

import re
from collections.abc import Iterator, Sequence
from posixpath import relpath

from rich.console import RenderableType
from rich.text import Text

from ...analysis.gpu_use import models_text, used_cards
from ...analysis.interest import config_by_interest, inputs_by_interest
from ...analysis.metrics.names import order_of_interest
from ...model.cells import Cell, Cells, split_at_start
from ...model.events import RunInfo
from ...model.flops import Flops
from ...model.metrics import Summary, int_if_whole
from ...model.rank import TorchSettings
from ...model.setup import Input, Output, Package, Setup, Source
from ...text.ansi import printable
from ...text.plural import abbreviated_list, count, plural
from ...workflows.browse.show import RunOverview
from ..formatting import (
    command_text,
    ending_text,
    hardware_text,
    numbers,
    shorten_hashes,
    size_text,
    value_text,
    when_text,
)
from .widgets import STATUS_STYLES, gap_lines, grid, heading, labelled_grid, plain, shortened

_SHOWN = 4


def run_text(overview: RunOverview, *, everything: bool) -> Iterator[RenderableType]:
    run, attempt, setup = overview.run, overview.run.last, overview.run.last.setup
    limit = None if everything else _SHOWN
    names = plain("  ".join(filter(None, (run.info.name, run.info.id))), "bold")
    yield Text.assemble(
        names, "  ", (ending_text(attempt.ending), STATUS_STYLES[attempt.ending.status])
    )
    python = f"{setup.python.version}, {setup.python.executable}" if setup.python else None
    config = [f"{key}={value_text(value)}" for key, value in config_by_interest(setup)]
    inputs = (file_text(one, overview.writers.get(one.path)) for one in inputs_by_interest(setup))
    facts = {
        "error": attempt.ending.error,
        "replay of": run.info.parent,
        "command": None if setup.cells else command_text(setup.command),
        "cells": _cells(setup.cells) if setup.cells else None,
        "folder": setup.cwd,
        "started": when_text(attempt)
        + (f", attempt {attempt.number}" if len(run.attempts) > 1 else ""),
        "group": run.info.group,
        "tags": ", ".join(run.info.tags),
        "note": run.info.note,
        "python": python,
        "machine": ", ".join(filter(None, (setup.machine.host, hardware_text(setup.machine)))),
        "GPUs used": _used_gpus(setup),
        "ranks": f"{len(attempt.ranks):,} (`samerun ranks` lists them)" if attempt.ranks else None,
        "torch": torch_text(setup.torch) if setup.torch else None,
        "flops": _flops(setup.flops) if setup.flops else None,
        "config": _short_list(config, None if everything else 12),
        "packages": _packages(setup.packages, everything) if setup.packages else None,
        "inputs": _short_list(list(dict.fromkeys(inputs)), limit),
        "outputs": _short_list([file_text(item) for item in attempt.outputs], limit),
        "store": overview.store,
        "replayable": replayable_text(overview, limit),
    }
    yield labelled_grid(facts.items())
    yield from _section("Sources", _sources(setup.sources, setup.cwd), limit)
    metrics = sorted(overview.metrics.items(), key=lambda item: order_of_interest(item[0]))
    yield from _section("Metrics", [_metric(*item) for item in metrics], limit)
    if everything:
        yield from _section("Cells", [_cell_row(cell) for cell in overview.cells], None)
        yield from _section("Packages", [package_row(package) for package in setup.packages], None)
        yield from _section("Variables", list(setup.variables.items()), None)
    yield from gap_lines(overview.gaps, limit)


def _cells(cells: Cells) -> str:
    before, within = split_at_start(cells)
    parts = [f"{len(within):,} in the run", f"{len(before):,} before it" if before else ""]
    parts += (f"{cell.name} {cell.outcome}" for cell in cells if cell.has_stopped_early)
    return abbreviated_list([part for part in parts if part], _SHOWN)


def _section(
    title: str, rows: Sequence[Sequence[Text | str]], limit: int | None
) -> Iterator[RenderableType]:
    if rows:
        shown, more = shortened(rows, limit)
        yield from (heading(title), grid(shown), *more)


def _cell_row(cell: Cell) -> list[Text]:
    lines = (printable(line.expandtabs(4)) for line in cell.code.split("\n"))
    return [Text(f"[{cell.number}]", "dim"), Text("\n".join(lines))]


def _short_list(items: list[str], limit: int | None) -> str:
    if limit is not None:
        items = list(map(_shortened, items))
    return abbreviated_list(items, limit)


def _shortened(text: str) -> str:
    """Whole words of its start and its end. Only a word that is too long by itself is cut."""
    if len(text) <= 80:
        return text
    start = re.sub(r"(?<=\W)\w+$", "", text[:31])[:30]
    end = re.sub(r"^\w+(?=\W)", "", text[-50:])[-49:]
    return f"{start}…{end}"


def replayable_text(overview: RunOverview, limit: int | None) -> str:
    obstacles = overview.obstacles
    if not obstacles and any(gap.could_hide_a_change for gap in overview.gaps):
        return "yes, as far as it was recorded; the gaps below list what was not"
    if not obstacles:
        return "yes: its code, packages and inputs are all available"
    more = f"; and {len(obstacles) - limit} more" if limit and len(obstacles) > limit else ""
    return f"no: {'; '.join(obstacles[:limit])}{more}"


def _used_gpus(setup: Setup) -> str | None:
    if not (cards := used_cards(setup)):
        return "none" if setup.used_gpus == () and setup.machine.gpus else None
    numbers = dict.fromkeys(str(card.number) for card in cards)
    models = models_text(card.name for card in cards)
    return f"{models} ({plural(len(numbers), 'device')} {', '.join(numbers)})"


def _flops(flops: Flops) -> str:
    peak = f", against a peak of {flops.peak_tflops:g} TFLOP/s" if flops.peak_tflops else ""
    return f"{flops.per_sample:.3g} per sample ({flops.formula}){peak}"


def torch_text(torch: TorchSettings) -> str:
    seed = "not seeded in this process" if torch.seed is None else f"seed {torch.seed}"
    parts = [torch.version, seed]
    if torch.num_threads:
        parts.append(count(torch.num_threads, "thread"))
    if torch.deterministic_algorithms:
        parts.append("deterministic")
    return ", ".join(filter(None, parts))


def _release(package: Package) -> str:
    commit = f" at {shorten_hashes(package.commit)[0]}" if package.commit else ""
    return f"{package.name} {package.version}{commit}"


def _packages(packages: tuple[Package, ...], everything: bool) -> str:
    imported = sorted(
        (p for p in packages if p.imported), key=lambda p: p.origin in ("index", "conda")
    )
    counts = f"{len(packages)} installed, {len(imported)} imported"
    if everything or not imported:
        return counts
    return f"{counts}: {_short_list([_release(package) for package in imported], _SHOWN)}"


def package_row(package: Package) -> list[str]:
    origin = " ".join(filter(None, (package.origin, package.channel or package.url, package.build)))
    return [_release(package), origin, "imported" if package.imported else ""]


def file_text(item: Input | Output, writer: RunInfo | None = None) -> str:
    if isinstance(item, Input) and item.revision:
        return f"{item.revision.repository} at {shorten_hashes(item.revision.commit)[0]}"
    files = item.files if isinstance(item, Input) else None
    is_folder = files is not None or (isinstance(item, Output) and item.folder)
    details = []
    if files:
        details.append(count(files, "file"))
    if item.size:
        details.append(size_text(item.size))
    if writer:
        details.append(f"written by {writer.name or writer.id}")
    path = f"{item.path}/" if is_folder else item.path
    return f"{path} ({', '.join(details)})" if details else path


def _sources(sources: tuple[Source, ...], cwd: str | None) -> list[list[Text | str]]:
    rows: list[list[Text | str]] = []
    for source, commit in zip(
        sources, shorten_hashes(*(s.commit or "no commit" for s in sources)), strict=True
    ):
        state = Text.assemble(plain(commit), plain(f" on {source.branch}" if source.branch else ""))
        if source.dirty and source.commit:
            files = f" ({count(len(source.uncommitted), 'file')})" if source.uncommitted else ""
            state.append(f", dirty{files}", "yellow")
        where = (
            min(source.path, relpath(source.path, cwd), key=len)
            if cwd and source.path
            else source.path
        )
        rows.append([source.name, Text(source.role, "dim"), state, plain(where, "dim")])
    return rows


def _metric(name: str, summary: Summary) -> list[Text | str]:
    step = "" if summary.step is None else f"at step {int_if_whole(summary.step)}, "
    note = f"{step}{count(summary.count, 'point')} {summary.evidence}"
    return [name, numbers(summary.last)[0], Text(note, "dim")]
