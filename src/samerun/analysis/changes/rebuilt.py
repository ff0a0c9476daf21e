"""How a Trial differs from the Setup that it was given."""

from collections.abc import Iterator

from ...model.change import Change
from ...model.setup import Setup
from .kinds import arguments, inputs, machine, packages, python
from .pair import SetupPair


def environment_changes(wanted: Setup, rebuilt: Setup) -> Iterator[Change]:
    """Of the rebuilt environment and its machine. What only says where things lie is left out."""
    unused = tuple(package._replace(imported=False) for package in rebuilt.packages)
    pair = SetupPair(wanted, rebuilt._replace(packages=unused, watched=wanted.watched))
    for change in (*packages.find(pair), *python.find(pair), *machine.find(pair)):
        if change.suspect or change.cleared == packages.NOT_IMPORTED:
            yield change


def changes_while_running(pair: SetupPair) -> Iterator[Change]:
    """What shows only in the record of a Trial, which is side B: an input that the script reached
    by an absolute path of its own, and arguments that a shell script worked out anew."""
    yield from (c for c in inputs.find(pair) if c.suspect and None not in (c.a, c.b))
    if pair.a.command == pair.b.command:
        yield from (change for change in arguments.find_effects(pair) if change.suspect)
