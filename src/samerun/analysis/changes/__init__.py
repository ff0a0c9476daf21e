"""The Changes between two attempts' Setups: one per cause, the likeliest cause first."""

from ...model.change import Change
from ...model.result import Judgement
from ...model.run import Attempt
from ..used_code import UsedCode
from . import effects as derived
from .hf_revisions import by_revision
from .kinds import arguments, files, inputs, machine, packages, seeds, torch, variables
from .pair import Pair, ReadText
from .ranking import in_order, reconsidered

_NOT_JUDGED = Judgement("unverified")


def find_changes(
    a: Attempt,
    b: Attempt,
    read_text: ReadText = lambda *_: None,
    code: tuple[UsedCode, ...] = (),
    judgement: Judgement = _NOT_JUDGED,
) -> list[Change]:
    """How the Results differ, by the `judgement`, bears on what is a suspect and in what order."""
    pair = Pair(a, b, read_text, code)
    ranked = [
        *arguments.changes(pair),
        *files.changes(pair),
        *packages.changes(pair),
        *inputs.changes(pair),
        *variables.launch_changes(pair),
        *machine.python_changes(pair),
        *machine.machine_changes(pair),
    ]
    # In two rounds, since a config can follow from an argument that follows from something else.
    ranked = derived.attach(
        pair, ranked, [*arguments.own_changes(pair), *variables.own_changes(pair)]
    )
    ranked = derived.attach(pair, ranked, list(derived.config_changes(pair)))
    ranked = derived.attach(pair, ranked, list(torch.changes(pair)))
    ranked += seeds.changes(pair, results_differ=judgement.differs)
    if judgement.differs and not any(change.could_explain for _, change in ranked):
        ranked = [(suspicion, reconsidered(change)) for suspicion, change in ranked]
    ordered = in_order(pair, ranked, is_training_same=judgement.is_training_same)
    return by_revision(ordered, a.setup, b.setup)
