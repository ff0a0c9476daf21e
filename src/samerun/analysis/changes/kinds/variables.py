"""Changes to environment variables."""

from collections.abc import Callable, Iterator

from ....model.change import Change
from ....model.setup import Setup
from ...variable_names import (
    at_launch,
    changes_numbers,
    in_effect,
    is_of_a_count,
    is_of_a_rank,
    is_of_a_scheduler,
    is_of_a_size,
    is_of_a_terminal,
    is_plumbing,
)
from ..pair import LAUNCHERS, OUTPUT_PATH, Pair, Ranked, Suspicion, change, differing

#: torch sets it to its default as soon as an optimizer is made.
_SET_BY_TORCH = "TORCHINDUCTOR_CACHE_DIR"
_WITHHELD = "a Trial does not get it, since it could then wait for other tasks"


def launch_changes(pair: Pair) -> Iterator[Ranked]:
    """Of the variables that the command was given."""
    for name, old, new in _differing(pair, at_launch):
        found = _change(pair, name, old, new)
        is_incidental = is_of_a_terminal(name) or is_of_a_scheduler(name)
        if (
            found.suspect
            and (is_of_a_size(name) or not is_incidental)
            and pair.names_variable(name)
        ):
            yield Suspicion.USED, found
        else:
            yield Suspicion.NUMERIC if changes_numbers(name) else Suspicion.UNKNOWN, found


def own_changes(pair: Pair) -> Iterator[Change]:
    """Of the variables that the command or the training process set for itself."""
    told = {name for name, _, _ in _differing(pair, at_launch)}
    for name, old, new in _differing(pair, in_effect):
        if name not in told and name != _SET_BY_TORCH:
            is_withheld = is_of_a_count(name) and new is None and pair.b.setup.sandbox_variables
            detail = _WITHHELD if is_withheld else "set by the command itself"
            yield _change(pair, name, old, new, detail=detail)


def _differing(
    pair: Pair, variables_of: Callable[[Setup], dict[str, str]]
) -> Iterator[tuple[str, str | None, str | None]]:
    """What samerun set, or was told, is no change of the user's."""
    staged = {name for side in pair.sides for name in side.setup.sandbox_variables}
    for name, old, new in differing(variables_of(pair.a.setup), variables_of(pair.b.setup)):
        if name not in staged and not name.startswith("SAMERUN_"):
            yield name, old, new


def _change(pair: Pair, name: str, old: str | None, new: str | None, **more: str) -> Change:
    cleared = None
    owner = "terminal" if is_of_a_terminal(name) else "scheduler" if is_of_a_scheduler(name) else ""
    is_identity = owner and not is_of_a_size(name)
    is_of_ranks = is_of_a_rank(name) and any(side.ranks for side in pair.sides)
    if is_plumbing(name) or (is_of_ranks and not changes_numbers(name)):
        cleared = LAUNCHERS
    elif owner and not pair.names_variable(name):
        cleared = f"a {owner}'s variable, which the run's code does not name"
    elif _without_places(pair.a.setup, old) == _without_places(pair.b.setup, new):
        cleared = "it only says where the environment, a source or temporary files lie"
    elif pair.are_output_paths(old, new) or (is_identity and pair.are_in_output_names(old, new)):
        cleared = OUTPUT_PATH
    return change("variable", name, old, new, cleared, **more)


def _without_places(setup: Setup, value: str | None) -> list[str]:
    """A value, less what only says where the environment, the sources and temporary files lie."""
    prefix = setup.python.prefix if setup.python else None
    entries = [] if value is None else value.split(":")
    entries = [entry for entry in entries if not prefix or entry not in (prefix, f"{prefix}/bin")]
    places = [source.path for source in setup.sources] + [setup.variables.get("TMPDIR") or "\0"]
    for number, place in enumerate(places):
        entries = [entry.replace(place, f"\0{number}") for entry in entries]
    return entries
