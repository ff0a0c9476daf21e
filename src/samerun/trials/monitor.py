"""Follows a Trial as it runs, says when it has come far enough, and judges it against a Result."""

from ..analysis.results.compare import compare_results
from ..analysis.results.concurrent_programs import in_the_order_of
from ..analysis.results.points import have_other_steps
from ..analysis.results.step_limit import (
    count_steps,
    has_diverged,
    judged_metrics,
    step_limit_of,
    steps_of,
    to_logged_steps,
    truncate_results,
)
from ..analysis.results.weights import last_step
from ..model.progress import Progress
from ..model.result import ComparisonRules, Judgement, Result
from ..model.run import FINISHED, Attempt
from ..runs.open import StoredRun, read_run
from ..runs.other_numbers import with_other_printed
from ..runs.result import result_of
from ..runs.timings import TimingClassifier

#: How many times as many points as the run a Trial may have. What is logged on a timer comes at
#: other steps, and more often on a slower machine.
_OVERRUN, _OVERRUN_AT_OTHER_STEPS = 1.1, 10


class TrialMonitor:
    def __init__(
        self,
        stored: StoredRun,
        attempt: Attempt,
        steps: int | None,
        rules: ComparisonRules,
        timings: TimingClassifier,
        scrape: tuple[str, ...],
    ) -> None:
        """`steps` are an optimizer's where the attempt has fingerprints, and else logged ones."""
        self._stored, self._scrape = stored, scrape
        self._rules, self._timings = rules, timings
        recorded = result_of(stored, scrape, attempt)
        self._metrics, weights = judged_metrics(recorded, rules), recorded.weights
        steps = attempt.stopped_after_step if steps is None else steps
        self._is_partial = steps is not None or attempt.ending.is_cut_short
        #: None if the Trial is to run to its end.
        self.stop_step = steps
        #: The optimizer step after which a Trial can stop by itself.
        self.last_step = steps if _trains_once(recorded) else None
        if steps is not None and (last := max(last_step(own) or 0 for own in weights.values())):
            weights = {n: [one for one in own if one.step <= steps] for n, own in weights.items()}
            steps = to_logged_steps(self._metrics, steps, last)
        self.recorded = recorded._replace(weights=weights)
        self._step_limit = (
            step_limit_of(self._metrics, steps) if self._metrics and steps != 0 else None
        )
        #: The last step with a fingerprint that the Trial must come to, on each rank.
        self._ends = {n: end for n, own in weights.items() if (end := last_step(own)) is not None}
        self._has_overrun = False

    @property
    def has_evidence(self) -> bool:
        has_outputs = not self._is_partial and any(self.recorded.outputs.values())
        return bool(self._metrics) or any(self.recorded.weights.values()) or has_outputs

    @property
    def lacks_stop_point(self) -> bool:
        """Whether the Trial must be stopped early, and no metric or fingerprint says when."""
        return self._is_partial and self._step_limit is None and not self._ends

    @property
    def steps(self) -> int | None:
        """The recorded run's optimizer steps if it has fingerprints, and else its logged steps."""
        logged = count_steps(self._metrics) if self._metrics else None
        return max(self._ends.values(), default=None) or logged

    def steps_of(self, stored: StoredRun) -> int:
        """How many steps a Trial took."""
        return steps_of(self._read(stored))

    def _read(self, stored: StoredRun) -> Result:
        return in_the_order_of(self.recorded, result_of(stored, self._scrape, stored.run.last))

    def should_stop(self, folder: str, progress: Progress, *, allow_overrun: bool = False) -> bool:
        """Whether the Trial whose run is in `folder` has come far enough, or much too far.

        `judge` then knows which it was. With `allow_overrun`, only the first counts.
        """
        stored = read_run(folder, with_files=False)
        attempt, step_limit = stored.run.last, self._step_limit
        if attempt.left_sandbox or attempt.ending.time:  # A sweep has ended once its job has.
            return True
        tried = self._read(stored)
        allowed = _OVERRUN
        if step_limit:
            lead = step_limit.lead_metric
            done, total = len(tried.metrics.get(lead, ())), step_limit.counts[lead]
            if done and have_other_steps(tried.metrics[lead], self._metrics[lead]):
                allowed = _OVERRUN_AT_OTHER_STEPS
        else:
            done, total = last_step(tried.weights.get(0, ())) or 0, self._ends.get(0, 0)
        progress.update("Running", min(done, total), total)
        # One that goes on past the run's end has diverged, and might never end.
        is_far_past = total > 0 and done > allowed * total + 10
        self._has_overrun = is_far_past and not (self._is_partial or allow_overrun)
        return self._has_overrun or self._is_reached(tried, stored)

    def has_reached(self, stored: StoredRun) -> bool:
        """Whether the Trial has come to where it was to be stopped."""
        return self._is_reached(self._read(stored), stored)

    def has_diverged(self, stored: StoredRun, unsure: tuple[str, ...]) -> bool:
        """Whether a Trial that has not come to its end is sure not to be identical.

        Of the metrics that are `unsure`, only the whole curves can tell.
        """
        if self._is_reached(
            tried := self._read(stored), stored
        ):  # What lies beyond does not count.
            return False
        rules = self._rules._replace(ignore=(*self._rules.ignore, *unsure))
        return has_diverged(self.recorded, tried, rules, is_whole=not self._is_partial)

    def _is_reached(self, tried: Result, stored: StoredRun) -> bool:
        if (stopped := stored.run.last.stopped_after_step) is not None:
            return self.last_step is not None and stopped >= self.last_step
        steps = {rank: last_step(tried.weights.get(rank, ())) for rank in self._ends}
        has_weights = all(step is not None and step >= self._ends[n] for n, step in steps.items())
        has_metrics = self._step_limit is None or self._step_limit.is_reached(tried.metrics)
        return self._is_partial and has_metrics and has_weights

    def results(self, stored: StoredRun) -> tuple[Result, Result]:
        """The recorded Result and the Trial's, as far as they are to be compared."""
        return self._compared(stored)[0]

    def judge(self, stored: StoredRun) -> tuple[Judgement, bool]:
        """The verdict, and whether the Trial came so far that how it ended does not matter."""
        results, is_reached = self._compared(stored)
        judgement = compare_results(*results, self._rules)
        judgement = with_other_printed(judgement, (self._stored, stored), results, self._rules)
        return judgement, is_reached or self._has_overrun

    def judge_metrics(self, stored: StoredRun) -> Judgement:
        """As `judge`, but with no look at the printed numbers that are no metrics."""
        return compare_results(*self.results(stored), self._rules)

    def _compared(self, stored: StoredRun) -> tuple[tuple[Result, Result], bool]:
        recorded, tried = self.recorded, self._read(stored)
        is_reached = self._is_reached(tried, stored)
        if self._is_partial:
            recorded, tried = truncate_results(
                recorded, tried, self._step_limit, is_reached=is_reached
            )
            tried = tried._replace(is_partial=is_reached)
        elif self._has_overrun:
            recorded, tried = (one._replace(ending=FINISHED) for one in (recorded, tried))
        return self._timings.classify((self._stored, stored), (recorded, tried)), is_reached


def _trains_once(result: Result) -> bool:
    """Whether one program does all the training, so that a step's number is unambiguous."""
    fingerprints = [one for own in result.weights.values() for one in own]
    return last_step(fingerprints) is not None and not any(one.stage for one in fingerprints)
