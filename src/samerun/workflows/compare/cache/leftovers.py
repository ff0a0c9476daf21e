"""A checkpoint or cache outside the project that an earlier run left, and that a Trial loaded.

Both sides would then have what that run computed, and agree whatever their own code does.
"""

import functools
import os
from collections.abc import Callable, Set

from ....analysis.saved_if_missing import saves_if_missing
from ....model.events import PathQuery
from ....model.paths import is_within, path_and_parents, program_of, without_numbers
from ....model.result import Result
from ....model.run import Attempt
from ....model.setup import Input
from ....model.weights import WORKERS_MODELS
from ....runs.checkpoints import checkpoints_of, is_named_like_a_checkpoint
from ....runs.lineage import Lineage
from ....runs.open import StoredRun
from ....runs.result import result_of, used_code_of
from ....store.store import Store
from .path_queries import path_queries_of

_CAN_TRAIN = r"optim|\.fit\(|Trainer"
#: Beside those that name a checkpoint.
_MODEL_SUFFIXES = (".joblib", ".pkl", ".pickle", ".npz", ".h5", ".onnx", ".model", ".cbm", ".ubj")
_BARE_WEIGHTS = (".safetensors", "pytorch_model.bin")
_OR_DECLARE_IT = "or list it under `data` in the suite if both sides are to load it"


def problem_of_a_leftover(stored: StoredRun, declared: Set[str]) -> str | None:
    """`declared` is the suite's data, and what its `prepare` wrote."""
    tried = stored.run.last

    def is_undeclared(path: str) -> bool:
        is_a_download = any(is_within(path, folder) for folder in tried.downloads)
        return (
            os.path.isabs(path)
            and declared.isdisjoint(path_and_parents(path))
            and not is_a_download
        )

    if path := _checkpoint(stored, is_undeclared):
        return (
            f"it loaded {path}, and a checkpoint of an earlier run would hide any change to the "
            f"training; move it away, {_OR_DECLARE_IT}"
        )
    if found := _own_cache(stored, is_undeclared):
        return (
            f"it loaded {found.path}, which {found.location} makes only if it is missing, so a "
            f"change to how it is made would not show; use a path in the project, {_OR_DECLARE_IT}"
        )
    return None


def _own_cache(stored: StoredRun, is_undeclared: Callable[[str], bool]) -> PathQuery | None:
    tried = stored.run.last
    read = [item.path for item in tried.setup.inputs if not item.names_only]
    code, queries = used_code_of(stored, tried), path_queries_of(stored)
    saves_at = functools.cache(lambda location: saves_if_missing(location, code))
    for asked in (*(one for one in queries.outside if one.answer), *queries.read):
        if not (asked.location and is_undeclared(asked.path) and saves_at(asked.location)):
            continue
        if any(is_within(one, asked.path) or is_within(asked.path, one) for one in read):
            return asked
    return None


def _checkpoint(stored: StoredRun, is_undeclared: Callable[[str], bool]) -> str | None:
    """A script may also start from pretrained weights."""
    tried, lineage = stored.run.last, Lineage(Store.of_run(stored.folder))
    for item in tried.setup.inputs:
        is_a_candidate = _is_named_like_a_model(item.path) and is_undeclared(item.path)
        if is_a_candidate and _is_from_the_same_script(tried, item, lineage):
            return item.path
    found = (one.path for one in checkpoints_of(stored.run, tried))
    paths = [path for path in found if is_named_like_a_checkpoint(path) and is_undeclared(path)]
    return _resumed_from(stored, paths) if paths else None


def _is_named_like_a_model(path: str) -> bool:
    return path.endswith(_MODEL_SUFFIXES) or is_named_like_a_checkpoint(path)


def _resumed_from(stored: StoredRun, paths: list[str]) -> str | None:
    tried, result = stored.run.last, result_of(stored)
    saved = {_without_its_step(output.path) for output in tried.outputs}
    if replaced := [path for path in paths if _without_its_step(path) in saved]:
        return replaced[0]
    if result.start.is_resume:
        return paths[0]
    # After the last epoch, there is nothing left to do. Bare weights do not tell the epoch.
    can_train = "torch" in tried.setup.modules and used_code_of(stored, tried).has(_CAN_TRAIN)
    if can_train and not _has_trained(tried, result):
        return next((path for path in paths if not path.endswith(_BARE_WEIGHTS)), None)
    return None


def _without_its_step(path: str) -> tuple[str, str]:
    return os.path.dirname(path), without_numbers(path)


def _has_trained(tried: Attempt, result: Result) -> bool:
    return (
        tried.has_torch_steps
        or any(one.is_of_an_optimizer or one.is_of_a_fit for one in result.weights[0])
        or any(gap.what == WORKERS_MODELS for gap in tried.gaps)
    )


def _is_from_the_same_script(tried: Attempt, item: Input, lineage: Lineage) -> bool:
    """Whether a recorded run of that script wrote it."""

    def scripts(attempt: Attempt) -> set[str]:
        return {program_of(one.command) for one in attempt.processes if one.runs_own_code}

    use = lineage.writer_of(item)
    return bool(use and use.path == item.path and scripts(use.attempt) & scripts(tried))
