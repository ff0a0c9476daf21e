"""The answer of `compare`, as text, Markdown or JSON: the verdict, then the evidence."""

import os
import shlex
from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from ...model.codec import encode
from ...model.paths import relative
from ...model.result import Unjudged
from ...text import markdown
from ...text.plural import abbreviated_list, count
from ...workflows.compare.verdict.records import (
    ROLES,
    ComparedRef,
    Comparison,
    MetricVerdict,
    SeedRun,
)
from ..formatting import shorten_hashes
from ..wording import (
    change_text,
    confidence_text,
    early_stop_text,
    headline,
    interval_text,
    note_text,
    problem_title,
    value_texts,
)
from .changes import FINAL_MODELS, UNJUDGED, change_list, unjudged_rows
from .noise import noise_data, noise_line, within_noise_lines
from .widgets import gap_lines, grid, heading, plain

_STYLES = {
    "failed": "bold red",
    "worse": "bold red",
    "inconclusive": "bold yellow",
    "better": "bold green",
    "same": "bold green",
    "identical": "bold green",
}
_SHOWN = 8


def compare_data(comparison: Comparison, report: str | None) -> dict[str, Any]:
    new, cached = _counts(comparison)
    return {
        "verdict": comparison.verdict,
        "trials_run": new,
        "trials_cached": cached,
        "report": report,
        "reference": encode(comparison.reference),
        "candidate": encode(comparison.candidate),
        "confidence": comparison.confidence,
        "results": [_result_data(result) for result in comparison.results],
        "experiments": [
            {
                "name": one.name,
                "final_model": one.final_model,
                "noise": noise_data(one.noise),
                "unjudged": encode(one.unjudged),
                "seeds_skipped": list(one.seeds_skipped),
            }
            for one in comparison.experiments
        ],
        "trials": [
            {
                "experiment": experiment.name,
                "side": sample.role,
                "seed": sample.seed,
                "run": _run_id(sample),
                "cached": sample.is_cached,
                "miss": sample.miss,
                "hardware": sample.hardware,
                "problem": sample.problem,
            }
            for experiment in comparison.experiments
            for sample in experiment.samples
        ],
        "changes": encode([change._replace(patch=None) for change in comparison.changes]),
        "gaps": encode(comparison.gaps),
    }


def _result_data(result: MetricVerdict) -> dict[str, Any]:
    data = {
        "experiment": result.experiment,
        "metric": result.criterion.metric,
        "verdict": result.verdict,
        "reference": result.reference,
        "candidate": result.candidate,
        "interval": result.interval,
        "seeds": len(result.pairs),
        "seeds_needed": result.seeds_needed,
        "note": result.note,
    }
    return dict(encode(data))


def _run_id(sample: SeedRun) -> str | None:
    return os.path.basename(sample.folder) if sample.folder else None


def _counts(comparison: Comparison) -> tuple[int, int]:
    """How many trials were run now, and how many were reused from the store."""
    runs = [sample for sample in comparison.samples if sample.folder]
    cached = sum(sample.is_cached for sample in runs)
    return len(runs) - cached, cached


def side_rows(reference: ComparedRef, candidate: ComparedRef) -> Iterator[list[str]]:
    """A row for each side, with its role, ref, commit and content hash."""
    sides = reference, candidate
    short = shorten_hashes(*(text for s in sides for text in (s.commit or "", s.content_hash)))
    for role, side, commit, content in zip(ROLES, sides, short[::2], short[1::2], strict=True):
        state = f"{commit} {side.subject or ''}".strip() or "no commit"
        if side.dirty:
            state += ", with edits"
        yield [role, side.ref, state, f"content {content}"]


def _titles(comparison: Comparison) -> list[str]:
    interval = f"{confidence_text(comparison)} interval"
    return ["metric", "reference", "candidate", "change", interval, "verdict"]


def _cells(result: MetricVerdict) -> list[str]:
    values = value_texts(result)
    return [result.criterion.metric, *values, change_text(result), interval_text(result)]


