"""What no record holds. It goes for most runs, and is said where nothing else explains them."""

from collections.abc import Iterator

from ..model.gap import Gap
from ..model.setup import REDACTED, Setup

_UNSEEN = Gap(
    "unseen-input",
    "what native code or a shell read, and files that were only tested for",
    "not seen; name such files with --input",
)
_ONLY_TESTED = Gap(
    "unseen-input",
    "files that were only tested for, and what came over the network",
    "not recorded; name such files with --input",
)
_FROM_THE_SYSTEM = Gap(
    "random-state",
    "generators that seed themselves, such as `default_rng()`, and the order of listings",
    "not in the record of an older samerun",
)
_OTHER_CHANCE = Gap(
    "random-state",
    "clocks, `os.urandom`, chance in native code, and the timing of threads and workers",
    "not recorded",
)

_FROM_A_CACHE = Gap(
    "unseen-input",
    "the code that made what `datasets` had in its cache",
    "not recorded; delete that cache to compute it anew",
)
_LEFT_BY_OTHER_JOBS = Gap(
    "unseen-input",
    "what the study's other trials left in memory, such as a shared model or generator",
    "not recorded; a trial is run again without them",
)
_AUTOTUNED = Gap(
    "random-state",
    "the kernels that the autotuning of `torch.compile` picked",
    "not recorded; it times them on the GPU, and picks anew if its cache is gone. "
    "Try TORCHINDUCTOR_DETERMINISTIC=1",
)


def autotuning_gaps(*setups: Setup) -> list[Gap]:
    """Another pick of a kernel adds floats in another order."""
    return [_AUTOTUNED] if any(side.torch and side.torch.autotuned for side in setups) else []


def cache_gaps(*setups: Setup) -> list[Gap]:
    is_affected = any(data.reused for side in setups for data in side.derived.values())
    return [_FROM_A_CACHE] if is_affected else []


def earlier_job_gaps(*setups: Setup) -> list[Gap]:
    is_affected = any(side.job and side.job.follows_others for side in setups)
    return [_LEFT_BY_OTHER_JOBS] if is_affected else []


def blind_spots(a: Setup, b: Setup) -> Iterator[Gap]:
    yield from autotuning_gaps(a, b)
    hashes = [side.seeds.get("hash") for side in (a, b)]
    names = [name for name, value in b.variables.items() if REDACTED in value]
    names += [name for name, value in b.config.items() if REDACTED in str(value)]
    if any(REDACTED in word for word in b.command):
        names.append("the command")
    if names:
        yield Gap("secret", ", ".join(names), "redacted values cannot be compared")
    yield from cache_gaps(a, b)
    if any(cell.outcome == "unknown" for cell in (*a.cells, *b.cells)):
        why = "not known before the first `samerun.start`; IPython 9 remembers them"
        yield Gap("source", "cells that failed or were interrupted", why)
    yield from earlier_job_gaps(a, b)
    if any(side.start_number and not side.job for side in (a, b)):
        why = "not seen; name them with `inputs=`"
        yield Gap("unseen-input", "files read before `samerun.start`", why)
        why = "the hash seed, and what was drawn before `samerun.start`, are not on record"
        yield Gap("random-state", "chance", f"{why}; `samerun run` records them")
    elif hashes[0] != hashes[1] and all(seed and seed.drawn for seed in hashes):
        why = "the hash seed differs, which orders sets, and so do draws made before a seed was set"
        yield Gap("random-state", "the state at the start", why)
    elif _hash_seeds_of_ranks(a) != _hash_seeds_of_ranks(b):
        yield Gap("random-state", "the hash seeds of its ranks", "they differ, and order sets")
    if any(side.watched and not side.has_entropy for side in (a, b)):
        yield _FROM_THE_SYSTEM
    yield _OTHER_CHANCE
    yield _ONLY_TESTED if a.watched_native and b.watched_native else _UNSEEN


def _hash_seeds_of_ranks(setup: Setup) -> dict[int, str | None]:
    """Those that are not the main process's. A Trial has one for each node."""
    main = setup.variables.get("PYTHONHASHSEED")
    return {one.rank: one.hash_seed for one in setup.programs if one.rank and one.hash_seed != main}
