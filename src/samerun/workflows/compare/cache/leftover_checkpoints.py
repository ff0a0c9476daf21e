"""A checkpoint outside the project that an earlier run left, and that a Trial went on from.

Both sides would then begin with the same trained weights, and agree whatever their code does.
"""

import os
from collections.abc import Set

from ....model.paths import is_within, path_and_parents, program_of, without_numbers
from ....model.result import Result
from ....model.run import Attempt
from ....model.weights import WORKERS_MODELS
from ....runs.checkpoints import checkpoints_of, is_named_like_a_checkpoint
from ....runs.lineage import Lineage
from ....runs.open import StoredRun
from ....runs.result import result_of, used_code_of
from ....store.store import Store

_CAN_TRAIN = r"optim|\.fit\(|Trainer"


def leftover_checkpoint(stored: StoredRun, declared: Set[str]) -> str | None:
    """`declared` is the suite's data. A script may also start from pretrained weights."""
    tried = stored.run.last
    paths = [
        one.path
        for one in checkpoints_of(stored.run, tried)
        if os.path.isabs(one.path) and is_named_like_a_checkpoint(one.path)
        if declared.isdisjoint(path_and_parents(one.path))
        if not any(is_within(one.path, folder) for folder in tried.downloads)
    ]
    if not paths:
        return None
    saved = {_without_its_step(output.path) for output in tried.outputs}
    if replaced := [path for path in paths if _without_its_step(path) in saved]:
        return replaced[0]
    result = result_of(stored)
    if result.start.is_resume:
        return paths[0]
    if _has_trained(tried, result):
        return None
    # After the last epoch, there is nothing left to do.
    if "torch" in tried.setup.modules and used_code_of(stored, tried).has(_CAN_TRAIN):
        return paths[0]
    return next((path for path in paths if _is_from_the_same_script(stored, path)), None)


def _without_its_step(path: str) -> tuple[str, str]:
    return os.path.dirname(path), without_numbers(path)


def _has_trained(tried: Attempt, result: Result) -> bool:
    return (
        tried.has_torch_steps
        or any(one.is_of_an_optimizer or one.is_of_a_fit for one in result.weights[0])
        or any(gap.what == WORKERS_MODELS for gap in tried.gaps)
    )


def _is_from_the_same_script(stored: StoredRun, path: str) -> bool:
    """Whether a recorded run of that script wrote it."""

    def scripts(attempt: Attempt) -> set[str]:
        return {program_of(one.command) for one in attempt.processes if one.runs_own_code}

    tried, lineage = stored.run.last, Lineage(Store.of_run(stored.folder))
    writers = (lineage.writer_of(item) for item in tried.setup.inputs if item.path == path)
    return any(use and scripts(use.attempt) & scripts(tried) for use in writers)
