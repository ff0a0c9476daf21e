"""`report`: the content of an HTML report on a comparison, or on any runs."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence

from ...analysis.metrics.charts import Chart, chart
from ...analysis.metrics.names import suggests_measurement, suggests_result
from ...model.errors import SamerunError, reason
from ...model.gap import Gap
from ...model.metrics import Series, Summary
from ...model.named_tuple import NamedTuple
from ...model.paths import is_within
from ...probes.project import find_store
from ...runs.answers import StoredAnswer, answers_between
from ...runs.logs import log_of
from ...runs.metrics import plain_names, series_of, summaries_of
from ...runs.open import StoredRun, open_run, read_run
from ...scanning.scanner import SecretScanner
from ...store.files import write_atomically
from ..compare.verdict.records import ROLES, Comparison, ExperimentResult, SeedRun
from ..diff.diff import Diff, diff

#: A line is downsampled to this many stretches: about one for each pixel of a chart.
_STRETCHES = 600
#: The lines of the charts after the first `_FULL_CHARTS` share this many stretches.
_SHARED_STRETCHES = 100_000
_MIN_STRETCHES = 20
_FULL_CHARTS = 12
_LOG_LINES = 30

#: Each run's metrics, by the run's label.
_Group = dict[str, dict[str, Series]]


class ComparisonPage(NamedTuple):
    comparison: Comparison
    #: The charts of each experiment. Their curves are the reference's and the candidate's.
    charts: list[list[Chart]]
    gaps: list[Gap]
    #: Takes the secrets out of a text. All that the page says must pass through it.
    mask: Callable[[str], str]


class ReportRun(NamedTuple):
    """One of the runs of a page."""

    label: str
    stored: StoredRun
    #: The diff from the first run to this one.
    diff: Diff | None
    #: The end of what it printed, if it did not finish.
    log: str | None
    metrics: dict[str, Summary]
    #: What `bisect` and `trace` last found on the first run and this one.
    answers: list[StoredAnswer]


class RunsPage(NamedTuple):
    entries: list[ReportRun]
    #: The names of their metrics, in the order of the charts.
    metrics: list[str]
    #: The rules by which printed metrics were read.
    scrape: list[str]
    #: Each chart has a curve for each entry.
    charts: list[Chart]
    gaps: list[Gap]
    mask: Callable[[str], str]


def build_comparison_page(comparison: Comparison) -> ComparisonPage:
    """The report of `compare`. A run that can no longer be read has no curves, and is a gap."""
    gaps = list(comparison.gaps)
    charts = [_charts_of(experiment, gaps) for experiment in comparison.experiments]
    return ComparisonPage(comparison, charts, list(dict.fromkeys(gaps)), secret_mask())


def build_runs_page(
    references: Sequence[str], scrape: Sequence[str] = (), *, with_charts: bool = True
) -> RunsPage:
    """The report on some runs, each of which is compared with the first."""
    runs = list({stored.folder: stored for stored in map(open_run, references)}.values())
    names = [stored.run.label for stored in runs]
    # A name that any run was told to scrape is looked for in all.
    attempts = (attempt for stored in runs for attempt in stored.run.attempts)
    rules = [*scrape, *(rule for attempt in attempts for rule in attempt.setup.scrape)]
    entries, groups, gaps = list[ReportRun](), list[_Group](), list[Gap]()
    for stored, name in zip(runs, names, strict=True):
        label = name if names.count(name) == 1 else f"{name} ({stored.run.info.id})"
        found = diff(runs[0].folder, stored.folder, patches=True, scrape=rules) if entries else None
        answers = answers_between(runs[0], stored) if entries else []
        metrics = summaries_of(stored, gaps, rules)
        entries.append(ReportRun(label, stored, found, log_tail(stored), metrics, answers))
        groups.append({label: series_of(stored, gaps, rules) if with_charts else {}})
        if found or len(runs) == 1:
            gaps += found.gaps if found else stored.run.last.gaps
    divergences = (entry.diff.judgement.divergence for entry in entries if entry.diff)
    first = [one.metric for one in divergences if one and one.metric]
    ordered = _in_order((name for entry in entries for name in entry.metrics), first)
    charts = _charts(groups, first)
    return RunsPage(entries, ordered, rules, charts, list(dict.fromkeys(gaps)), secret_mask(runs))


def check_report_path(path: str) -> None:
    """Raise if a report cannot be written there, or would replace a script or a checkpoint."""
    is_page = os.path.isfile(path) and path.lower().endswith((".html", ".htm"))
    if os.path.lexists(path) and not is_page:
        raise SamerunError(f"{path} exists, and is not an HTML file; choose another name")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise SamerunError(f"{path} cannot be written, since there is no folder {folder}")


def save(html: str, path: str) -> None:
    """Write a report, and keep later runs from taking it for a change to the project."""
    write_atomically(path, html.encode())
    store, real = find_store(), os.path.realpath(path)
    if not is_within(real, store.path):
        store.note_written(real)


def _charts_of(experiment: ExperimentResult, gaps: list[Gap]) -> list[Chart]:
    judged = [result.criterion.metric for result in experiment.results]

    def metrics_of(sample: SeedRun) -> dict[str, Series]:
        if sample.folder is None:
            return {}
        try:
            return series_of(read_run(sample.folder, with_files=False), gaps, plain_names(judged))
        except (SamerunError, OSError) as error:
            what = f"the {sample.role}'s curves of {experiment.name}, seed {sample.seed}"
            gaps.append(Gap("other", what, reason(error)))
            return {}

    groups = [
        {f"seed {s.seed}": metrics_of(s) for s in experiment.samples if s.role == role}
        for role in ROLES
    ]
    return _charts(groups, first=judged)


def _charts(groups: list[_Group], first: Sequence[str]) -> list[Chart]:
    runs = [metrics for group in groups for metrics in group.values()]
    names = _in_order((name for metrics in runs for name in metrics), first)
    shared = max(_SHARED_STRETCHES // max(sum(map(len, runs)), 1), _MIN_STRETCHES)
    return [
        chart(
            name,
            [{label: run[name] for label, run in group.items() if name in run} for group in groups],
            _STRETCHES if number < _FULL_CHARTS else min(shared, _STRETCHES),
        )
        for number, name in enumerate(names)
    ]


def _in_order(names: Iterable[str], first: Sequence[str]) -> list[str]:
    """Those in `first`, then losses and the like, and measurements last."""
    found = dict.fromkeys(names)
    rest = sorted(found, key=lambda name: (not suggests_result(name), suggests_measurement(name)))
    return [name for name in dict.fromkeys((*first, *rest)) if name in found]


def log_tail(stored: StoredRun) -> str | None:
    attempt = stored.run.last
    if attempt.ending.status in ("finished", "running"):
        return None
    return "".join(log_of(stored, attempt, tail=_LOG_LINES))


def secret_mask(runs: Sequence[StoredRun] = ()) -> Callable[[str], str]:
    """A function that masks secrets, including those that are typed into the runs' code."""
    scanner = SecretScanner()
    for stored in runs:
        scanner.learn_from_run(stored)
    return functools.cache(scanner.text)
