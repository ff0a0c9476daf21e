"""How a rebuilt environment, and the machine that it is on, differ from an attempt's."""

from collections.abc import Iterator

from ...model.change import Change
from ...model.run import Attempt, Process
from ...model.setup import Setup
from .kinds import machine, packages
from .pair import Pair


def stock_changes(attempt: Attempt, found: Setup) -> Iterator[Change]:
    """What only says where things lie is left out."""
    stock = tuple(package._replace(imported=False) for package in found.packages)
    rebuilt = attempt._replace(setup=found, processes=(Process("", (), found.python, stock, {}),))
    pair = Pair(attempt, rebuilt)
    for _, change in packages.changes(pair):
        if change.suspect or change.cleared == packages.NOT_IMPORTED:
            yield change
    world_changes = (*machine.python_changes(pair), *machine.machine_changes(pair))
    yield from (change for _, change in world_changes if change.suspect)
