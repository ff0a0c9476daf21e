"""A run's metrics: those that it logged, and those that it only printed."""

import fnmatch
import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

from ..analysis.metrics.merge import (
    PieceSummary,
    merge_attempts,
    merge_workers,
    summary_of_pieces,
)
from ..analysis.metrics.names import is_a_training_loss, suggests_result
from ..model.errors import SamerunError
from ..model.gap import Gap
from ..model.metrics import Series, Summary
from ..model.run import Attempt
from ..store.cache.series import cached_series
from ..store.journal import output_logs, recorder_folders
from ..store.metrics import FirstSteps, names_in_last_rows, read_summaries
from .checkpoints import continues_earlier
from .open import StoredRun
from .printed import logs_of, printed_after_training, printed_metrics, printed_summaries

T = TypeVar("T")
#: The final scores are within so many rows of the end, even with a row for each metric.
_LAST_ROWS = 1000


def series_of(
    stored: StoredRun,
    gaps: list[Gap],
    also_scrape: Iterable[str] = (),
    attempts: Iterable[Attempt] | None = None,
    *,
    names: Collection[str] | None = None,
    rank: int = 0,
    with_shared_log: bool = True,
    as_times: bool = False,
) -> dict[str, Series]:
    """The curve of each metric, merged across the attempts. By default, all attempts.

    A caller that needs only some metrics can save time by giving their `names`. `with_shared_log`
    also reads the log in which the output of all processes is mixed. `as_times` gives the time of
    each logged point, in milliseconds, in place of its value.
    """
    merged: dict[str, Series] = {}
    rules = _scrape_rules(stored, also_scrape)
    for attempt in stored.run.attempts if attempts is None else attempts:
        folder = stored.attempt_folder(attempt)
        found = _logged(
            folder, attempt, rank, lambda path: cached_series(path, gaps, names, as_times)
        )
        for logs in logs_of(folder, attempt, rank, with_shared_log):
            if not as_times and (names is None or not found.keys() >= set(names)):
                found = _with_printed(found, printed_metrics(folder, attempt, logs, rules, gaps))
        continues = bool(merged) and continues_earlier(stored.run, attempt)
        for name, pieces in found.items():
            series = merge_workers(pieces)
            if name in merged:
                series = merge_attempts(merged[name], series, continues=continues)
            merged[name] = series
    return merged


def chosen_series(
    stored: StoredRun,
    patterns: Sequence[str],
    gaps: list[Gap],
    *,
    also_scrape: Iterable[str] = (),
    attempt: int | None = None,
    rank: int = 0,
) -> dict[str, Series]:
    """The metrics that match names or glob patterns. With none: all, losses and the like first.

    A plain name that the run did not log is looked for in what it printed.
    """
    run = stored.run
    attempts = run.attempts if attempt is None else (run.attempt(attempt),)
    if rank and not any(process.rank == rank for one in attempts for process in one.processes):
        raise SamerunError(f"run {run.info.id} has no rank {rank}; `samerun ranks` lists them")
    plain = plain_names(patterns)
    only = plain if patterns and len(plain) == len(patterns) else None
    found = series_of(stored, gaps, [*also_scrape, *plain], attempts, names=only, rank=rank)
    chosen = [] if patterns else sorted(found, key=lambda name: not suggests_result(name))
    for pattern in patterns:
        matches = [pattern] if pattern in found else fnmatch.filter(found, pattern)
        if not matches and pattern != "*":
            known = ", ".join(list(summaries_of(stored, [], also_scrape))[:20]) or "none"
            raise SamerunError(f"run {run.info.id} has no metric {pattern!r}; it has: {known}")
        chosen += matches
    return {name: found[name] for name in chosen}


def plain_names(patterns: Iterable[str]) -> list[str]:
    """The patterns that have no special character, and so can serve as `--scrape` names."""
    return [name for name in patterns if name.strip() and not re.search(r"[*?\[=#]", name)]


