"""Changes to environment variables."""

from collections.abc import Iterator

from ...model.change import Change
from ...model.setup import Setup
from ..variable_names import (
    at_launch,
    changes_numbers,
    in_effect,
    is_of_a_scheduler,
    is_of_a_terminal,
)
from .pair import OUTPUT_PATH, Likelihood, Pair, Ranked, change, differing


def launch_changes(pair: Pair) -> Iterator[Ranked]:
    """Of the variables that the command was given."""
    a, b = pair.a.setup, pair.b.setup
    for name, old, new in differing(at_launch(a), at_launch(b)):
        likelihood = Likelihood.NUMERIC if changes_numbers(name) else Likelihood.UNKNOWN
        yield likelihood, _change(pair, name, old, new)


def own_changes(pair: Pair) -> Iterator[Change]:
    """Of the variables that the command or the training process set for itself."""
    a, b = pair.a.setup, pair.b.setup
    told = {name for name, _, _ in differing(at_launch(a), at_launch(b))}
    for name, old, new in differing(in_effect(a), in_effect(b)):
        if name not in told:
            yield _change(pair, name, old, new, detail="set by the command itself")


def _change(pair: Pair, name: str, old: str | None, new: str | None, **more: str) -> Change:
    cleared = None
    if any(name in side.staged_variables for side in pair.sides):
        cleared = "set to keep a trial to its own folder"
    elif is_of_a_terminal(name):
        cleared = "a terminal's variable"
    elif is_of_a_scheduler(name):
        cleared = "a scheduler's variable"
    elif _without_places(pair.a.setup, old) == _without_places(pair.b.setup, new):
        cleared = "it names the environment or a source, which are compared themselves"
    elif pair.are_output_paths(old, new):
        cleared = OUTPUT_PATH
    return change("variable", name, old, new, cleared, **more)


def _without_places(setup: Setup, value: str | None) -> list[str]:
    """A value, less what only says where the environment and the sources lie."""
    prefix = setup.python.prefix if setup.python else None
    entries = [] if value is None else value.split(":")
    entries = [entry for entry in entries if not prefix or entry not in (prefix, f"{prefix}/bin")]
    for number, source in enumerate(setup.sources):
        entries = [entry.replace(source.path, f"\0{number}") for entry in entries]
    return entries
