"""The Changes between two attempts' Setups: one per cause, the likeliest cause first."""

from ...model.change import Change
from ...model.run import Attempt
from . import arguments, derived, files, packages, variables, world
from .pair import Pair, ReadText


def find_changes(a: Attempt, b: Attempt, read_text: ReadText, *, diverged: bool) -> list[Change]:
    pair = Pair(a, b, read_text)
    ranked = [
        *arguments.changes(pair),
        *files.file_changes(pair),
        *packages.changes(pair),
        *variables.launch_changes(pair),
        *world.python_changes(pair),
        *world.machine_changes(pair),
    ]
    ranked += files.input_changes(pair)
    ranked = derived.attach(
        pair, ranked, [*derived.config_changes(pair), *variables.own_changes(pair)]
    )
    is_last_resort = diverged and not any(change.suspect for _, change in ranked)
    ranked += world.seed_changes(pair, suspect=is_last_resort)
    ranked.sort(key=lambda item: (not item[1].suspect, item[0]))
    return [change for _, change in ranked]
