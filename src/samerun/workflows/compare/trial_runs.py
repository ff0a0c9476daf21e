"""What came of a Trial, and whether that is a run of the side's own code, from start to end."""

import os
from collections.abc import Container, Iterator

from ...analysis.gpu_use import seen_gpus
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.paths import is_within, relative
from ...model.run import Attempt
from ...runs.open import StoredRun, read_run
from ...trials.diagnosis import connection_gaps, last_lines, missing_paths, refused_connection
from ...trials.hardware import Hardware, hardware_of
from ...trials.trial import TrialResult
from ...trials.validity import find_problem
from .sides.packages import stale_import
from .sides.side import Side


class TrialRun(NamedTuple):
    stored: StoredRun | None = None
    hardware: Hardware | None = None
    executor: str = "local"
    #: Why it does not count, whether that is the side's own fault, and the end of its log.
    problem: str | None = None
    has_failed: bool = False
    log: str | None = None
    #: It failed for lack of a file that only the user's checkout has, and `problem` says so.
    lacked_data: bool = False
    gaps: tuple[Gap, ...] = ()


def trial_run_of(
    result: TrialResult, side: Side, executor: str, exempt: Container[str]
) -> TrialRun:
    """`exempt` are the files that it may rightly have found other than the side's ref has them."""
    if result.folder is None:
        return unbuilt(str(result.problem), result.fix)
    stored = read_run(result.folder, with_files=False)
    tried = stored.run.last
    refused = (
        Gap("trial", f"writing to {path}", "refused, as for any trial")
        for path in tried.blocked_writes
    )
    hardware = hardware_of(tried.setup.machine, seen_gpus(tried.setup))
    gaps = (*result.gaps, *refused, *connection_gaps(tried), *tried.gaps)
    made = TrialRun(stored, hardware, executor, gaps=gaps)
    problem = find_problem(result, stored)
    if problem is None:
        return made._replace(problem=next(_uses_of_the_checkout(tried, side, exempt), None))
    if problem.kind not in ("timeout", "failed", "step-failed"):
        return made._replace(problem="; ".join(filter(None, (problem.what, problem.fix))))
    data_hints = list(_data_hints(result.tail, tried, side))
    what = "; ".join((problem.what, *_hints(result.tail, tried, side), *data_hints))
    log = last_lines(result.tail)
    return made._replace(problem=what, has_failed=True, log=log, lacked_data=bool(data_hints))


def unbuilt(problem: str, fix: str | None) -> TrialRun:
    return TrialRun(problem=f"{problem.rstrip('.')}; {fix}" if fix else problem)


def _hints(tail: str, tried: Attempt, side: Side) -> Iterator[str]:
    environment = side.environment
    if refusal := refused_connection(tried, tail):
        yield f"{refusal}, unless the suite has `allow_network = true` or you give --allow-network"
    if "ModuleNotFoundError" not in tail:
        return
    in_the_shell, in_the_trial = side.code.project.variables, tried.setup.variables
    if in_the_shell.get("PYTHONPATH") and not in_the_trial.get("PYTHONPATH"):
        yield "a fresh environment lacks your PYTHONPATH, unless the suite sets it under `env`"
    if environment and not environment.versions:
        yield "it has no requirements, so list some or use --current-env"


def _data_hints(tail: str, tried: Attempt, side: Side) -> Iterator[str]:
    code, root = side.code, side.code.project.root
    for path in missing_paths(tried.setup, tail)[:1]:
        name = relative(path, root)
        if is_within(path, root) and os.path.exists(path) and name not in code.manifest:
            yield f"if {name} is data that git ignores, list it under `data` in the suite"


def _uses_of_the_checkout(tried: Attempt, side: Side, exempt: Container[str]) -> Iterator[str]:
    """Both sides would seem identical if they used one and the same copy of the project."""
    if side.environment and (problem := stale_import(side.environment, tried)):
        yield problem
    for item in tried.setup.inputs:
        file = side.code.manifest.get(item.path)
        is_comparable = file and file.kept and file.kind != "link" and item.path not in exempt
        if file and is_comparable and item.whole_hash not in (None, file.hash):
            yield (
                f"it read {item.path} from your checkout, and not the side's own; "
                "make the script's paths relative"
            )
