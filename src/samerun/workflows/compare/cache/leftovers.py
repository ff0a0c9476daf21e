"""A checkpoint or cache that an earlier run left, and that a Trial loaded.

Both sides would then have what that run computed, and agree whatever their own code does.
"""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Set

from ....analysis.saved_if_missing import saves_if_missing
from ....model.named_tuple import NamedTuple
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
from .path_queries import PathQueries

_CAN_TRAIN = r"optim|\.fit\(|Trainer"
#: Beside those that name a checkpoint.
_MODEL_SUFFIXES = (".joblib", ".pkl", ".pickle", ".npz", ".h5", ".onnx", ".model", ".cbm", ".ubj")
_BARE_WEIGHTS = (".safetensors", "pytorch_model.bin")
#: Libraries that keep what the script's functions computed, and do not notice every change to them.
#: For each: its files' paths, with the part below the cache's folder as a group; and what shows
#: that the script's own code uses that cache.
_LIBRARY_CACHES = {
    "joblib.Memory": (r"(/[0-9a-f]{32}/output\.pkl)$", r"\bMemory\b|\bmemory\s*="),
    "DiskCache": (r"(/cache\.db)$", r"\bdiskcache\b"),
    "MONAI": (r"(/[0-9a-f]{32,}\.pt)$", r"\b(Persistent|CacheNTrans)Dataset\b"),
    "PyTorch Geometric": (
        r"/\w*processed\w*(/[^/]+\.pt)$",
        r"\bpre_(transform|filter)\s*=(?!\s*None)|\bdef processed_file_names\b",
    ),
}
#: A file that only says that those beside it have been made.
_MARKER = r"(?i)[/._](done|success|complete|finished)(\.\w+)?$"
#: Of so many files that one line makes in one folder, the folder is the cache.
_TOO_MANY_TO_LIST = 8


class Given(NamedTuple):
    """What the suite gives to its runs on purpose, as absolute paths."""

    data: Set[str]
    #: What `prepare` wrote.
    prepared: Set[str]


class _Cache(NamedTuple):
    file: str
    #: The file, or the folder of which all is made in the same way.
    whole: str
    #: A line or a library.
    maker: str


def problem_of_a_leftover(stored: StoredRun, queries: PathQueries, given: Given) -> str | None:
    tried, data = stored.run.last, {*given.data, *map(os.path.realpath, given.data)}

    def is_left_over(path: str) -> bool:
        is_a_download = any(is_within(path, folder) for folder in tried.downloads)
        is_prepared = not given.prepared.isdisjoint(path_and_parents(path))
        return os.path.isabs(path) and not is_a_download and not is_prepared

    def listed_around(path: str) -> set[str]:
        return data.intersection(path_and_parents(path))

    if path := _checkpoint(stored, lambda path: is_left_over(path) and not listed_around(path)):
        return (
            f"it loaded {path}, and a checkpoint of an earlier run would hide any change to the "
            "training; move it away, or list it under `data` in the suite if both sides are to "
            "load it"
        )
    for file, whole, maker in _caches(stored, queries, is_left_over, data):
        # A folder of raw data may well hold a cache that the user has not thought of.
        if not any(is_within(listed, whole) for listed in listed_around(file)):
            fix = "list only the raw data" if listed_around(file) else "use a path in the project"
            return (
                f"it loaded {file}, which {maker} makes only if it is missing, so a change to how "
                f"it is made would not show; {fix}, or list {'it' if whole == file else whole} "
                "under `data` in the suite if both sides are to load it"
            )
    return None


def _caches(
    stored: StoredRun, queries: PathQueries, is_left_over: Callable[[str], bool], data: Set[str]
) -> Iterator[_Cache]:
    tried = stored.run.last
    read = [path for item in tried.setup.inputs for path in _outside_the_copy(item, tried, data)]
    code = used_code_of(stored, tried)
    saves_at = functools.cache(lambda location: saves_if_missing(location, code))

    def was_read(path: str) -> bool:
        return any(is_within(one, path) or is_within(path, one) for one in read)

    found = [*(one for one in queries.outside if one.answer), *queries.read]
    lines = dict.fromkeys((one.path, one.location) for one in found)
    beside = Counter((line, os.path.dirname(path)) for path, line in lines)
    for path, line in lines:
        folder = os.path.dirname(path)
        made = folder if re.search(_MARKER, path) else path
        if line and is_left_over(path) and saves_at(line) and was_read(made):
            yield _Cache(path, folder if beside[line, folder] >= _TOO_MANY_TO_LIST else path, line)
    for path in filter(is_left_over, (*read, *(asked.path for asked in queries.read))):
        for library, (its_paths, its_use) in _LIBRARY_CACHES.items():
            if (match := re.search(its_paths, path)) and code.has(its_use) and was_read(path):
                yield _Cache(path, path[: match.start(1)], library)


def _outside_the_copy(item: Input, tried: Attempt, data: Set[str]) -> set[str]:
    """The path of an input that is not the side's own, also with its links resolved."""
    path = tried.setup.absolute(item.path)
    is_shared = path == item.path or any(is_within(path, d) or is_within(d, path) for d in data)
    return {path, os.path.realpath(path)} if is_shared and not item.names_only else set()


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
