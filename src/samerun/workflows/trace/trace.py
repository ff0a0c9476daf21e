"""Replays two runs up to the first step that differs, and finds the operation that begins it."""

from collections.abc import Iterator, Sequence
from typing import Literal

from ...analysis.results.real_steps import FIRST_OPTIMIZER
from ...analysis.trace.explain import explanations
from ...analysis.trace.finding import Finding, first_difference
from ...analysis.trace.steps import (
    agree_through,
    first_differing_steps,
    has_step,
    of_optimizers,
    step_in_one_order,
    step_of_the_cause,
    steps_taken,
)
from ...model.change import Change
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.operations import TraceRequest
from ...model.progress import Progress
from ...model.result import ComparisonRules, Judgement, Weights
from ...runs.open import StoredRun
from ...trials.trial import TrialRunner
from ..diff.diff import diff
from ..noise import could_act_later
from ..search.space import SearchOptions, SearchSpace
from .beyond_noise import measure_noise, step_beyond
from .replays import REPEATS, CannotTraceError, StepReplay, Subject, by_real_steps, replay_to_step
from .source_lines import source_lines
from .unrepeated import unrepeated_among

#: How a traced step compares with the record: bit for bit, not at all since repeats differ too,
#: only without tracing, or not even then.
Fidelity = Literal["exact", "noisy", "changed-by-tracing", "not-reproduced"]

_BISECT = "`samerun bisect` finds the change that did it"
_OTHER_ORDER = (
    "the optimizers take turns in another order in each run, so their operations cannot be lined up"
)


class TracePlan(NamedTuple):
    runs: tuple[StoredRun, StoredRun]
    options: SearchOptions
    judgement: Judgement
    changes: list[Change]
    weights: tuple[Weights, Weights]
    #: As in `Subject`.
    steps_before: tuple[int, int]
    step: int | None


class TraceAnswer(NamedTuple):
    a: StoredRun
    b: StoredRun
    #: Of the two records.
    judgement: Judgement
    verdict: Literal["found", "identical", "unverified"] = "unverified"
    #: The step that was traced, if it came to that.
    request: TraceRequest | None = None
    finding: Finding | None = None
    #: The text of the lines that the finding names, by side and location.
    lines: dict[tuple[int, str], str] = {}
    #: Of another output from equal inputs: what could explain that.
    explanations: tuple[Change, ...] = ()
    #: Nothing stands out from the noise, so the finding is where repeats of one run part.
    is_noise: bool = False
    setting: str | None = None
    fidelity: tuple[Fidelity, ...] = ()
    #: The ids of the traced runs of each side.
    trials: tuple[tuple[str, ...], ...] = ()
    ranks: int = 1
    unrestored: tuple[Change, ...] = ()
    problem: str | None = None
    fix: str | None = None
    gaps: tuple[Gap, ...] = ()


def plan_trace(a: StoredRun, b: StoredRun, options: SearchOptions, step: int | None) -> TracePlan:
    """Raises for a mistake in the request. Nothing is run."""
    found = diff(a.folder, b.folder, rules=ComparisonRules(rtol=0))
    resumed = found.judgement.resumed
    before_a, before_b = (
        (resumed.steps_before or 0) if resumed and resumed.side == side else 0 for side in "ab"
    )
    weights = by_real_steps(a, before_a), by_real_steps(b, before_b)
    for stored, own, before in zip((a, b), weights, (before_a, before_b), strict=True):
        taken, label = steps_taken(own, FIRST_OPTIMIZER), stored.run.label
        if step and 0 < taken < step and not stored.run.last.ending.is_cut_short:
            raise SamerunError(f"--step {step}: {label} ended after step {taken:,}")
        if step and step <= before:
            raise SamerunError(f"--step {step}: {label} resumed after step {before:,}")
    return TracePlan(
        (a, b), options, found.judgement, found.changes, weights, (before_a, before_b), step
    )


def trace(plan: TracePlan, runner: TrialRunner, progress: Progress) -> TraceAnswer:
    answer = TraceAnswer(*plan.runs, plan.judgement, gaps=plan.judgement.gaps)
    if plan.judgement.verdict == "identical" and plan.step is None:
        return answer._replace(verdict="identical")
    try:
        _check_that_it_applies(plan)
        return _Tracer(plan, runner, progress).run(answer)
    except CannotTraceError as error:
        return answer._replace(problem=error.problem, fix=error.fix)


