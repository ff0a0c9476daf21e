"""A run's fingerprints."""

import os

from ..model.gap import Gap
from ..model.run import Attempt
from ..model.weights import Fingerprint
from ..store.weights import read_fingerprints
from .runs import Stored

#: Programs that start within this time were started side by side, in no reliable order.
_AT_ONCE_S = 1.0


def weights_of(stored: Stored, attempt: Attempt, gaps: list[Gap]) -> dict[int, list[Fingerprint]]:
    """By rank, those of every program in turn. Without ranks, all count as rank 0."""
    folder = stored.attempt_folder(attempt)
    programs: dict[int, list[tuple[float, tuple[str, ...], list[Fingerprint]]]] = {0: []}
    for process in sorted(attempt.processes, key=lambda process: process.started):
        if own := read_fingerprints(os.path.join(folder, process.name), gaps):
            earlier = programs.setdefault(process.rank, [])
            is_beside = earlier and process.started < earlier[-1][0] + _AT_ONCE_S
            earlier.append((earlier[-1][0] if is_beside else process.started, process.command, own))
    return {
        rank: [
            one._replace(stage=stage)
            for stage, (_, _, own) in enumerate(sorted(stages, key=lambda stage: stage[:2]))
            for one in own
        ]
        for rank, stages in sorted(programs.items())
    }
