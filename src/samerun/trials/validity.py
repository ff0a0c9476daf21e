"""Whether a Trial counts: it ran its own code, all of it, and computed its own numbers."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from ..analysis.default_settings import default_settings
from ..model.named_tuple import NamedTuple
from ..model.paths import SHELL_SUFFIXES, is_within, program_of
from ..model.run import Attempt
from ..model.setup import Setup
from ..record.files.shell_scripts import SHELLS
from ..runs.open import StoredRun
from ..runs.result import damage_of
from .trial import TrialResult

_STAY_INSIDE = "make the script's paths relative, and choose the environment outside it"
_NO_SETUP = Setup()


class TrialProblem(NamedTuple):
    #: `failed` is about the command as a whole, and `step-failed` about a program within it.
    kind: Literal[
        "not-run", "left-sandbox", "timeout", "damaged", "failed", "step-failed", "incomplete"
    ]
    what: str
    fix: str | None = None
    #: Of one that failed: the exception, or else the last line that it printed.
    error: str | None = None


def find_problem(
    result: TrialResult,
    stored: StoredRun | None,
    *,
    setup: Setup = _NO_SETUP,
    recorded: Sequence[Attempt] = (),
    was_stopped: bool = False,
) -> TrialProblem | None:
    """The first reason for which a Trial does not count. `stored` is its run.

    If the Trial repeats earlier runs, `recorded` are these and `setup` is what it was given. One
    that `was_stopped` on purpose is not blamed for how it ended.
    """
    if stored is None:
        return TrialProblem("not-run", str(result.problem), result.fix)
    tried = stored.run.last
    problems = [_left_sandbox(tried, result.prefix)]
    was_stopped = was_stopped or tried.stopped_after_step is not None
    if not was_stopped:
        problems += [_bad_ending(result, stored), _killed_step(tried, recorded)]
    problems += [_failed_step(tried, recorded), _old_output_read(tried, setup)]
    if recorded:
        problems.append(_missing_program(tried, recorded, was_stopped=was_stopped))
    return next((problem for found in problems for problem in found), None)


def _left_sandbox(tried: Attempt, prefix: str) -> Iterator[TrialProblem]:
    if tried.left_sandbox:
        yield TrialProblem("left-sandbox", tried.left_sandbox, _STAY_INSIDE)
    # The recorder's own check cannot work in a Python that it could not enter.
    python = tried.setup.python
    if (
        python
        and python.prefix != prefix
        and (tried.processes[0].runs_own_code or not tried.setup.watched)
    ):
        what = f"the command chose another environment, {python.prefix}"
        yield TrialProblem("left-sandbox", what, _STAY_INSIDE)


def _bad_ending(result: TrialResult, stored: StoredRun) -> Iterator[TrialProblem]:
    tried, ending = stored.run.last, stored.run.last.ending
    if result.is_timed_out:
        yield TrialProblem("timeout", "it ran past its time limit")
    for gap in damage_of(stored, [tried]):
        yield TrialProblem("damaged", f"its record is damaged: {gap.why}")
    if ending.status != "finished":
        said = filter(None, (ending.error, *map(str.strip, reversed(result.tail.splitlines()))))
        error = None if ending.signal else next(said, None)
        error = error and re.sub(r"/[^\s'\"]*/site-packages/", "", error)
        yield TrialProblem("failed", _how_it_failed(tried), error=error)


def _how_it_failed(tried: Attempt) -> str:
    ending = tried.ending
    errors = (ending.error, *(p.error for p in tried.processes if p.runs_own_code))
    if tried.blocked_writes:
        path = tried.blocked_writes[-1]
        return f"it was kept from writing to {path}, which is not in its own folder"
    if error := next(filter(None, errors), None):
        return f"it failed with {error}"
    if ending.signal:
        return f"it was killed by signal {ending.signal}"
    return f"it failed with exit code {ending.exit_code}" if ending.exit_code else "it crashed"


def _failed_step(tried: Attempt, recorded: Sequence[Attempt]) -> Iterator[TrialProblem]:
    """A script may go on after a step has failed, and print results that are not its own.

    What failed in a record too is excused. With no record, only the user's own programs count.
    """
    failures = Counter(program_of(p.command) for p in tried.processes if p.error)
    for attempt in recorded:
        failures -= Counter(program_of(p.command) for p in attempt.processes if p.error)
    for process in tried.processes:
        program = program_of(process.command)
        if process.error and program in failures and (recorded or process.runs_own_code):
            yield TrialProblem("step-failed", f"{program} failed with {process.error}")


def _killed_step(tried: Attempt, recorded: Sequence[Attempt]) -> Iterator[TrialProblem]:
    """A shell goes on after a step was killed, unless it is told otherwise."""

    def killed(attempt: Attempt) -> str | None:
        main = next((process for process in attempt.processes if process.runs_own_code), None)
        return program_of(main.command) if main and not main.has_ended else None

    launched = os.path.basename(tried.setup.command[0]) if tried.setup.command else ""
    is_shell = launched in SHELLS or launched.endswith(SHELL_SUFFIXES)
    if is_shell and tried.setup.watched and killed(tried) not in (None, *map(killed, recorded)):
        yield TrialProblem("step-failed", f"{killed(tried)} was killed, and the shell went on")


def _old_output_read(tried: Attempt, setup: Setup) -> Iterator[TrialProblem]:
    outputs = {output.path for output in setup.outputs} - {item.path for item in setup.inputs}
    defaults = default_settings(setup)
    for item in tried.setup.inputs:
        is_download = any(is_within(item.path, folder) for folder in tried.downloads)
        if item.path not in outputs or item.via != "read" or is_download:
            continue
        if item.path not in defaults:
            what = f"it read {item.path}, which is the recorded run's own output"
            yield TrialProblem("incomplete", what)
        elif item.fingerprint != defaults[item.path]:
            what = f"the content of {item.path} has changed since the run first wrote it"
            yield TrialProblem(
                "incomplete", what, "undo the edit, or have the library write it anew"
            )


def _missing_program(
    tried: Attempt, recorded: Sequence[Attempt], *, was_stopped: bool
) -> Iterator[TrialProblem]:
    """A mix of two records may rightly run other programs than either did."""
    if tried.setup.python is None:
        yield TrialProblem("incomplete", "no Python of the rebuilt environment was seen to run")
    record, *others = recorded
    if others or was_stopped or record.setup.start_number or len(record.ranks) != len(tried.ranks):
        return
    ran = {program_of(process.command) for process in tried.processes}
    for process in record.processes:
        is_expected = process.runs_own_code and (
            process.is_rank or not record.is_launched_from_outside
        )
        if is_expected and (program := program_of(process.command)) not in ran:
            yield TrialProblem("incomplete", f"{program} ran then, and did not run now")