def _notes(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Each note, with the metrics that it is about. A note that several share is given once."""
    for experiment in comparison.experiments:
        if early_stop := early_stop_text(experiment):
            yield experiment.name, early_stop
        metrics: dict[str, list[str]] = {}
        for result in filter(note_text, experiment.results):
            metrics.setdefault(note_text(result), []).append(result.criterion.metric)
        for note, names in metrics.items():
            is_of_all = len(names) == len(experiment.results) > 1
            yield experiment.name if is_of_all else f"{', '.join(names)} in {experiment.name}", note


def final_model_lines(comparison: Comparison) -> Iterator[str]:
    for final_model, line in FINAL_MODELS.items():
        if names := [one.name for one in comparison.experiments if one.final_model == final_model]:
            yield f"{line} in {abbreviated_list(names)}"
    for one in comparison.experiments:
        if one.noise and one.noise.finding == "within":
            yield f"{one.name}: {within_noise_lines(one.noise)[0]}"
        elif one.noise:
            yield f"{one.name}: the two sides differ, and {noise_line(one.noise)}"


def unjudged_texts(comparison: Comparison, *, everything: bool = True) -> Iterator[str]:
    """The metrics that differ and are not in the suite. Timings come last, without values."""
    for experiment in comparison.experiments:
        unjudged = (
            Unjudged(one.metric, "not-in-suite") if one.why == "measurement" else one
            for one in sorted(experiment.unjudged, key=lambda one: one.why == "measurement")
        )
        for names, why in unjudged_rows(list(unjudged), everything):
            yield f"{names} in {experiment.name}: {why}"


def problems_of(comparison: Comparison) -> Iterator[tuple[str, SeedRun]]:
    """Each problem's title, with the first run that has it.

    A problem of a whole side, such as an environment that cannot be built, is given only once.
    """
    reported_roles = set()
    for experiment in comparison.experiments:
        by_problem: dict[object, list[SeedRun]] = {}
        for sample in experiment.samples:
            if sample.problem:
                by_problem.setdefault((sample.role, sample.problem), []).append(sample)
        for samples in by_problem.values():
            first = samples[0]
            if first.miss is not None or first.is_cached:
                yield problem_title(experiment.name, samples), first
            elif first.role not in reported_roles:
                reported_roles.add(first.role)
                yield first.role, first


def tally_text(comparison: Comparison) -> str:
    new, cached = _counts(comparison)
    return f"{count(new, 'run')} made, {cached:,} from the store"


def compare_text(
    comparison: Comparison, report: str | None, *, everything: bool
) -> Iterator[RenderableType]:
    yield plain(headline(comparison), _STYLES[comparison.verdict])
    yield from map(plain, final_model_lines(comparison))
    yield grid(
        [plain(cell, "dim") for cell in row]
        for row in side_rows(comparison.reference, comparison.candidate)
    )
    rows: list[list[Text | str]] = [[Text(title, "dim") for title in _titles(comparison)]]
    for experiment in comparison.experiments:
        rows.append([plain(experiment.name, "bold")])
        for result in experiment.results:
            name, *cells = _cells(result)
            rows.append([f"  {name}", *cells, Text(result.verdict, _STYLES[result.verdict])])
    yield from (Text(), grid(rows, indent=0))
    if notes := list(_notes(comparison)):
        yield from (Text(), grid((("-", f"{what}: {note}") for what, note in notes), indent=0))

    problems = list(problems_of(comparison))
    for place, (title, sample) in enumerate(problems):
        yield Text.assemble("\n", plain(title, "bold red"), ": ", plain(sample.problem))
        if sample.log and (everything or place < 2):
            yield grid([plain(line.expandtabs(), "dim")] for line in sample.log.split("\n"))
        if sample.folder:
            yield Text(f"  Full log: samerun logs {_run_id(sample)}")
    if suspects := [change for change in comparison.changes if change.suspect]:
        yield heading("What changed")
        yield from change_list(suspects, _SHOWN, everything)
    if unjudged := list(unjudged_texts(comparison, everything=everything)):
        yield from (heading(UNJUDGED), grid([line] for line in unjudged))
    yield from gap_lines(comparison.gaps, None if everything else _SHOWN)
    yield plain("")
    where = f". Report: {relative(report, os.getcwd())}" if report else ""
    yield plain(tally_text(comparison) + where)
    if len(suspects) > 1 and (command := _bisect_command(comparison)):
        yield plain(f"Find the cause: {command}")


def _bisect_command(comparison: Comparison) -> str | None:
    """The command that bisects the seed with which the first worse metric lost the most."""
    for experiment in comparison.experiments:
        for result in (result for result in experiment.results if result.verdict == "worse"):
            sign = 1 if result.criterion.better == "lower" else -1
            seed = max(result.pairs, key=lambda pair: sign * (pair[2] - pair[1]))[0]
            ids = (str(_run_id(sample)) for sample in experiment.samples if sample.seed == seed)
            return shlex.join(["samerun", "bisect", *ids, "--metric", result.criterion.metric])
    return None


def compare_markdown(comparison: Comparison) -> str:
    escape = markdown.escape
    rows = ([r.experiment, *_cells(r), r.verdict] for r in comparison.results)
    parts = [
        f"### {escape(headline(comparison))}",
        *map(escape, final_model_lines(comparison)),
        markdown.table(["experiment", *_titles(comparison)], rows),
        "\n".join(f"- {escape(what)}: {escape(note)}" for what, note in _notes(comparison)),
    ]
    for title, sample in problems_of(comparison):
        parts.append(f"**{escape(title)}**: {escape(str(sample.problem))}")
        if sample.log:
            log = markdown.code_block(sample.log.expandtabs().split("\n"))
            parts.append(markdown.folded("The end of the log", log))
    if unjudged := list(unjudged_texts(comparison, everything=False)):
        parts.append("\n".join((f"**{UNJUDGED}**", *(f"- {escape(line)}" for line in unjudged))))
    parts.append(
        markdown.table(
            ["side", "ref", "commit", "files"],
            side_rows(comparison.reference, comparison.candidate),
        )
    )
    if gaps := [f"- {escape(gap.what)}: {escape(gap.why)}" for gap in comparison.gaps]:
        parts.append(markdown.folded(count(len(gaps), "gap"), "\n".join(gaps)))
    return "\n\n".join(filter(None, (*parts, f"{tally_text(comparison)}.")))
