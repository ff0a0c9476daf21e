"""Which of an attempt's inputs could be the checkpoint that it resumed from."""

import re

from ..model.paths import path_and_parents, relative
from ..model.resume import Checkpoint
from ..model.run import Attempt, RunRecord

_HAS_WEIGHTS = re.compile(r"(?i)\.(ckpt|pth?|pth\.tar|safetensors|distcp|keras|msgpack)$")
_SAYS_CHECKPOINT = re.compile(r"(?i)ckpt|checkpoint|snapshot|resume")


def checkpoints_of(run: RunRecord, attempt: Attempt) -> tuple[Checkpoint, ...]:
    """The likeliest first. A trainer that has resumed names its own."""
    inputs = [item for item in attempt.setup.inputs if item.size and not item.names_only]
    if resumed := attempt.trainer_resumed:
        project = attempt.setup.project
        path = relative(resumed.path, project.path) if project else resumed.path
        parts = (str(item.identity) for item in inputs if path in path_and_parents(item.path))
        return (Checkpoint(path, " ".join(parts), is_own=True),)
    earlier = _written_before(run, attempt)
    found = []
    for item in inputs:
        is_earlier = not earlier.isdisjoint(path_and_parents(attempt.setup.absolute(item.path)))
        says_so = bool(_SAYS_CHECKPOINT.search(item.path))
        has_weights, is_own = bool(_HAS_WEIGHTS.search(item.path)), is_earlier or item.rewritten
        if is_own or has_weights or says_so:
            likelihood = is_own, has_weights, item.rewritten, says_so, item.size
            found.append((likelihood, Checkpoint(item.path, item.identity, is_own)))
    return tuple(one for _, one in sorted(found, key=lambda entry: entry[0], reverse=True))


def is_named_like_a_checkpoint(path: str) -> bool:
    return bool(_HAS_WEIGHTS.search(path) or _SAYS_CHECKPOINT.search(path))


def continues_earlier(run: RunRecord, attempt: Attempt) -> bool:
    """Whether a later attempt read what an earlier one left, and so did not start from scratch."""
    is_later = attempt.number != run.attempts[0].number
    return is_later and any(one.is_own for one in checkpoints_of(run, attempt))


def _written_before(run: RunRecord, attempt: Attempt) -> set[str]:
    earlier = (one for one in run.attempts if one.number < attempt.number)
    return {one.setup.absolute(output.path) for one in earlier for output in one.outputs}
