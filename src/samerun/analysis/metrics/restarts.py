"""Curves whose steps start again: epochs of one training, or folds that each begin anew."""

import itertools
from collections.abc import Sequence

from ...model.metrics import Series
from ...model.result import Result
from .merge import goes_forwards
from .names import siblings_of

#: Epochs begin at most so far from where the one before ended, as a share of how far they begin
#: from the very start. The second holds where too few optimizers stepped for each to have its own.
_CARRIES_ON, _CARRIES_ON_WITH_ONE_OPTIMIZER = 0.5, 2.0


def stretches_of(series: Series) -> list[slice]:
    """From each start of its steps to the next."""
    steps = series.steps
    # A last point that is alone is rather a final score, printed with no step.
    places = () if goes_forwards(steps) else range(2, len(steps) - 1)
    starts = [0, *(n for n in places if steps[n] < steps[n - 1] and steps[n] <= steps[1])]
    return [slice(start, end) for start, end in itertools.pairwise((*starts, len(steps)))]


def with_folds_apart(runs: Sequence[Result]) -> list[Result]:
    """The second fold of `loss` becomes `loss#2`, in all of the runs or in none."""
    runs = list(runs)
    names = {name for run in runs for name in run.metrics}
    for name in sorted(names):
        if any(_has_folds(run, name) for run in runs):
            stem = f"{name}#1" if siblings_of(name, names) else name
            runs = [_split(run, name, stem) if name in run.metrics else run for run in runs]
    return runs


def _has_folds(run: Result, name: str) -> bool:
    """Restarts are folds, unless the curve carries on across them."""
    if name not in run.metrics or run.metric_kinds.get(name) == "measurement":
        return False
    values, starts = run.metrics[name].values, [s.start for s in stretches_of(run.metrics[name])]
    optimizers = {(o.stage, o.of) for o in run.weights.get(0, ()) if not o.is_of_a_save}
    share = _CARRIES_ON_WITH_ONE_OPTIMIZER if 0 < len(optimizers) < len(starts) else _CARRIES_ON
    from_the_end = sum(abs(values[start] - values[start - 1]) for start in starts[1:])
    from_the_start = sum(abs(values[start] - values[0]) for start in starts[1:])
    return from_the_end > share * from_the_start


def _split(run: Result, name: str, stem: str) -> Result:
    series, metrics, metric_kinds = run.metrics[name], dict(run.metrics), dict(run.metric_kinds)
    for number, stretch in enumerate(stretches_of(series), 1):
        own = f"{stem}#{number}" if number > 1 else name
        metrics[own] = fold = Series(series.evidence)
        fold.steps, fold.values = series.steps[stretch], series.values[stretch]
        fold.first_step = series.first_step
        if name in metric_kinds:
            metric_kinds[own] = metric_kinds[name]
    return run._replace(metrics=metrics, metric_kinds=metric_kinds)
