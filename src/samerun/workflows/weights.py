"""A run's fingerprints."""

import os

from ..model.run import Attempt
from ..model.setup import Gap
from ..model.weights import Fingerprint
from ..store.weights import read_fingerprints
from .runs import Stored


def weights_of(stored: Stored, attempt: Attempt, gaps: list[Gap]) -> dict[int, list[Fingerprint]]:
    """Those of each rank; without ranks, those of the first process that has any."""
    folder = stored.attempt_folder(attempt)
    ranks = [process for process in attempt.processes if process.is_rank]
    if ranks:
        return {p.rank: read_fingerprints(os.path.join(folder, p.name), gaps) for p in ranks}
    found = (read_fingerprints(os.path.join(folder, p.name), gaps) for p in attempt.processes)
    return {0: next(filter(None, found), [])}
