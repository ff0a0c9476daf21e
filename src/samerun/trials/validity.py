"""Whether a Trial did what its record did, so that its numbers are its own."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..analysis.changes.kinds import arguments, inputs
from ..analysis.changes.pair import Pair
from ..analysis.default_settings import default_settings
from ..model.change import Change
from ..model.paths import is_within, program_of
from ..model.run import Attempt

_STAY = "make the script's paths relative, and choose the environment outside it"


class Doubt(NamedTuple):
    problem: str
    fix: str | None = None


def straying(tried: Attempt, prefix: str) -> Doubt | None:
    """`prefix` is that of the Trial's environment, as its record spells it."""
    if tried.left_sandbox:
        return Doubt(tried.left_sandbox, _STAY)
    # The recorder's own check cannot work in a Python that it could not enter.
    python = tried.setup.python
    if (
        python
        and python.prefix != prefix
        and (tried.processes[0].runs_own_code or not tried.setup.watched)
    ):
        return Doubt(f"the command chose another environment, {python.prefix}", _STAY)
    return None


def hollowness(recorded: Attempt, tried: Attempt, *, is_whole: bool) -> Doubt | None:
    """A script may go on after a step has failed, and print the recorded run's own results."""
    if tried.setup.python is None:
        return Doubt("no Python of the rebuilt environment was seen to run")
    failed = Counter(program_of(p.command) for p in tried.processes if p.error)
    failed -= Counter(program_of(p.command) for p in recorded.processes if p.error)
    for process in tried.processes:
        if process.error and program_of(process.command) in failed:
            return Doubt(f"{program_of(process.command)} failed with {process.error}")
    stale = {o.path for o in recorded.setup.outputs} - {i.path for i in recorded.setup.inputs}
    defaults = default_settings(recorded)
    for item in tried.setup.inputs:
        is_default = item.path in defaults and defaults[item.path] == item.fingerprint
        is_download = any(is_within(item.path, folder) for folder in tried.downloads)
        if item.path in stale and item.via == "read" and not is_default and not is_download:
            if item.path in defaults:
                problem = f"the content of {item.path} has changed since the run first wrote it"
                return Doubt(problem, "undo the edit, or have the library write it anew")
            return Doubt(f"it read {item.path}, which is the recorded run's own output")
    if is_whole and not recorded.setup.start_number and len(recorded.ranks) == len(tried.ranks):
        ran = {program_of(process.command) for process in tried.processes}
        for process in recorded.processes:
            is_owed = process.is_rank or not recorded.is_launched_from_outside
            if is_owed and process.runs_own_code and program_of(process.command) not in ran:
                return Doubt(f"{program_of(process.command)} ran then, and did not run now")
    return None


def met_on_the_way(recorded: Attempt, tried: Attempt) -> Iterator[Change]:
    """What shows only in the Trial's record: an input that the script reached by an absolute path
    of its own, and arguments that a shell script worked out anew."""
    pair = Pair(recorded, tried)
    yield from (change for _, change in inputs.changes(pair) if None not in (change.a, change.b))
    if recorded.setup.command == tried.setup.command:
        yield from (change for change in arguments.own_changes(pair) if change.suspect)
