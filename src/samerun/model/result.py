"""A Result: all that came out of a run. And the verdict on two of them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .gap import Gap
from .metrics import Evidence, Series
from .named_tuple import NamedTuple
from .resume import Resumed, Start
from .run import FINISHED, Ending
from .weights import Fingerprint, StepPart

Verdict = Literal["identical", "close", "within-noise", "diverged", "unverified"]
FinalModel = Literal["identical", "different"]
#: What makes a verdict `close` or `diverged`: a metric's value, the weights alone, that one run
#: only goes on longer, that one lacks points or a whole metric, or how they ended.
DifferenceKind = Literal["value", "weights", "longer", "missing", "ending"]
#: What a metric is, by the evidence: a result of training, or a measurement of time or memory.
#: An `undecided` one is named like a measurement, and nothing else speaks for or against that.
MetricKind = Literal["result", "measurement", "undecided"]
#: By rank.
Weights = Mapping[int, Sequence[Fingerprint]]

#: The relative difference up to which two Results are close.
DEFAULT_RTOL = 1e-6


class ChanceOrder(NamedTuple):
    """What may be in another order in each run, since parts of it ran at once."""

    #: Its printed lines.
    of_lines: bool = False
    #: The numbers of `loss`, `loss#2` and so on.
    of_curves: bool = False
    #: The stages of its fingerprints.
    of_programs: bool = False


class Result(NamedTuple):
    #: Another rank's `loss` is `loss (rank 1)`, and a second writer's or process's `loss#2`.
    metrics: Mapping[str, Series]
    weights: Weights = {}
    ending: Ending = FINISHED
    #: Of the metrics that are not plainly results.
    metric_kinds: Mapping[str, MetricKind] = {}
    #: Its last fingerprints are of the weights as the run left them.
    has_final_weights: bool = False
    #: It began from a checkpoint of an unknown step, so only its final weights can be compared.
    is_resumed: bool = False
    #: It is only the first part of a run, on purpose.
    is_partial: bool = False
    #: What could not be read of it.
    gaps: tuple[Gap, ...] = ()
    #: The metrics that a clock may have a part in, where its code does not show that for sure.
    possible_timings: frozenset[str] = frozenset()
    #: The metrics that repeats show to be logged every so many seconds. True for one whose values
    #: depend on that too, as a mean since the last point does.
    logged_on_a_timer: Mapping[str, bool] = {}
    #: Of a whole run that finished: the hash of each output, by its path. None if it has none.
    outputs: Mapping[str, str | None] = {}
    start: Start = Start()
    chance_order: ChanceOrder = ChanceOrder()


class ComparisonRules(NamedTuple):
    """What a user has said about comparing Results. Names may have wildcards."""

    rtol: float = DEFAULT_RTOL
    ignore: tuple[str, ...] = ()
    #: Metrics that count even though they are measurements.
    judge: tuple[str, ...] = ()


class Hyperparameter(NamedTuple):
    """A setting of an optimizer, with its value in each of two runs."""

    name: str
    a: Any
    b: Any


class Divergence(NamedTuple):
    """The first point at which two Results differ. `a` or `b` is None if that run lacks it."""

    metric: str | None = None
    step: float | None = None
    a: float | None = None
    b: float | None = None
    parameter: str | None = None
    optimizer_step: int | None = None
    last_equal_optimizer_step: int | None = None
    #: What differed first, and at which optimizer step. The weights may have followed only later.
    first: StepPart | None = None
    first_step: int | None = None
    #: Those that differ at that step, if they differed first.
    hyperparameters: tuple[Hyperparameter, ...] = ()
    #: How often the metric had been at `step` before, as when steps begin anew in each epoch.
    earlier_at_step: int = 0

    @staticmethod
    def transient_fields() -> tuple[str, ...]:
        return ("earlier_at_step",)


class Unjudged(NamedTuple):
    """A metric or output that differs, and had no part in the verdict, with its last values."""

    metric: str
    why: Literal[
        "measurement",
        "undecided",
        "ignored",
        "interval",
        "sparse",
        "deduplicated",
        "timer",
        "printed",
        "reporting",
        "not-in-suite",
        "resumed",
        "output",
    ]
    a: float | None = None
    b: float | None = None


class Noise(NamedTuple):
    """How the difference between two Results compares with that between repeats of a Setup."""

    #: `within` or `beyond` the noise. `exact` if the repeats are identical, `chance` if they differ
    #: by far more than rounding, and `unsettled` if there are too few, or they are too short.
    finding: Literal["within", "beyond", "exact", "chance", "unsettled"]
    repeats: int = 0
    #: The last step up to which there are repeats, and that of the two runs themselves.
    through_step: int = 0
    last_step: int = 0
    #: The difference over the noise. If that is `beyond`, this is where it first stands out. Else
    #: it is where it is largest: in the weights, or in the metrics if there are no sketches.
    ratio: float | None = None
    step: int | None = None
    part: StepPart | None = None
    metric: str | None = None
    #: How far apart the repeats are at `through_step`, as a share of how far the weights have
    #: moved by then. Where there are no sketches, it is a share of the main metric.
    size: float | None = None
    is_size_of_a_metric: bool = False

    @staticmethod
    def transient_fields() -> tuple[str, ...]:
        return ("is_size_of_a_metric",)


class Judgement(NamedTuple):
    """A verdict on two Results, and what it rests on. Side 0 is A, and side 1 is B."""

    verdict: Verdict
    finding: DifferenceKind | None = None
    divergence: Divergence | None = None
    #: Why it is `unverified`.
    problem: str | None = None
    evidence: tuple[Evidence, ...] = ()
    #: None if a run has no fingerprint of its final weights.
    final_model: FinalModel | None = None
    #: Every fingerprint is equal, the final ones included.
    is_training_same: bool = False
    #: The side that goes on past the other's end.
    longer: int | None = None
    #: For each side, the metrics that only it has.
    only_in: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    unjudged: tuple[Unjudged, ...] = ()
    #: The last value on each side of every metric that was compared.
    last: tuple[tuple[str, float, float], ...] = ()
    #: How many points and fingerprints were compared.
    points: int = 0
    fingerprints: int = 0
    #: Where there is neither: how many outputs are equal, and the paths of those that differ.
    outputs: int = 0
    different_outputs: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    #: None unless the Results differ in a way that noise could explain.
    noise: Noise | None = None
    resumed: Resumed | None = None

    def with_noise(self, noise: Noise | None) -> "Judgement":
        is_within = noise is not None and noise.finding == "within"
        return self._replace(verdict="within-noise" if is_within else self.verdict, noise=noise)

    @property
    def differs(self) -> bool:
        return self.verdict in ("close", "diverged")

    @property
    def is_sparse(self) -> bool:
        """Whether it is unverified because two curves have too few steps in common."""
        return self.verdict == "unverified" and any(one.why == "sparse" for one in self.unjudged)

    @property
    def weights_differ(self) -> bool:
        is_located = self.divergence is not None and self.divergence.parameter is not None
        return is_located or self.final_model == "different"
