"""`samerun ranks`: the ranks of one attempt, and what is wrong among them."""

from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.rank import Rank
from ...model.run import Attempt, RunRecord
from ...runs.assemble.endings import first_failure
from ...runs.open import StoredRun
from ...runs.result import weights_of
from . import health
from .health import Drift, Straggler


class RanksReport(NamedTuple):
    run: RunRecord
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
    drift = list(health.drift(attempt))
    if ranks and (weights := health.replica_drift(weights_of(stored, attempt, gaps))):
        drift.insert(0, weights)
    if len(ranks) > 1 and not any(rank.ddp and rank.ddp.samples for rank in ranks):
        why = "they can be checked only for a model that was trained with DDP"
        gaps.append(Gap("distributed", "stragglers and replicas", why))
    return RanksReport(
        run=stored.run,
        attempt=attempt,
        missing=health.missing_ranks(ranks),
        drift=drift,
        failed_first=first_failure(ranks),
        straggler=health.straggler(ranks),
        gaps=gaps,
    )
