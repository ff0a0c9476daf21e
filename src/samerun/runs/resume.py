"""Follows a run's training from one attempt to the next."""

from collections.abc import Sequence

from ..analysis.results.real_steps import (
    FIRST_OPTIMIZER,
    StepCounts,
    can_be_shifted,
    initial_fingerprints,
    joined,
    shifted,
    steps_before,
)
from ..analysis.results.step_parts import differing_parts
from ..model.named_tuple import NamedTuple
from ..model.result import Result, Weights
from ..model.resume import RESTORED_PARTS, LostState, Start
from ..model.run import Attempt, RunRecord
from .checkpoints import checkpoints_of, continues_earlier


class Training(NamedTuple):
    """The last attempt that trained, how it began, and the fingerprints up to its end."""

    attempt: Attempt
    start: Start
    weights: Weights
    #: The number of the last attempt that began again with the very first weights, or else 0.
    restarted_in: int = 0


def training_of(run: RunRecord, attempts: Sequence[tuple[Attempt, Weights]]) -> Training:
    """Each of the `attempts` comes with its own fingerprints.

    A job that is restarted after its last step only loads its checkpoint, and changes nothing.
    """
    trained = [entry for entry in attempts if initial_fingerprints(entry[1])] or attempts[-1:]
    training = None
    for attempt, weights in trained:
        training = _continued(run, attempt, weights, training)
    assert training is not None
    if len(attempts) > len(trained):
        start = training.start
        has_beginning = start.has_beginning or training.attempt is not attempts[0][0]
        training = training._replace(start=start._replace(has_beginning=has_beginning))
    return training


def _continued(
    run: RunRecord, attempt: Attempt, weights: Weights, earlier: Training | None
) -> Training:
    trainer, checkpoints = attempt.trainer_resumed, checkpoints_of(run, attempt)
    is_usable = earlier and (earlier.start.has_real_steps or not earlier.start.is_resume)
    history = earlier.weights if earlier and is_usable else {}
    # A trainer's count is that of all its optimizers together.
    has_one_optimizer = len(initial_fingerprints(weights)) == 1
    known = {FIRST_OPTIMIZER: trainer.steps} if trainer and has_one_optimizer else {}
    before = steps_before(weights, history, known)
    if before:  # An optimizer may also have its count from earlier work of the same process.
        is_resume = any(before.values()) and bool(earlier or attempt.setup.inputs)
    else:
        is_resume = bool(trainer) or continues_earlier(run, attempt)
    start = Start(checkpoints, is_resume, before if is_resume else {})
    restarted_in = earlier.restarted_in if earlier else 0
    if not is_resume:
        return Training(attempt, start, weights, attempt.number if before else restarted_in)
    start = start._replace(
        has_beginning=earlier is not None
        and (earlier.start.has_beginning or not earlier.start.is_resume),
        partial_metrics=trainer.partial_metrics if trainer else (),
    )
    if not (earlier and can_be_shifted(weights, before)):
        return Training(attempt, start, weights, restarted_in)
    if not is_usable and can_be_shifted(earlier.weights, earlier.start.steps_before):
        history = shifted(earlier.weights, earlier.start.steps_before)
    real = shifted(weights, before)
    start = start._replace(has_real_steps=True, lost=_lost_state(history, real, before))
    return Training(attempt, start, joined(history, real, before), restarted_in)


def _lost_state(interrupted: Weights, resumed: Weights, before: StepCounts) -> LostState | None:
    """The steps that the interrupted attempt took after its checkpoint are taken once more.

    What goes into the first of them does not depend on rounding, so this holds for noisy runs too.
    """
    first = before[FIRST_OPTIMIZER] + 1
    for step, part in differing_parts(Result({}, interrupted), Result({}, resumed)):
        if (step <= first and part in RESTORED_PARTS) or part == "hyperparameters":
            return LostState(part, step)
    return None
