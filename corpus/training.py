"""Trains a case with and without samerun, and reads the results without samerun."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from project import INSIDE, BrokenCaseError, Project

#: With these, a script that leaves its seeds to chance repeats.
SEEDED = {"PYTHONPATH": str(INSIDE / "seeded"), "PYTHONHASHSEED": "0"}


class Facts(NamedTuple):
    """What samerun's answers are marked against."""

    #: Whether two plain runs gave one result.
    repeats: bool
    is_unaltered: bool
    #: The result of the run named `good`.
    good: list[str]


def train_all(project: Project) -> Facts:
    """Record the runs `good` and `bad`. The project is left with all of its changes."""
    plain = _train(project, "plain", record=False)
    good = _train(project, "good", record=True)
    repeats = plain == _train(project, "plain-again", record=False)
    is_unaltered = plain == good
    if not repeats:
        plain = _train(project, "seeded-plain", record=False, variables=SEEDED)
        is_unaltered = plain == _train(project, "seeded", record=True, variables=SEEDED)

    for edit in (*project.case.harmless, project.case.cause):
        project.apply(edit)
    if _train(project, "bad", record=True) == good:
        raise BrokenCaseError("the planted cause changes nothing")
    return Facts(repeats, is_unaltered, good)


def read_result(project: Project, output: str, cwd: Path) -> list[str]:
    """The scores in a run's output, and the digests of the checkpoints that it left in `cwd`."""
    case = project.case
    # Progress bars repeat a score as often as they happen to be drawn.
    result = sorted(set(re.findall(case.printed, output, re.MULTILINE))) if case.printed else []
    if case.printed and not result:
        raise BrokenCaseError(f"the output has no {case.printed}")
    for pattern in case.checkpoints:
        paths = sorted(map(str, cwd.glob(pattern)))
        if not paths:
            raise BrokenCaseError(f"{cwd} has no {pattern}")
        result += project.shell(f'python "$CORPUS/digests.py" {shlex.join(paths)}').split()
    return result


def _train(
    project: Project, label: str, *, record: bool, variables: Mapping[str, str] = {}
) -> list[str]:
    output = project.train(label, record=record, variables=variables)
    return read_result(project, output, project.cwd)
