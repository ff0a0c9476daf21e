"""Whether a short curve may hold the scores of several folds, though nothing names them."""

import math
from collections.abc import Sequence

from ....analysis.metrics import statistics
from ....analysis.metrics.folds import MAX_SCORES
from ....analysis.metrics.names import base_name, siblings_of
from ....config.suite import Criterion
from ....model.named_tuple import NamedTuple
from ....model.result import Result


class Scores(NamedTuple):
    """The points of one curve, taken for the scores of its folds."""

    length: int
    mean: float
    last: float
    #: The run trained at least as many models as there are points.
    has_a_model_each: bool
    #: It ends at a best value that it has had before, as a training does that has converged.
    has_converged: bool


def as_scores(run: Result, name: str, criterion: Criterion) -> Scores | None:
    """None if the suite says how to summarise the curve, or if it is that of one training."""
    values = run.metrics[name].values
    is_of_one_fold = bool(siblings_of(base_name(name), run.metrics))
    if criterion.summary or criterion.warmup or is_of_one_fold or not 1 < len(values) <= MAX_SCORES:
        return None
    own = run.weights.get(0, ())
    models = len({(one.stage, one.of) for one in own if one.is_of_an_optimizer or one.is_of_a_fit})
    if models == 1 or not all(map(math.isfinite, values)):
        return None
    best = min if criterion.better == "lower" else max
    return Scores(
        length=len(values),
        mean=statistics.mean(values),
        last=values[-1],
        has_a_model_each=models >= len(values),
        has_converged=values[-1] == best(values[:-1]),
    )


def may_be_folds(pairs: Sequence[tuple[Scores, Scores]]) -> bool:
    """A training's last value depends on the earlier ones, so a change would not leave it equal."""
    if all(old.has_a_model_each and new.has_a_model_each for old, new in pairs):
        return True
    mostly_converged = 2 * sum(old.has_converged for old, _ in pairs) > len(pairs)
    end_alike = all((old.length, old.last) == (new.length, new.last) for old, new in pairs)
    return end_alike and not mostly_converged
