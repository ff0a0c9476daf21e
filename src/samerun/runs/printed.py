"""The metrics that a run only printed, and the logs that they are read from."""

import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterable

from ..analysis.metrics import scrape
from ..analysis.metrics.final_numbers import FinalNumber, after_the_last_step, final_numbers
from ..analysis.metrics.merge import as_shared, merge_printed
from ..analysis.metrics.printed_settings import without_settings
from ..model.errors import reason
from ..model.events import Began, Printing
from ..model.gap import Gap
from ..model.journal import began_of
from ..model.metrics import Series, Summary
from ..model.paths import program_of
from ..model.run import Attempt, Process
from ..store.cache.index import CacheIndex
from ..store.cache.series import cached_printed
from ..store.files import read_blocks
from ..store.journal import (
    OUTPUT,
    damage_gap,
    output_logs,
    read_journal,
    read_tail,
    recorder_folders,
    worker_logs,
)
from .open import StoredRun

#: The summaries of the metrics in a log of this size or more are cached.
_CACHED_LOG_BYTES = 256 * 1024
#: A final score is within so many lines of the end, after which a tracker may sum up the run.
_LAST_LINES = 100


def logs_of(
    folder: str, attempt: Attempt, rank: int, with_shared_log: bool = True
) -> list[list[str]]:
    """The logs to scrape, best first: the rank's own, then those that all processes share."""
    groups = []
    if own := rank_logs(folder, attempt, rank or attempt.main_rank):
        groups.append(own)
    if with_shared_log and rank == 0:
        groups += [*filter(None, [cell_logs(folder, attempt)]), output_logs(folder)]
    return groups


def cell_logs(folder: str, attempt: Attempt) -> list[str]:
    """What the kernels of notebooks printed, where the launcher's log does not have it."""
    if attempt.ranks or not recorder_folders(folder, "launcher"):
        return []
    return _process_logs(folder, attempt.processes)


def rank_logs(folder: str, attempt: Attempt, rank: int) -> list[str]:
    """The log of each program that ran as that rank, in the order in which they started."""
    own = (process for process in attempt.processes if process.rank == rank and attempt.ranks)
    return _process_logs(folder, own)


def _process_logs(folder: str, processes: Iterable[Process]) -> list[str]:
    in_order = sorted(processes, key=lambda process: process.position)
    paths = (os.path.join(folder, process.name, OUTPUT) for process in in_order)
    return list(filter(os.path.isfile, paths))


def printed_numbers(stored: StoredRun, attempt: Attempt) -> dict[str, Series]:
    """Every named number that the main process printed on a line with a step or a result."""
    logs = logs_of(stored.attempt_folder(attempt), attempt, 0)[0]
    return _printed(logs, (scrape.EVERY_NAME,), [])


def final_fractions(stored: StoredRun, attempt: Attempt) -> dict[str, list[FinalNumber]]:
    """The fractions on the main process's other lines, of those that it printed last."""
    return final_numbers(_last_lines(stored, attempt))


def printed_after_training(stored: StoredRun, rules: Iterable[str]) -> dict[str, Series]:
    """The points that the main process printed after its last line with a step."""
    lines = after_the_last_step(_last_lines(stored, stored.run.last))
    return scrape.scrape([lines], map(scrape.parse_rule, rules))


def _last_lines(stored: StoredRun, attempt: Attempt) -> bytes:
    logs = logs_of(stored.attempt_folder(attempt), attempt, 0)[0]
    return read_tail(logs[-1], _LAST_LINES) if logs else b""


def printed_metrics(
    folder: str, attempt: Attempt, logs: list[str], rules: tuple[str, ...], gaps: list[Gap]
) -> dict[str, Series]:
    printed = _printed(logs, rules, gaps)
    if printed and len(of_workers := worker_logs(folder)) > 1 and logs == output_logs(folder):
        printed |= _printed_by_workers(printed, of_workers, rules, gaps)
    printed = without_settings(printed, attempt.setup.config, rules)
    writers = _copies_of_one_script(attempt)
    for name, series in printed.items() if writers > 1 else ():
        # A step that comes more often than that has started again, as in each epoch.
        if len(series) > 1 and max(Counter(series.steps).values()) <= writers:
            printed[name] = as_shared(series, writers)
    return printed


def _printed_by_workers(
    mixed: dict[str, Series], logs: list[str], rules: tuple[str, ...], gaps: list[Gap]
) -> dict[str, Series]:
    """The metrics that workers printed side by side, read again from each worker's own log."""
    own: dict[str, dict[str, Series]] = {}
    for log in logs:
        for name, series in _printed([log], rules, gaps).items():
            own.setdefault(name, {})[os.path.dirname(log)] = series
    lifetime_of = functools.cache(_known_lifetime)
    return {
        name: merged
        for name, by_worker in own.items()
        if name in mixed and len(by_worker) > 1 and _overlap(map(lifetime_of, by_worker))
        if (merged := merge_printed(mixed[name], list(by_worker.values())))
    }


def _known_lifetime(worker: str) -> tuple[float, float]:
    """From a worker's start to the last time that it noted that it prints."""
    journal = read_journal(worker, [Began, Printing])
    began, last = began_of(journal).time, journal.last(Printing)
    return began, began + (last.age_s if last else 0)


def _overlap(spans: Iterable[tuple[float, float]]) -> bool:
    return any(start < end for (_, end), (start, _) in itertools.pairwise(sorted(spans)))


def _copies_of_one_script(attempt: Attempt) -> int:
    """How many programs ran side by side, if no other script of the user's could have printed."""
    own = [process for process in attempt.processes if process.runs_own_code]
    is_one_script = len({program_of(process.command) for process in own}) == 1
    return len(own) if is_one_script and all(process.is_concurrent for process in own) else 1


def printed_summaries(
    folder: str, attempt: Attempt, logs: list[str], rules: tuple[str, ...], gaps: list[Gap]
) -> dict[str, Summary]:
    sizes = [os.path.getsize(path) for path in logs]
    index = (
        CacheIndex(f"printed-{scrape.VERSION}", logs[0])
        if sum(sizes) >= _CACHED_LOG_BYTES
        else None
    )
    cached = index.load() if index else {}
    read_from = sizes, rules, repr(attempt.setup.config) if index else None
    if cached.get("of") == read_from:
        return {name: Summary(**fields) for name, fields in cached["metrics"].items()}
    printed = printed_metrics(folder, attempt, logs, rules, gaps)
    found = {name: series.summary() for name, series in printed.items()}
    if index:
        index.save({"of": read_from, "metrics": {name: s._asdict() for name, s in found.items()}})
    return found


def _printed(logs: list[str], rules: tuple[str, ...], gaps: list[Gap]) -> dict[str, Series]:
    def parse(blocks: Iterable[bytes], series: dict[str, Series], context: dict[str, str]) -> int:
        scrape.scrape(blocks, map(scrape.parse_rule, rules), series, context)
        return 0

    found: dict[str, Series] = {}
    for number, path in enumerate(logs):
        try:
            if number:  # It continues the curves of the earlier logs, so it cannot be cached.
                parse(read_blocks(path), found, {})
            else:
                found = cached_printed(path, (scrape.VERSION, rules), parse)
        except OSError as error:
            gaps.append(damage_gap(path, reason(error)))
    return scrape.with_marks_applied(found)
