"""The rows of a report's tables."""

from collections.abc import Sequence

from ...model.setup import flat_config
from ...workflows.browse.ls import varied_keys
from ...workflows.compare.verdict.records import (
    ROLES,
    ExperimentResult,
    MetricVerdict,
    SeedRun,
    Verdict,
)
from ...workflows.share.report import ReportRun
from ..terminal.widgets import numbers, value_text

_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


def verdicts_by_metric(finding: ExperimentResult) -> dict[str, Verdict]:
    return {result.criterion.metric: result.verdict for result in finding.results}


def summary_text(result: MetricVerdict, sample: SeedRun) -> str | None:
    """The number by which one run counts, if it does."""
    texts = (numbers(*summaries) for seed, *summaries in result.pairs if seed == sample.seed)
    return next((pair[ROLES.index(sample.role)] for pair in texts), None)


def varied_config(entries: Sequence[ReportRun]) -> dict[str, list[str | None]]:
    """Each run's value of the keys in which they differ; of all keys, for a single run."""
    configs = [flat_config(entry.stored.run.last.setup.config) for entry in entries]
    return {
        key: [value_text(config[key]) if key in config else None for config in configs]
        for key in (varied_keys(configs) if len(configs) > 1 else configs[0])
    }


def patch_lines(patch: str) -> list[tuple[str, str]]:
    """Each line with its kind. The names of a single file, which stand above it, are left out."""
    lines = patch.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return [
        (_LINE_KINDS.get(line[:1], "kept"), line) for line in lines[2 * patch.startswith("--- ") :]
    ]
