"""A comparison for a terminal, a pull request or a program: the verdict, then the evidence."""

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
from ...text.plural import count
from ...workflows.compare.verdict.records import (
    ROLES,
    ComparedRef,
    Comparison,
    MetricVerdict,
    SeedRun,
)
from ..wording import (
    change_text,
    confidence_text,
    headline,
    interval_text,
    note_text,
    problem_text,
    value_texts,
)
from .changes import FINAL_MODELS, UNJUDGED, change_table, some_of, unjudged_rows
from .widgets import gap_lines, grid, heading, plain, shorten_hashes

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
    made, cached = _counts(comparison)
    return {
        "verdict": comparison.verdict,
        "trials_run": made,
        "trials_cached": cached,
        "report": report,
        "reference": encode(comparison.reference),
        "candidate": encode(comparison.candidate),
        "confidence": comparison.confidence,
        "results": list(map(_result_data, comparison.results)),
        "experiments": [
            {"name": one.name, "final_model": one.final_model, "unjudged": encode(one.unjudged)}
            for one in comparison.experiments
        ],
        "trials": [
            {
                "experiment": finding.name,
                "side": sample.role,
                "seed": sample.seed,
                "run": _run_id(sample),
                "cached": sample.is_cached,
                "miss": sample.miss,
                "hardware": sample.hardware,
                "problem": sample.problem,
            }
            for finding in comparison.experiments
            for sample in finding.samples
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
    return sample.folder and os.path.basename(sample.folder)


def _counts(comparison: Comparison) -> tuple[int, int]:
    """How many Trials were run now, and how many were taken from the store."""
    runs = [sample for sample in comparison.samples if sample.folder]
    cached = sum(sample.is_cached for sample in runs)
    return len(runs) - cached, cached


def side_rows(reference: ComparedRef, candidate: ComparedRef) -> Iterator[list[str]]:
    """The role, ref, commit and content hash of each."""
    sides = reference, candidate
    short = shorten_hashes(*(text for s in sides for text in (s.commit or "", s.content_hash)))
    for role, side, commit, content in zip(ROLES, sides, short[::2], short[1::2], strict=True):
        state = f"{commit} {side.subject or ''}".strip() or "no commit"
        yield [role, side.ref, state + ", with edits" * side.dirty, f"content {content}"]


def _titles(comparison: Comparison) -> list[str]:
    interval = f"{confidence_text(comparison)} interval"
    return ["metric", "reference", "candidate", "change", interval, "verdict"]


def _cells(result: MetricVerdict) -> list[str]:
    values = value_texts(result)
    return [result.criterion.metric, *values, change_text(result), interval_text(result)]


def _notes(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """What several metrics of an experiment share is said once."""
    for finding in comparison.experiments:
        metrics: dict[str, list[str]] = {}
        for result in filter(note_text, finding.results):
            metrics.setdefault(note_text(result), []).append(result.criterion.metric)
        for note, names in metrics.items():
            is_of_all = len(names) == len(finding.results) > 1
            yield finding.name if is_of_all else f"{', '.join(names)} in {finding.name}", note


def final_model_lines(comparison: Comparison) -> Iterator[str]:
    for final_model, line in FINAL_MODELS.items():
        if names := [one.name for one in comparison.experiments if one.final_model == final_model]:
            yield f"{line} in {some_of(names)}"


def unjudged_texts(comparison: Comparison, *, everything: bool = True) -> Iterator[str]:
    """To a suite, a timing is a metric like any other that it does not list."""
    for finding in comparison.experiments:
        unjudged = (
            Unjudged(one.metric, "not-in-suite") if one.why == "measurement" else one
            for one in sorted(finding.unjudged, key=lambda one: one.why == "measurement")
        )
        for names, why in unjudged_rows(list(unjudged), everything):
            yield f"{names} in {finding.name}: {why}"


def problems_of(comparison: Comparison) -> Iterator[tuple[str, SeedRun]]:
    """Each with the first of the samples that have it. One of a whole side is given once."""
    told = set()
    for finding in comparison.experiments:
        alike: dict[object, list[SeedRun]] = {}
        for sample in (sample for sample in finding.samples if sample.problem):
            alike.setdefault((sample.role, sample.problem), []).append(sample)
        for first, *others in alike.values():
            is_of_side = first.miss is None and not first.is_cached
            if not is_of_side or first.role not in told:
                yield (
                    first.role if is_of_side else problem_text(finding.name, [first, *others]),
                    first,
                )
            told.update([first.role] * is_of_side)


def tally_text(comparison: Comparison) -> str:
    made, cached = _counts(comparison)
    return f"{count(made, 'run')} made, {cached:,} from the store"


def compare_text(
    comparison: Comparison, report: str | None, *, everything: bool
) -> Iterator[RenderableType]:
    limit = None if everything else _SHOWN
    yield plain(headline(comparison), _STYLES[comparison.verdict])
    yield from map(plain, final_model_lines(comparison))
    yield grid([plain(cell, "dim") for cell in row] for row in side_rows(*comparison[:2]))
    rows: list[list[Text | str]] = [[Text(title, "dim") for title in _titles(comparison)]]
    for finding in comparison.experiments:
        rows.append([plain(finding.name, "bold")])
        for result in finding.results:
            name, *cells = _cells(result)
            rows.append([f"  {name}", *cells, Text(result.verdict, _STYLES[result.verdict])])
    yield from (Text(), grid(rows, indent=0))
    if notes := list(_notes(comparison)):
        yield from (Text(), grid((("-", f"{what}: {note}") for what, note in notes), indent=0))

    problems = list(problems_of(comparison))
    for place, (whose, sample) in enumerate(problems):
        yield Text.assemble("\n", plain(whose, "bold red"), ": ", plain(sample.problem))
        if sample.log and (everything or place < 2):
            yield grid([plain(line.expandtabs(), "dim")] for line in sample.log.split("\n"))
        if sample.folder:
            yield Text(f"  Its whole log: samerun logs {_run_id(sample)}")
    if suspects := [change for change in comparison.changes if change.suspect]:
        yield from (heading("What changed"), change_table(suspects[:limit], everything))
        if hidden := len(suspects) - len(suspects[:limit]):
            yield Text(f"  and {hidden:,} more (--all shows them)", "dim")
    if unjudged := list(unjudged_texts(comparison, everything=everything)):
        yield from (heading(UNJUDGED), grid([line] for line in unjudged))
    yield from gap_lines(comparison.gaps, limit)
    yield plain("")
    shown = report and f". Report: {relative(report, os.getcwd())}"
    yield plain(tally_text(comparison) + (shown or ""))
    if len(suspects) > 1 and (proof := _proof(comparison)):
        yield plain(f"Find the cause: {proof}")


def _proof(comparison: Comparison) -> str | None:
    """The command that bisects the pair in which a metric got worse by the most."""
    for finding in comparison.experiments:
        for result in (result for result in finding.results if result.verdict == "worse"):
            sign = 1 if result.criterion.better == "lower" else -1
            seed = max(result.pairs, key=lambda pair: sign * (pair[2] - pair[1]))[0]
            ids = (str(_run_id(sample)) for sample in finding.samples if sample.seed == seed)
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
    for whose, sample in problems_of(comparison):
        parts.append(f"**{escape(whose)}**: {escape(str(sample.problem))}")
        if sample.log:
            log = markdown.code_block(sample.log.expandtabs().split("\n"))
            parts.append(markdown.folded("The end of its log", log))
    if unjudged := list(unjudged_texts(comparison, everything=False)):
        parts.append("\n".join((f"**{UNJUDGED}**", *(f"- {escape(line)}" for line in unjudged))))
    parts.append(markdown.table(["side", "ref", "commit", "files"], side_rows(*comparison[:2])))
    if gaps := [f"- {escape(gap.what)}: {escape(gap.why)}" for gap in comparison.gaps]:
        parts.append(markdown.folded(count(len(gaps), "gap"), "\n".join(gaps)))
    return "\n\n".join(filter(None, (*parts, f"{tally_text(comparison)}.")))
