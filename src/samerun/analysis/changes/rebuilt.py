"""How a Trial differs from the Setup that it was given."""

from collections import Counter
from collections.abc import Iterator

from ...model.change import Change
from ...model.setup import Setup
from ..gpu_use import seen_gpus, used_cards
from .kinds import arguments, inputs, machine, packages, python, variables
from .pair import SetupPair


def environment_changes(wanted: Setup, rebuilt: Setup) -> Iterator[Change]:
    """Of the rebuilt environment and its machine. What only says where things lie is left out."""
    unused = tuple(package._replace(imported=False) for package in rebuilt.packages)
    rebuilt = rebuilt._replace(
        packages=unused, watched=wanted.watched, ranks_per_node=wanted.ranks_per_node
    )
    if _has_gpus_for(wanted, rebuilt):
        rebuilt = rebuilt._replace(used_gpus=wanted.used_gpus)
    pair = SetupPair(wanted, rebuilt)
    for change in (*packages.find(pair), *python.find(pair), *machine.find(pair)):
        if change.suspect or change.cleared == packages.NOT_IMPORTED:
            yield change


def _has_gpus_for(wanted: Setup, rebuilt: Setup) -> bool:
    """Whether it sees as many of each model as the run used. It may then lack the others."""
    had = {gpu.uuid: gpu.name for gpu in wanted.machine.gpus if gpu.uuid}
    used = Counter(had.get(one.uuid or "", one.name) for one in used_cards(wanted))
    seen = [gpu.name for gpu in seen_gpus(rebuilt)]
    # torch and the driver spell the name of an AMD GPU differently.
    is_alike = {*seen} == {gpu.name for gpu in seen_gpus(wanted)} and len({*seen}) == 1
    return used.total() <= len(seen) if is_alike else used <= Counter(seen)


def changes_while_running(pair: SetupPair) -> Iterator[Change]:
    """What shows only in the record of a Trial, which is side B: an input that the script reached
    by an absolute path of its own, and arguments that a shell script worked out anew."""
    yield from (c for c in inputs.find(pair) if c.suspect and None not in (c.a, c.b))
    if pair.a.command == pair.b.command:
        yield from (change for change in arguments.find_effects(pair) if change.suspect)


def could_follow_from_a_failure(change: Change) -> bool:
    """Whether a Trial that failed may only not have come so far as to read or set it."""
    if change.kind == "input":
        return not change.b
    is_set_in_code = change.kind in ("config", "seed", "torch", "loader", "ddp", "setting")
    return is_set_in_code or change.detail == variables.SET_BY_THE_COMMAND
