"""`samerun ranks`: the ranks of one attempt, and what is wrong among them."""

from typing import NamedTuple

from ...model.gap import Gap
from ...model.rank import Rank
from ...model.run import Attempt, Run
from ...runs.assemble.endings import first_failure
from ...runs.open import StoredRun
from ...runs.result import weights_of
from . import health
from .health import Drift, Straggler


class RanksReport(NamedTuple):
    run: Run
    attempt: Attempt
    missing: list[int]
    drift: list[Drift]
    failed_first: Rank | None
    straggler: Straggler | None
    gaps: list[Gap]

    @property
    def has_findings(self) -> bool:
        return bool(self.missing or self.drift)


def check_ranks(stored: StoredRun, number: int | None = None) -> RanksReport:
    attempt = stored.run.attempt(number)
    gaps, ranks = list(attempt.gaps), attempt.ranks
    apart = health.replica_drift(weights_of(stored, attempt, gaps)) if ranks else None
    drift = [*filter(None, [apart]), *health.drift(attempt)]
    if len(ranks) > 1 and not any(rank.ddp and rank.ddp.samples for rank in ranks):
        gaps.append(
            Gap(
                "distributed", "stragglers and replicas", "they are told only where DDP has trained"
            )
        )
    return RanksReport(
        stored.run,
        attempt,
        health.missing_ranks(ranks),
        drift,
        first_failure(ranks),
        health.straggler(ranks),
        gaps,
    )
