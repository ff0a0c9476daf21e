"""The rows of a report's tables."""

from collections.abc import Sequence

from ...model.named_tuple import NamedTuple
from ...model.setup import flat_config
from ...workflows.browse.keys import varied_keys
from ...workflows.compare.verdict.records import (
    ROLES,
    ExperimentResult,
    MetricVerdict,
    SeedRun,
    Verdict,
)
from ...workflows.share.report import ReportRun
from ..formatting import numbers, value_text

_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


def verdicts_by_metric(experiment: ExperimentResult) -> dict[str, Verdict]:
    return {result.criterion.metric: result.verdict for result in experiment.results}


def summary_text(result: MetricVerdict, sample: SeedRun) -> str | None:
    """The one number that stands for a run in a verdict, or None if the run was not counted."""
    texts = (numbers(*summaries) for seed, *summaries in result.pairs if seed == sample.seed)
    return next((pair[ROLES.index(sample.role)] for pair in texts), None)


def varied_config(entries: Sequence[ReportRun]) -> dict[str, list[str | None]]:
    """Each run's value for the config keys that differ, or for all keys if there is one run."""
    configs = [flat_config(entry.stored.run.last.setup.config) for entry in entries]
    return {
        key: [value_text(config[key]) if key in config else None for config in configs]
        for key in (varied_keys(configs) if len(configs) > 1 else configs[0])
    }


def last_values(entries: Sequence[ReportRun], metric: str) -> list[str | None]:
    texts = iter(numbers(*(one.metrics[metric].last for one in entries if metric in one.metrics)))
    return [next(texts) if metric in entry.metrics else None for entry in entries]


def run_ids(entries: Sequence[ReportRun]) -> tuple[str, ...]:
    return tuple(entry.stored.run.info.id for entry in entries)


class Mark(NamedTuple):
    """A vertical line in one metric's chart."""

    metric: str
    step: float
    label: str


def divergence_mark(entries: Sequence[ReportRun]) -> Mark | None:
    """Where two runs first differ. Other metrics may count their steps in other units."""
    if len(entries) != 2 or entries[1].diff is None:
        return None
    found = entries[1].diff.judgement.divergence
    if found is None or found.metric is None or found.step is None:
        return None
    return Mark(found.metric, found.step, f"first differs at step {found.step}")


def patch_lines(patch: str) -> list[tuple[str, str]]:
    """Each line of a patch with its CSS class. A single file's header lines are left out."""
    lines = patch.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if patch.startswith("--- "):
        del lines[:2]
    return [(_LINE_KINDS.get(line[:1], "kept"), line) for line in lines]
