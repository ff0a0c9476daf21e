"""What came of a Trial, and whether that is a run of the side's own code, from start to end."""

import os
from collections.abc import Container, Iterator
from typing import NamedTuple

from ...analysis.variable_names import at_launch
from ...model.events import Ended
from ...model.gap import Gap
from ...model.paths import SHELL_SUFFIXES, is_within, program_of, relative
from ...model.run import Attempt
from ...probes.host.gpu import visible_gpus
from ...record.files.shell_scripts import SHELLS
from ...runs.open import StoredRun, read_run
from ...runs.result import damage_of
from ...store.journal import read_journal
from ...trials.diagnosis import connection_gaps, missing_paths, refused_connection
from ...trials.validity import straying
from ...trials.worker.perform import Outcome
from .cache.key import Hardware, hardware_of
from .sides.packages import stale_import
from .sides.side import Contender

_LOG_LINES = 15


class Made(NamedTuple):
    stored: StoredRun | None = None
    hardware: Hardware | None = None
    executor: str = "local"
    #: Why it does not count, whether that is the side's own fault, and the end of its log.
    problem: str | None = None
    has_failed: bool = False
    log: str | None = None
    gaps: tuple[Gap, ...] = ()


def made_of(outcome: Outcome, contender: Contender, executor: str, exempt: Container[str]) -> Made:
    """`exempt` are the files that it may rightly have found other than the side's ref has them."""
    if outcome.folder is None:
        return unbuilt(str(outcome.problem), outcome.fix)
    stored = read_run(outcome.folder, with_files=False)
    tried = stored.run.last
    gpus = visible_gpus(tried.setup.machine, at_launch(tried.setup).get("CUDA_VISIBLE_DEVICES", ""))
    refused = (
        Gap("trial", f"writing to {path}", "refused, as for any Trial")
        for path in tried.blocked_writes
    )
    hardware = hardware_of(tried.setup.machine, list(gpus.values()))
    gaps = (*outcome.gaps, *refused, *connection_gaps(tried), *tried.gaps)
    made = Made(stored, hardware, executor, gaps=gaps)
    for gap in damage_of(stored, [tried])[:1]:
        return made._replace(problem=f"its record is damaged: {gap.why}")
    if doubt := straying(tried, outcome.prefix):
        return made._replace(problem=f"{doubt.problem}; {doubt.fix}")
    failures = ["it outlasted its time limit"] * outcome.is_timed_out or [*_failures(stored)]
    if failures:
        problem = "; ".join((failures[0], *_hints(outcome.tail, tried, contender)))
        log = "\n".join(outcome.tail.splitlines()[-_LOG_LINES:])
        return made._replace(problem=problem, has_failed=True, log=log)
    return made._replace(problem=next(_borrowings(tried, contender, exempt), None))


def unbuilt(problem: str, fix: str | None) -> Made:
    return Made(problem=f"{problem.rstrip('.')}; {fix}" if fix else problem)


def _failures(stored: StoredRun) -> Iterator[str]:
    """The most telling first."""
    tried = stored.run.last
    ending, own = tried.ending, [process for process in tried.processes if process.runs_own_code]
    if ending.status != "finished":
        for path in tried.blocked_writes[-1:]:
            yield f"it was kept from writing to {path}, which is not in its own folder"
        for error in filter(None, (ending.error, *(process.error for process in own))):
            yield f"it failed with {error}"
        if ending.signal:
            yield f"it was killed by signal {ending.signal}"
        yield f"it failed with exit code {ending.exit_code}" if ending.exit_code else "it crashed"
    yield from (f"{program_of(p.command)} failed with {p.error}" for p in own if p.error)
    program = os.path.basename(tried.setup.command[0]) if tried.setup.command else ""
    # A shell goes on after a step has failed, unless it is told otherwise.
    if own and tried.setup.watched and (program in SHELLS or program.endswith(SHELL_SUFFIXES)):
        journal = read_journal(f"{stored.attempt_folder(tried)}/{own[0].name}", [Ended])
        if journal.last(Ended) is None:
            yield f"{program_of(own[0].command)} was killed, and the shell went on"


def _hints(tail: str, tried: Attempt, contender: Contender) -> Iterator[str]:
    code, stock = contender.code, contender.stock
    if refusal := refused_connection(tried, tail):
        yield f"{refusal}, unless the suite has `allow_network = true` or you give --allow-network"
    if "ModuleNotFoundError" in tail and stock and not stock.versions:
        yield "it has no requirements, so list some or use --current-env"
    root = code.project.root
    for path in missing_paths(tried, tail)[:1]:
        name = relative(path, root)
        if is_within(path, root) and os.path.exists(path) and name not in code.manifest:
            yield f"if {name} is data that git ignores, list it under `data` in the suite"


def _borrowings(tried: Attempt, contender: Contender, exempt: Container[str]) -> Iterator[str]:
    """Both sides would seem identical if they used one and the same copy of the project."""
    if contender.stock and (problem := stale_import(contender.stock, tried)):
        yield problem
    for item in tried.setup.inputs:
        file = contender.code.manifest.get(item.path)
        is_comparable = file and file.kept and file.kind != "link" and item.path not in exempt
        if file and is_comparable and item.fingerprint not in (None, file.hash):
            yield (
                f"it read {item.path} from your checkout, and not the side's own; "
                "make the script's paths relative"
            )