def _check_that_it_applies(plan: TracePlan) -> None:
    resumed = plan.judgement.resumed
    if resumed and resumed.is_one_sided and not any(plan.steps_before):
        raise CannotTraceError("one run resumed from a checkpoint, and at which step is not known")
    instead = f"{_BISECT}, for any program"
    for stored, weights in zip(plan.runs, plan.weights, strict=True):
        attempt, label = stored.run.last, stored.run.label
        if attempt.setup.torch is None and not any(weights.values()):
            raise CannotTraceError(
                f"trace follows PyTorch's operations, and {label} ran none", instead
            )
        if not attempt.has_torch_steps and (
            libraries := " and ".join(attempt.setup.library_settings)
        ):
            problem = (
                f"trace follows the steps of torch.optim, and {label} trained with {libraries}"
            )
            raise CannotTraceError(problem, instead)
        if attempt.trains_concurrently:
            problem = f"trace follows one program, and {label} trained with several at once"
            raise CannotTraceError(problem, f"record one of them alone; {_BISECT}")
        if attempt.setup.fingerprint_every == 0 and plan.step is None:
            problem = f"{label} was recorded without fingerprints, so no step is known to differ"
            raise CannotTraceError(problem, "name a step with --step N")
        if attempt.setup.fingerprint_every != 0 and not of_optimizers(weights):
            problem = f"trace follows the steps of torch.optim, and {label} took no step with it"
            raise CannotTraceError(problem, instead)


class _Tracer:
    def __init__(self, plan: TracePlan, runner: TrialRunner, progress: Progress) -> None:
        self._plan, self._runner, self._progress = plan, runner, progress
        a, b = plan.runs
        self._spaces = SearchSpace(a, b, plan.options), SearchSpace(b, a, plan.options)
        trials = (one.trial({})._replace(resources=one.resources) for one in self._spaces)
        self._subjects = [
            Subject(trial, stored.run.last, stored.run.label, before)
            for trial, stored, before in zip(trials, plan.runs, plan.steps_before, strict=True)
        ]
        #: The weights of each side's Trial without tracing, if it has had one.
        self._untraced: dict[int, Weights] = {}

    def run(self, answer: TraceAnswer) -> TraceAnswer:
        """Where the first step shows only noise, a change may still begin to act in a later one."""
        plan, first = self._plan, self._trace_step(answer, self._choose_step())
        if not (first.is_noise and plan.step is None and could_act_later(plan.changes)):
            return first
        noise = measure_noise(plan.runs, self._subjects, self._runner, self._progress)
        answer = answer._replace(judgement=answer.judgement.with_noise(noise))
        if (step := step_beyond(noise)) and first.request and step > first.request.step:
            return self._trace_step(answer, TraceRequest(step))
        return first._replace(judgement=answer.judgement)

    def _trace_step(self, answer: TraceAnswer, request: TraceRequest) -> TraceAnswer:
        request = request._replace(step=max(request.step, max(self._plan.steps_before) + 1))
        changes = self._plan.changes
        sides = [[one] for one in self._replay(self._subjects, request)]
        finding = _compare(sides)
        is_unexplained = (
            finding and finding.differs == "output" and not explanations(finding, changes)
        )
        if is_unexplained or not all(self._is_exact(n, sides[n][0], request) for n in (0, 1)):
            more = self._replay(self._subjects * (REPEATS - 1), request)
            sides = [[*own, *more[side::2]] for side, own in enumerate(sides)]
            finding = _compare(sides)
        fidelity = tuple(self._fidelity(side, own, request) for side, own in enumerate(sides))
        gaps = (*self._gaps(fidelity), *(g for own in sides for g in own[0].gaps))
        answer = answer._replace(
            request=request,
            fidelity=fidelity,
            trials=tuple(tuple(one.stored.run.info.id for one in own) for own in sides),
            ranks=len(sides[0][0].traces),
            unrestored=tuple(c for own in sides for c in own[0].result.unrestored if c.suspect),
            gaps=tuple(dict.fromkeys((*gaps, *self._spaces[0].gaps))),
        )
        spaces: Sequence[SearchSpace] = self._spaces
        if finding:
            answer = answer._replace(explanations=tuple(explanations(finding, changes)))
        elif "noisy" in fidelity:
            side = fidelity.index("noisy")
            if found := unrepeated_among(sides[side]):
                finding, spaces = found.finding, [spaces[side]] * 2
                answer = answer._replace(is_noise=True, setting=found.setting)
        weights = [self._plan.weights[0], *(one.weights for own in sides for one in own)]
        if finding and finding.operation.phase == "optimizer" and not step_in_one_order(weights):
            raise CannotTraceError(_OTHER_ORDER, _BISECT)
        if finding:
            answer = answer._replace(finding=finding, lines=source_lines(finding, spaces))
        return _with_verdict(
            answer, agree_through(sides[0][0].weights, sides[1][0].weights, request)
        )

    def _replay(
        self, subjects: Sequence[Subject], request: TraceRequest, *, is_traced: bool = True
    ) -> list[StepReplay]:
        return replay_to_step(subjects, request, self._runner, self._progress, is_traced=is_traced)

    def _choose_step(self) -> TraceRequest:
        plan = self._plan
        steps = first_differing_steps(*plan.weights)
        if plan.step:
            return TraceRequest(plan.step)
        if step := step_beyond(plan.judgement.noise):
            return TraceRequest(step)
        if step := step_of_the_cause(plan.judgement.divergence, steps):
            return TraceRequest(step, steps.optimizer) if steps else TraceRequest(step)
        if steps is None:
            raise _weights_are_equal(plan)
        if max(steps.first, max(plan.steps_before) + 1) < steps.last:
            request = TraceRequest(steps.last, steps.optimizer)
            replays = self._replay(self._subjects, request, is_traced=False)
            self._untraced = {side: one.weights for side, one in enumerate(replays)}
            steps = first_differing_steps(*self._untraced.values()) or steps
        return TraceRequest(steps.last, steps.optimizer)

    def _untraced_weights(self, side: int, request: TraceRequest) -> Weights:
        if not has_step(self._untraced.get(side, {}), request):
            (replay,) = self._replay([self._subjects[side]], request, is_traced=False)
            self._untraced[side] = replay.weights
        return self._untraced[side]

    def _is_exact(self, side: int, replay: StepReplay, request: TraceRequest) -> bool:
        """Where the record has no fingerprint of the step, a Trial without tracing stands in."""
        recorded = self._plan.weights[side]
        if not agree_through(recorded, replay.weights, request):
            return False
        if has_step(recorded, request):
            return True
        untraced = self._untraced_weights(side, request)
        is_as_recorded = first_differing_steps(recorded, untraced) is None
        return is_as_recorded and agree_through(untraced, replay.weights, request)

    def _fidelity(self, side: int, replays: list[StepReplay], request: TraceRequest) -> Fidelity:
        if not all(agree_through(replays[0].weights, one.weights, request) for one in replays[1:]):
            return "noisy"
        if self._is_exact(side, replays[0], request):
            return "exact"
        untraced = self._untraced_weights(side, request)
        is_as_recorded = first_differing_steps(self._plan.weights[side], untraced) is None
        return "changed-by-tracing" if is_as_recorded else "not-reproduced"

    def _gaps(self, fidelity: Sequence[Fidelity]) -> Iterator[Gap]:
        for subject, own in zip(self._subjects, fidelity, strict=True):
            if own == "changed-by-tracing":
                why = (
                    "tracing changed its weights, as it does for a few of torch's operators; "
                    "an operation that differs only without tracing is not seen"
                )
                yield Gap("trial", f"the traced step of {subject.label}", why)


