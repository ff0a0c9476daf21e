"""A checkpoint outside the project that an earlier run left, and that a Trial went on from.

Both sides would then begin with the same trained weights, and agree whatever their code does.
"""

import os
from collections.abc import Set

from ....model.paths import is_within, path_and_parents, without_numbers
from ....model.weights import WORKERS_MODELS
from ....runs.checkpoints import checkpoints_of, is_named_like_a_checkpoint
from ....runs.open import StoredRun
from ....runs.result import result_of, used_code_of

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
    return paths[0] if result_of(stored).start.is_resume or _had_nothing_left(stored) else None


def _without_its_step(path: str) -> tuple[str, str]:
    return os.path.dirname(path), without_numbers(path)


def _had_nothing_left(stored: StoredRun) -> bool:
    """Whether code that can train with torch took no step, as after the last epoch."""
    tried = stored.run.last
    has_trained = tried.has_torch_steps or any(gap.what == WORKERS_MODELS for gap in tried.gaps)
    if has_trained or "torch" not in tried.setup.modules:
        return False
    return used_code_of(stored, tried).has(_CAN_TRAIN)
