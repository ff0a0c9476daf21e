"""Runs Trials up to one optimizer step, with or without a trace of that step."""

import os
from collections.abc import Sequence

from ...analysis.results.real_steps import FIRST_OPTIMIZER
from ...analysis.trace.finding import Traces
from ...analysis.trace.steps import has_step, steps_taken
from ...model.gap import Gap, of_kind
from ...model.named_tuple import NamedTuple
from ...model.operations import TraceRequest
from ...model.progress import Progress
from ...model.result import Weights
from ...model.run import Attempt
from ...runs.open import StoredRun, read_run
from ...runs.result import weights_of
from ...store.operations import read_trace
from ...trials.diagnosis import connection_gaps, likely_fix
from ...trials.trial import Trial, TrialResult, TrialRunner
from ...trials.validity import find_problem

#: Two repeats may agree by luck, and then say too little of the noise.
REPEATS = 3
_ONLY_FOR_REPLAY = ("--into", "--with", "--env")


class CannotTraceError(Exception):
    """Why there is no answer, and what might help."""

    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(problem)
        self.problem, self.fix = problem, fix


class Subject(NamedTuple):
    """A Trial that repeats a run, and that run's record."""

    trial: Trial
    recorded: Attempt
    label: str
    #: Of a resumed run: the steps up to its checkpoint, which its own count leaves out.
    steps_before: int = 0


class StepReplay(NamedTuple):
    stored: StoredRun
    result: TrialResult
    weights: Weights
    #: Empty unless it was traced.
    traces: Traces

    @property
    def gaps(self) -> list[Gap]:
        gaps = [*self.result.gaps, *connection_gaps(self.stored.run.last)]
        ranks = {rank for rank, own in self.weights.items() if own}
        for rank in sorted(ranks - self.traces.keys()) if self.traces else ():
            gaps.append(Gap("trial", f"the operations of rank {rank}", "it did not end the step"))
        if omitted := sum(trace.omitted for trace in self.traces.values()):
            gaps.append(Gap("trial", f"{omitted:,} operations", "there were too many to trace all"))
        return gaps


def replay_to_step(
    subjects: Sequence[Subject],
    request: TraceRequest,
    runner: TrialRunner,
    progress: Progress,
    *,
    is_traced: bool = True,
) -> list[StepReplay]:
    """A Trial of each subject, with a fingerprint of every step. Raises if one does not count."""
    trials = [_trial_of(subject, request, is_traced=is_traced) for subject in subjects]

    def is_past_the_step(index: int, folder: str) -> bool:
        """A Trial stops by itself, except at a step of a later optimizer."""
        if is_traced or trials[index].last_step is not None:
            return False
        stored = read_run(folder, with_files=False)
        weights = by_real_steps(stored, subjects[index].steps_before)
        return steps_taken(weights, request.optimizer) > request.step

    labels = " and ".join(dict.fromkeys(one.label for one in subjects))
    what = (
        f"Tracing step {request.step:,} of" if is_traced else f"Replaying {request.step:,} steps of"
    )
    progress.update(f"{what} {labels}", 0, len(trials))
    replays = {}
    for index, result in runner.run_all(trials, is_past_the_step):
        replays[index] = _checked(subjects[index], result, request, is_traced=is_traced)
        progress.update(f"{what} {labels}", len(replays), len(trials))
    return [replays[index] for index in range(len(trials))]


def _trial_of(subject: Subject, request: TraceRequest, *, is_traced: bool) -> Trial:
    own = request._replace(step=request.step - subject.steps_before)
    return subject.trial._replace(
        setup=subject.trial.setup._replace(fingerprint_every=1),
        name=f"trace {subject.label}",
        trace=own if is_traced else None,
        last_step=own.step if not is_traced and own.optimizer == FIRST_OPTIMIZER else None,
    )


def by_real_steps(stored: StoredRun, steps_before: int) -> Weights:
    """The fingerprints of its last attempt. Where another optimizer stood is not known."""
    weights = weights_of(stored, stored.run.last, [])
    if not steps_before:
        return weights
    return {
        rank: [one.after(steps_before) for one in own if one.of == FIRST_OPTIMIZER]
        for rank, own in weights.items()
    }


def _checked(
    subject: Subject, result: TrialResult, request: TraceRequest, *, is_traced: bool
) -> StepReplay:
    if result.folder is None:
        raise CannotTraceError(
            f"{subject.label} could not be rebuilt: {result.problem}", result.fix
        )
    stored = read_run(result.folder, with_files=False)
    tried, recorded = stored.run.last, subject.recorded
    weights = by_real_steps(stored, subject.steps_before)
    is_reached = has_step(weights, request)
    problem = find_problem(
        result, stored, setup=subject.trial.setup, recorded=[recorded], was_stopped=is_reached
    )
    if problem:
        fix = likely_fix(recorded, tried, result.tail, result.unrestored, os.path.exists)
        if any(option in fix for option in _ONLY_FOR_REPLAY):
            fix = f"see whether `samerun replay` works for {subject.label}; if so, tracing broke it"
        what = f"the replay of {subject.label} ({stored.run.info.id}) did not count: {problem.what}"
        raise CannotTraceError(what, problem.fix or fix)
    if is_traced and not is_reached:
        raise CannotTraceError(f"the replay of {subject.label} ended before step {request.step:,}")
    traces = _traces_of(stored) if is_traced else {}
    if is_traced and not (
        traces and all(any(o.outputs for o in t.operations) for t in traces.values())
    ):
        why = next((g.why for g in of_kind(tried.gaps, "trial") if "traced" in g.what), None)
        raise CannotTraceError(
            f"the operations of {subject.label} were {why or 'not seen, as in another thread'}"
        )
    return StepReplay(stored, result, weights, traces)


def _traces_of(stored: StoredRun) -> Traces:
    folder = stored.attempt_folder(stored.run.last)
    found = ((p.rank, read_trace(os.path.join(folder, p.name))) for p in stored.run.last.processes)
    return {rank: trace for rank, trace in found if trace}
