"""Follows a Trial as it runs, says when it has come far enough, and judges it against a Result."""

from collections.abc import Iterable
from typing import NamedTuple

from ..analysis.horizon import has_parted, horizon_of, judge_trial, logged_steps, steps_in
from ..analysis.weights import Weights, compare_weights, last_step, with_weights
from ..model.change import Judgement
from ..model.gap import Gap
from ..model.metrics import Series
from ..model.run import FINISHED, Attempt
from ..trials.trial import Audience
from .metrics import series_of_all_ranks
from .runs import Stored, read_run
from .weights import weights_of


class _Result(NamedTuple):
    metrics: dict[str, Series]
    weights: Weights


class Referee:
    def __init__(
        self,
        stored: Stored,
        attempt: Attempt,
        steps: int | None,
        rtol: float,
        ignore: Iterable[str],
    ) -> None:
        """`steps` are an optimizer's where the attempt has fingerprints, and else logged ones."""
        self._attempt, self._rtol, self._ignore = attempt, rtol, tuple(ignore)
        self.gaps: list[Gap] = []
        metrics, weights = self._read(stored, attempt, self.gaps)
        self._is_partial = steps is not None or attempt.ending.is_cut_short
        if steps is not None and (last := max(last_step(own) or 0 for own in weights.values())):
            weights = {n: [one for one in own if one.step <= steps] for n, own in weights.items()}
            steps = logged_steps(metrics, steps, last)
        self._recorded = _Result(metrics, weights)
        self._horizon = horizon_of(metrics, steps) if metrics and steps != 0 else None
        #: The last step with a fingerprint that the Trial must come to, on each rank.
        self._ends = {n: end for n, own in weights.items() if (end := last_step(own)) is not None}
        self._has_overrun = False

    @property
    def has_evidence(self) -> bool:
        return bool(self._recorded.metrics) or any(self._recorded.weights.values())

    @property
    def is_endless(self) -> bool:
        """It would have to be stopped, and nothing says when."""
        return self._is_partial and self._horizon is None and not self._ends

    @property
    def steps(self) -> int | None:
        """How far the Result goes, in the steps that a referee is given."""
        metrics = self._recorded.metrics
        return max(self._ends.values(), default=None) or (steps_in(metrics) if metrics else None)

    def _read(self, stored: Stored, attempt: Attempt, gaps: list[Gap]) -> _Result:
        metrics = series_of_all_ranks(stored, gaps, self._attempt.scrape, self._ignore, [attempt])
        return _Result(metrics, weights_of(stored, attempt, gaps))

    def has_seen_enough(self, folder: str, audience: Audience, *, may_go_on: bool = False) -> bool:
        """With `may_go_on`, a Trial is not stopped for being much longer than the Result."""
        stored = read_run(folder, with_files=False)
        attempt, horizon = stored.run.last, self._horizon
        if attempt.strayed or attempt.ending.time:  # A sweep has ended once its job has.
            return True
        tried = self._read(stored, attempt, [])
        if horizon:
            done, total = len(tried.metrics.get(horizon.lead, ())), horizon.counts[horizon.lead]
        else:
            done, total = last_step(tried.weights.get(0, ())) or 0, self._ends.get(0, 0)
        audience.progress("Running", min(done, total), total)
        # One that goes on past the run's end has diverged, and might never end.
        self._has_overrun = not (self._is_partial or may_go_on) and done > 1.1 * total + 10 > 10
        return self._has_overrun or self._is_reached(tried)

    def has_reached(self, stored: Stored) -> bool:
        """Whether the Trial has come to where it was to be stopped."""
        return self._is_partial and self._is_reached(self._read(stored, stored.run.last, []))

    def has_parted(self, stored: Stored) -> bool:
        """Whether a Trial that has not come to its end is sure not to be identical."""
        recorded, tried = self._recorded, self._read(stored, stored.run.last, [])
        if self._is_reached(tried):  # What lies beyond does not count.
            return False
        weights = compare_weights(recorded.weights, tried.weights, to_the_end=False)
        return weights.divergence is not None or has_parted(
            recorded.metrics, tried.metrics, is_whole=not self._is_partial
        )

    def _is_reached(self, tried: _Result) -> bool:
        steps = {rank: last_step(tried.weights.get(rank, ())) for rank in self._ends}
        has_weights = all(step is not None and step >= self._ends[n] for n, step in steps.items())
        has_metrics = self._horizon is None or self._horizon.is_reached(tried.metrics)
        return self._is_partial and has_metrics and has_weights

    def judge(self, stored: Stored) -> tuple[Judgement, bool]:
        """The verdict, and whether the Trial came so far that how it ended does not matter."""
        gaps, attempt, recorded = list[Gap](), stored.run.last, self._recorded
        tried = self._read(stored, attempt, gaps)
        was_stopped = self._has_overrun or self._is_reached(tried)
        endings = self._attempt.ending, attempt.ending
        judgement = judge_trial(
            (recorded.metrics if self._horizon else {}, tried.metrics if self._horizon else {}),
            (FINISHED, FINISHED) if was_stopped else endings,
            self._horizon if self._is_partial else None,
            self._rtol,
        )
        is_whole = not self._is_partial or not was_stopped
        weights = compare_weights(recorded.weights, tried.weights, to_the_end=is_whole)
        judgement = with_weights(judgement, weights, is_running=False)
        return judgement._replace(gaps=(*judgement.gaps, *gaps)), was_stopped
