"""One run on a screen."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from posixpath import relpath

from rich.console import RenderableType
from rich.text import Text

from ...analysis.metrics.names import is_result
from ...model.flops import Flops
from ...model.metrics import Summary, int_if_whole
from ...model.rank import TorchSettings
from ...model.run import Attempt
from ...model.setup import Input, Machine, Output, Package, Source
from ...text.plural import count
from ...workflows.browse.show import RunOverview
from .widgets import (
    STATUS_STYLES,
    command_text,
    duration_text,
    ending_text,
    gap_lines,
    grid,
    heading,
    numbers,
    plain,
    shorten_hashes,
    size_text,
    time_text,
    value_text,
)

_SHOWN = 4


def run_text(found: RunOverview, *, everything: bool) -> Iterator[RenderableType]:
    run, attempt, setup = found.run, found.run.last, found.run.last.setup
    limit = None if everything else _SHOWN
    names = plain("  ".join(filter(None, (run.info.name, run.info.id))), "bold")
    yield Text.assemble(
        names, "  ", (ending_text(attempt.ending), STATUS_STYLES[attempt.ending.status])
    )
    python = setup.python and f"{setup.python.version}, {setup.python.executable}"
    config = [f"{key}={value_text(value)}" for key, value in setup.config.items()]
    facts = {
        "error": attempt.ending.error,
        "replay of": run.info.parent,
        "command": command_text(setup.command),
        "folder": setup.cwd,
        "started": when_text(attempt)
        + (f", attempt {attempt.number}" if len(run.attempts) > 1 else ""),
        "tags": ", ".join(run.info.tags),
        "python": python,
        "machine": ", ".join(filter(None, (setup.machine.host, hardware_text(setup.machine)))),
        "ranks": attempt.ranks and f"{len(attempt.ranks):,} (`samerun ranks` lists them)",
        "torch": setup.torch and _torch(setup.torch),
        "flops": setup.flops and _flops(setup.flops),
        "config": _some(config, None if everything else 12),
        "packages": _packages(setup.packages, everything),
        "inputs": _some(list(dict.fromkeys(map(_data, setup.inputs))), limit),
        "outputs": _some([_data(item) for item in attempt.outputs], limit),
        "store": found.store,
        "replayable": _replay(found, limit),
    }
    yield grid([Text(label, "dim"), plain(fact)] for label, fact in facts.items() if fact)
    yield from _section("Sources", _sources(setup.sources, setup.cwd), limit)
    metrics = sorted(found.metrics.items(), key=lambda item: not is_result(item[0]))
    yield from _section("Metrics", [_metric(*item) for item in metrics], limit)
    if everything:
        yield from _section("Packages", [_package(package) for package in setup.packages], None)
        yield from _section("Variables", list(setup.variables.items()), None)
    yield from gap_lines(found.gaps, limit)


def _section(
    title: str, rows: Sequence[Sequence[Text | str]], limit: int | None
) -> Iterator[RenderableType]:
    if rows:
        yield from (heading(title), grid(rows[:limit]))
    if limit and len(rows) > limit:
        yield Text(f"  and {len(rows) - limit:,} more (--all shows them)", "dim")


def _some(items: list[str], limit: int | None) -> str:
    if limit is None:
        return ", ".join(items)
    shown = [item if len(item) <= 80 else f"{item[:30]}…{item[-49:]}" for item in items[:limit]]
    return ", ".join(shown) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def _replay(found: RunOverview, limit: int | None) -> str:
    obstacles = found.obstacles
    if not obstacles and any(gap.could_hide_a_change for gap in found.gaps):
        return "yes, as far as it is on record; the gaps below say what is not"
    if not obstacles:
        return "yes: its code, packages and inputs are all at hand"
    more = f"; and {len(obstacles) - limit} more" if limit and len(obstacles) > limit else ""
    return f"no: {'; '.join(obstacles[:limit])}{more}"


def _duration_s(attempt: Attempt) -> float | None:
    end = time.time() if attempt.ending.status == "running" else attempt.ending.time
    return end - attempt.started if end and attempt.started else None


def when_text(attempt: Attempt) -> str:
    duration_s = _duration_s(attempt)
    return time_text(attempt.started) + (
        "" if duration_s is None else f", for {duration_text(duration_s)}"
    )


def hardware_text(machine: Machine) -> str:
    cores = machine.cpu and f"{machine.cpu} ({machine.cpu_affinity} of {machine.cpu_count} cores)"
    gpus = [f"{number} × {name}" for name, number in Counter(g.name for g in machine.gpus).items()]
    parts = (
        machine.os,
        cores,
        machine.memory_bytes and size_text(machine.memory_bytes),
        *gpus,
        machine.gpu_driver and f"driver {machine.gpu_driver} (CUDA {machine.cuda_version})",
        *machine.interconnect,
        machine.container and f"in {machine.container}",
        machine.scheduler and f"{machine.scheduler} job {machine.job_id}",
    )
    return ", ".join(str(part) for part in parts if part)


def _flops(flops: Flops) -> str:
    peak = f", against a peak of {flops.peak_tflops:g} TFLOP/s" if flops.peak_tflops else ""
    return f"{flops.per_sample:.3g} per sample ({flops.formula}){peak}"


def _torch(torch: TorchSettings) -> str:
    seed = "never seeded" if torch.seed is None else f"seed {torch.seed}"
    threads = torch.num_threads and count(torch.num_threads, "thread")
    parts = (torch.version, seed, threads, torch.deterministic_algorithms and "deterministic")
    return ", ".join(str(part) for part in parts if part)


def _release(package: Package) -> str:
    commit = f" at {shorten_hashes(package.commit)[0]}" if package.commit else ""
    return f"{package.name} {package.version}{commit}"


def _packages(packages: tuple[Package, ...], everything: bool) -> str:
    imported = sorted(
        (p for p in packages if p.imported), key=lambda p: p.origin in ("index", "conda")
    )
    names = "" if everything else _some([_release(package) for package in imported], _SHOWN)
    return (
        f"{len(packages)} installed, {len(imported)} imported" + (f": {names}" if names else "")
        if packages
        else ""
    )


def _package(package: Package) -> list[str]:
    origin = " ".join(filter(None, (package.origin, package.channel or package.url, package.build)))
    return [_release(package), origin, "imported" if package.imported else ""]


def _data(item: Input | Output) -> str:
    if isinstance(item, Input) and item.revision:
        return f"{item.revision.repository} at {shorten_hashes(item.revision.commit)[0]}"
    files = item.files if isinstance(item, Input) else None
    is_folder = files is not None or (isinstance(item, Output) and item.folder)
    details = (files and count(files, "file"), item.size and size_text(item.size))
    said = ", ".join(str(detail) for detail in details if detail)
    return item.path + "/" * is_folder + (f" ({said})" if said else "")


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
