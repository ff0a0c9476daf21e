"""Whether a short curve may hold the scores of several unnamed folds or test sets."""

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
    #: The run trained at least as many models as there are points, or gave all after training.
    are_independent: bool
    #: It ends at a best value that it has had before, as a training does that has converged.
    has_converged: bool


def as_scores(run: Result, name: str, criterion: Criterion, final_points: int) -> Scores | None:
    """None if the suite says how to summarise the curve, or if it is that of one training.

    `final_points` came after the training.
    """
    values = run.metrics[name].values
    is_of_one_fold = bool(siblings_of(base_name(name), run.metrics))
    if criterion.summary or criterion.warmup or is_of_one_fold or not 1 < len(values) <= MAX_SCORES:
        return None
    own = run.weights.get(0, ())
    models = len({(one.stage, one.of) for one in own if one.is_of_an_optimizer or one.is_of_a_fit})
    is_final = final_points == len(values)
    if (models == 1 and not is_final) or not all(map(math.isfinite, values)):
        return None
    best = min if criterion.better == "lower" else max
    return Scores(
        length=len(values),
        mean=statistics.mean(values),
        last=values[-1],
        are_independent=is_final or models >= len(values),
        has_converged=values[-1] == best(values[:-1]),
    )


def may_be_folds(pairs: Sequence[tuple[Scores, Scores]]) -> bool:
    """A training's last value depends on the earlier ones, so a change would not leave it equal."""
    if all(old.are_independent and new.are_independent for old, new in pairs):
        return True
    mostly_converged = 2 * sum(old.has_converged for old, _ in pairs) > len(pairs)
    end_alike = all((old.length, old.last) == (new.length, new.last) for old, new in pairs)
    return end_alike and not mostly_converged
