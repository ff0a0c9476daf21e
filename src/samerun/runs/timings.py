"""Decides from repeats of a Setup which metrics are timings, or are logged on a timer."""

from collections.abc import Iterable

from ..analysis.metrics.names import suggests_measurement, suggests_result
from ..analysis.results.compare import compare_results
from ..analysis.results.concurrent_programs import in_the_order_of
from ..analysis.results.differences import metric_kind
from ..analysis.results.points import are_equal, compare_curves, have_other_steps
from ..analysis.results.weights import compare_weights
from ..model.result import ComparisonRules, MetricKind, Result
from .open import StoredRun
from .repeats import have_same_setup, likely_repeats
from .result import result_of


class TimingClassifier:
    """Learns which metrics are timings from runs with the same Setup, and remembers it.

    A metric that is named like a timing is one if it differs while everything else repeats exactly.
    It is a result if it repeats exactly itself, unless the code or a library shows for sure that it
    is a timing. A metric is logged on a timer if its steps differ while all the weights repeat.
    """

    def __init__(self, rules: ComparisonRules, scrape: Iterable[str]) -> None:
        self._rules, self._scrape = rules, tuple(scrape)
        self._metric_kinds: dict[str, MetricKind] = {}
        self._on_a_timer: dict[str, bool] = {}
        self._compared_pairs: set[frozenset[str]] = set()

    def classify(
        self, runs: tuple[StoredRun, StoredRun], results: tuple[Result, Result]
    ) -> tuple[Result, Result]:
        """The two Results, with what repeats in the store show of their metrics."""
        results = results[0], in_the_order_of(*results)
        if self._uncertain_metrics(results):
            self._learn_from(*runs, results)
        for stored in runs:
            if not self._uncertain_metrics(results):
                break
            for other in likely_repeats(stored):
                self._learn_from(stored, other)
                if not self._uncertain_metrics(results):
                    break
        a, b = (
            one._replace(
                metric_kinds={**one.metric_kinds, **self._metric_kinds},
                logged_on_a_timer=dict(self._on_a_timer),
            )
            for one in results
        )
        return a, b

    def _uncertain_metrics(self, results: tuple[Result, Result]) -> list[str]:
        """The metrics that differ as timings or timers would make them, for no known reason."""
        a, b = (one.metrics for one in results)
        names = (n for n in a if n in b and n not in self._metric_kinds and suggests_measurement(n))
        unsure = (name for name in names if not _is_surely_measured(name, results, self._rules))
        moved = [name for name in _at_other_steps(*results) if name not in self._on_a_timer]
        if moved and compare_weights(*results).divergence:
            moved = []
        return [*moved, *(name for name in unsure if not are_equal(a[name], b[name]))]

    def _learn_from(
        self, a: StoredRun, b: StoredRun, results: tuple[Result, Result] | None = None
    ) -> None:
        pair = frozenset((a.folder, b.folder))
        if len(pair) == 1 or pair in self._compared_pairs:
            return
        self._compared_pairs.add(pair)
        if not have_same_setup(a, b):
            return
        first, second = results or (result_of(a, self._scrape), result_of(b, self._scrape))
        second = in_the_order_of(first, second)
        self._learn_timers(first, second)
        self._learn_timings(first._replace(logged_on_a_timer=self._on_a_timer), second)

    def _learn_timers(self, first: Result, second: Result) -> None:
        moved = _at_other_steps(first, second)
        for name in moved if moved and compare_weights(first, second).are_all_equal else ():
            curve = compare_curves(name, first.metrics[name], second.metrics[name], 0)
            self._on_a_timer[name] = bool(curve.first_different or self._on_a_timer.get(name))

    def _learn_timings(self, first: Result, second: Result) -> None:
        names = [n for n in first.metrics if n in second.metrics and suggests_measurement(n)]
        rest = compare_results(first, second, ComparisonRules(ignore=(*self._rules.ignore, *names)))
        is_training_seen = rest.fingerprints or any(
            suggests_result(name) for name, _, _ in rest.last
        )
        # Equal files, such as a saved config, do not show that a number which differs is a timing.
        is_rest_identical = rest.verdict == "identical" and rest.evidence != ("outputs",)
        for name in names:
            kind = metric_kind(name, (first, second), ComparisonRules())
            if are_equal(first.metrics[name], second.metrics[name]):
                # A coarse clock may read 0 both times, which shows nothing.
                is_guess = name in first.possible_timings and any(first.metrics[name].values)
                if kind == "undecided" or is_guess:
                    self._metric_kinds.setdefault(name, "result")
            elif is_rest_identical and (is_training_seen or kind != "result"):
                self._metric_kinds[name] = "measurement"


def _at_other_steps(a: Result, b: Result) -> list[str]:
    shared = (name for name in a.metrics if name in b.metrics)
    return [name for name in shared if have_other_steps(a.metrics[name], b.metrics[name])]


def _is_surely_measured(name: str, results: tuple[Result, Result], rules: ComparisonRules) -> bool:
    is_guess = any(name in one.possible_timings for one in results)
    return metric_kind(name, results, rules) == "measurement" and not is_guess
