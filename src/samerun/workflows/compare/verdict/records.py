"""What `compare` finds: two sides, the runs of each experiment on both, and verdicts."""

from collections.abc import Iterable
from typing import Literal, get_args

from ....config.suite import Criterion
from ....model.change import Change, History
from ....model.gap import Gap
from ....model.metrics import Evidence
from ....model.named_tuple import NamedTuple
from ....model.result import FinalModel, Noise, Unjudged

#: The gravest first.
Verdict = Literal["failed", "worse", "inconclusive", "better", "same", "identical"]
Role = Literal["reference", "candidate"]
ROLES: tuple[Role, Role] = ("reference", "candidate")


def most_severe(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=get_args(Verdict).index)


class ComparedRef(NamedTuple):
    #: As the user spelled it, less any password; `.` is the working tree.
    ref: str
    commit: str | None
    subject: str | None
    #: Of the files that count. Sides with equal ones share their runs.
    content_hash: str
    dirty: bool = False
    is_fork: bool = False


class SeedRun(NamedTuple):
    """One seed of one experiment on one side."""

    role: Role
    seed: int
    #: The run's folder, if it came to a run, with when and on what that was made.
    folder: str | None = None
    started: float | None = None
    hardware: str | None = None
    is_cached: bool = False
    #: Why it does not count, and the end of what it printed then.
    problem: str | None = None
    log: str | None = None
    #: The problem is the side's own: it ran, and crashed or outlasted its time.
    has_failed: bool = False
    #: Why no earlier run would do.
    miss: str | None = None


class MetricVerdict(NamedTuple):
    """The verdict on one metric. The values are means, over the seeds, of each run's summary."""

    experiment: str
    criterion: Criterion
    verdict: Verdict
    reference: float | None = None
    candidate: float | None = None
    #: For the candidate minus the reference, in the metric's units.
    interval: tuple[float, float] | None = None
    #: The seed, the reference's summary and the candidate's, of each pair that counts.
    pairs: tuple[tuple[int, float, float], ...] = ()
    #: How many seeds in all would likely settle an inconclusive one.
    seeds_needed: int | None = None
    #: What a reader must know: why it failed or is inconclusive, or what weakens the verdict.
    note: str | None = None
    evidence: Evidence = "logged"


class ExperimentResult(NamedTuple):
    """All that is known of one experiment."""

    name: str
    command: str
    results: tuple[MetricVerdict, ...]
    samples: tuple[SeedRun, ...]
    #: With any seed. It is `identical` only if that is known of every seed.
    final_model: FinalModel | None = None
    #: How the sides of one seed compare with the noise, if a run of theirs has been repeated.
    noise: Noise | None = None
    unjudged: tuple[Unjudged, ...] = ()
    #: The listed seeds that were not run, since the verdict was settled without them.
    seeds_skipped: tuple[int, ...] = ()


class Comparison(NamedTuple):
    reference: ComparedRef
    candidate: ComparedRef
    experiments: tuple[ExperimentResult, ...]
    #: That of each interval. It is above 95% by as much as the number of verdicts calls for.
    confidence: float
    #: From the reference's Setup to the candidate's. A file's Change has its patch.
    changes: tuple[Change, ...] = ()
    histories: tuple[History, ...] = ()
    gaps: tuple[Gap, ...] = ()

    @property
    def results(self) -> list[MetricVerdict]:
        return [result for finding in self.experiments for result in finding.results]

    @property
    def samples(self) -> list[SeedRun]:
        return [sample for finding in self.experiments for sample in finding.samples]

    @property
    def verdict(self) -> Verdict:
        return most_severe(result.verdict for result in self.results)