def series_of_all_ranks(
    stored: StoredRun, gaps: list[Gap], also_scrape: Iterable[str], attempts: Sequence[Attempt]
) -> dict[str, Series]:
    """The curves of every rank. Those of later ranks are named like `loss (rank 1)`."""
    last = attempts[-1]

    def series_of_rank(rank: int, *, with_shared_log: bool) -> dict[str, Series]:
        return series_of(
            stored, gaps, also_scrape, attempts, rank=rank, with_shared_log=with_shared_log
        )

    found = series_of_rank(0, with_shared_log=not last.ranks)
    seen = set(found)
    for rank in (one.rank for one in last.ranks if one.rank > last.processes[0].rank):
        own = series_of_rank(rank, with_shared_log=False)
        seen.update(own)
        found.update({f"{name} (rank {rank})": series for name, series in own.items()})
    if last.ranks:  # What another script of the command printed.
        folder = stored.attempt_folder(last)
        rules = _scrape_rules(stored, also_scrape)
        for name, series in printed_metrics(folder, last, output_logs(folder), rules, gaps).items():
            # Two ranks' lines that ran together can spell `doneloss`, which no rank printed.
            if not any(re.fullmatch(rf"(.*[a-z])?{re.escape(own.lower())}", name) for own in seen):
                found[name] = series
    return found


def summaries_of(
    stored: StoredRun, gaps: list[Gap], also_scrape: Iterable[str] = ()
) -> dict[str, Summary]:
    """The count and last value of each metric, where possible without reading every point."""
    pieces: dict[str, list[list[PieceSummary]]] = {}
    for attempt in stored.run.attempts:
        folder = stored.attempt_folder(attempt)
        found = _logged(folder, attempt, 0, lambda path: _piece_summaries(path, gaps))
        for logs in logs_of(folder, attempt, 0):
            printed = printed_summaries(
                folder, attempt, logs, _scrape_rules(stored, also_scrape), gaps
            )
            found = _with_printed(found, {name: PieceSummary(s) for name, s in printed.items()})
        for name, of_attempt in found.items():
            pieces.setdefault(name, []).append(of_attempt)
    summaries = {name: summary_of_pieces(attempts) for name, attempts in pieces.items()}
    if unknown := [name for name, summary in summaries.items() if summary is None]:
        names = {*unknown, *(name.partition("#")[0] for name in unknown)}
        series = series_of(stored, gaps, also_scrape, names=names)
        summaries.update((name, series[name].summary()) for name in unknown if name in series)
    return {name: summary for name, summary in summaries.items() if summary}


def points_after_training(stored: StoredRun, also_scrape: Iterable[str]) -> Counter[str]:
    """How many points of each metric come after the last printed step or logged training loss."""

    def logged_in(folder: str) -> Counter[str]:
        found = Counter[str]()
        for names in names_in_last_rows(folder, _LAST_ROWS):
            if any(map(is_a_training_loss, names)):
                return found
            found.update(names)
        return Counter()

    attempt = stored.run.last
    logged = _logged(stored.attempt_folder(attempt), attempt, 0, logged_in)
    printed = printed_after_training(stored, also_scrape)
    counts = Counter({name: len(series) for name, series in printed.items()})
    return counts | Counter({name: sum(pieces) for name, pieces in logged.items()})


def _piece_summaries(folder: str, gaps: list[Gap]) -> dict[str, PieceSummary]:
    first_steps = FirstSteps(folder)
    return {
        name: PieceSummary(summary, functools.partial(first_steps.of, name, summary.count))
        for name, summary in read_summaries(folder, gaps).items()
    }


def _scrape_rules(stored: StoredRun, more: Iterable[str]) -> tuple[str, ...]:
    recorded = (rule for attempt in stored.run.attempts for rule in attempt.setup.scrape)
    return tuple(dict.fromkeys((*recorded, *more)))


def _logged(
    folder: str, attempt: Attempt, rank: int, read: Callable[[str], dict[str, T]]
) -> dict[str, list[T]]:
    """The main process's metrics, then the others', each with the pieces that workers logged.

    A second process's `loss` is named `loss#2`.
    """
    found: dict[str, list[T]] = {}
    for process in (p for p in attempt.processes if p.rank == (rank or attempt.main_rank)):
        for name, metric in read(os.path.join(folder, process.name)).items():
            spellings = (f"{name}#{n}" if n > 1 else name for n in range(1, len(found) + 2))
            found[next(spelling for spelling in spellings if spelling not in found)] = [metric]
    for helper in recorder_folders(folder, "helper") if rank == 0 else ():
        for name, metric in read(helper).items():
            found.setdefault(name, []).append(metric)
    return found


def _with_printed(logged: dict[str, list[T]], printed: dict[str, T]) -> dict[str, list[T]]:
    """Add the printed metrics that were not also logged."""
    taken = {name.lower() for name in logged}
    return logged | {name: [found] for name, found in printed.items() if name.lower() not in taken}