def _compare(sides: list[list[StepReplay]]) -> Finding | None:
    return first_difference(*([one.traces for one in own] for own in sides))


def _weights_are_equal(plan: TracePlan) -> CannotTraceError:
    divergence = plan.judgement.divergence
    if divergence and divergence.parameter:
        where = "only where no optimizer of the first training program has a fingerprint"
        return CannotTraceError(f"{divergence.parameter} differs, but {where}", _BISECT)
    problem = "the weights are equal at every step that both runs have a fingerprint of"
    if divergence and divergence.metric and plan.judgement.finding == "value":
        problem += f", so {divergence.metric} differs by something other than training"
    return CannotTraceError(problem, f"{_BISECT}; --step N traces a step all the same")


def _with_verdict(answer: TraceAnswer, are_weights_equal: bool) -> TraceAnswer:
    runs = zip((answer.a, answer.b), answer.fidelity, strict=True)
    if lost := [stored.run.label for stored, own in runs if own == "not-reproduced"]:
        problem = f"the replay of {' and of '.join(lost)} does not give the recorded weights"
        return answer._replace(problem=problem, fix="`samerun replay` says what was not restored")
    if answer.finding:
        return answer._replace(verdict="found")
    if are_weights_equal and set(answer.fidelity) == {"exact"}:
        return answer._replace(verdict="identical")
    if are_weights_equal:
        return answer._replace(problem="the two steps are equal while they are traced")
    return answer._replace(problem="the weights differ, but no traced operation leads to that")
