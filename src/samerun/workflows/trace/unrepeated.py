"""The operation at which repeats of one Setup part, for `check`."""

from collections.abc import Sequence

from ...analysis.trace.explain import deterministic_setting
from ...analysis.trace.finding import Finding, first_unrepeated
from ...model.named_tuple import NamedTuple
from ...model.operations import TraceRequest
from ...model.progress import Progress
from ...trials.trial import TrialRunner
from .replays import REPEATS, StepReplay, Subject, replay_to_step


class Unrepeated(NamedTuple):
    #: Where it `differs` in its `output`, the operation itself does not repeat. Anything else means
    #: that chance came in from outside torch's kernels, and there is no `setting`.
    finding: Finding
    setting: str | None
    #: The ids of the traced runs.
    trials: tuple[str, ...]


def find_unrepeated(
    subject: Subject,
    request: TraceRequest,
    runner: TrialRunner,
    progress: Progress,
    repeats: int = REPEATS,
) -> Unrepeated | None:
    """Traces one step several times. None if all agree. Raises `CannotTraceError`.

    `analysis.trace.steps.first_differing_steps` finds the step from two runs' weights.
    """
    return unrepeated_among(replay_to_step([subject] * repeats, request, runner, progress))


def unrepeated_among(replays: Sequence[StepReplay]) -> Unrepeated | None:
    if (finding := first_unrepeated([one.traces for one in replays])) is None:
        return None
    operation, setting = finding.origin or finding.operation, None
    if finding.differs == "output" or operation.kind == "collective":
        setting = deterministic_setting(operation, replays[0].stored.run.last.setup.torch)
    return Unrepeated(finding, setting, tuple(one.stored.run.info.id for one in replays))
