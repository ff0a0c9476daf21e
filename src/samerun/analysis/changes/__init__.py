"""The Changes between two attempts' Setups: one per cause, the likeliest cause first."""

import re

from ...model.change import Change
from ...model.run import Attempt
from . import arguments, derived, files, inputs, packages, training, variables, world
from .pair import OUTPUT_PATH, Likelihood, Pair, ReadText
from .revisions import by_revision

_SAYS_WHERE = re.compile(r"(?i)out|dir|path|file|folder|save|log|ckpt|checkpoint|dest|result|^-?o$")


def find_changes(a: Attempt, b: Attempt, read_text: ReadText, *, diverged: bool) -> list[Change]:
    pair = Pair(a, b, read_text)
    ranked = [
        *arguments.changes(pair),
        *files.changes(pair),
        *packages.changes(pair),
        *inputs.changes(pair),
        *variables.launch_changes(pair),
        *world.python_changes(pair),
        *world.machine_changes(pair),
    ]
    # In two rounds, since a config can follow from an argument that follows from something else.
    ranked = derived.attach(
        pair, ranked, [*arguments.own_changes(pair), *variables.own_changes(pair)]
    )
    ranked = derived.attach(pair, ranked, list(derived.config_changes(pair)))
    ranked = derived.attach(pair, ranked, list(training.changes(pair)))
    if a.setup.config and b.setup.config:  # An argument that left the config as it was.
        ranked = [
            (Likelihood.UNKNOWN if c.kind == "argument" and not c.effects else r, c)
            for r, c in ranked
        ]

    def is_unexplained() -> bool:
        return diverged and not any(change.suspect for _, change in ranked)

    if is_unexplained():
        ranked = [(likelihood, _reconsidered(change)) for likelihood, change in ranked]
    ranked += world.seed_changes(pair, suspect=is_unexplained())
    ranked.sort(key=lambda item: (not item[1].suspect, item[0]))
    return by_revision([change for _, change in ranked], a.setup, b.setup)


def _reconsidered(change: Change) -> Change:
    """`--model vit` may name the folder of the outputs, and do more than that."""
    if change.cleared == OUTPUT_PATH and not _SAYS_WHERE.search(change.name):
        return change._replace(suspect=True, cleared=None)
    return change
