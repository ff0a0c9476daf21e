"""Changes to environment variables."""

import re
from collections.abc import Callable, Iterator, Mapping

from ....model.change import Change, Edits, SetupPart, Suspicion
from ....model.gpus import GPU_VARIABLES, is_hiding
from ....model.paths import is_site_folder
from ....model.setup import Setup, updated
from ...variable_names import (
    at_launch,
    changes_numbers,
    in_effect,
    is_of_a_count,
    is_of_a_rank,
    is_of_a_scheduler,
    is_of_a_size,
    is_of_a_terminal,
    is_of_the_machine,
    is_of_the_moment,
    is_plumbing,
    is_sameruns_own,
)
from ..pair import LAUNCHERS, OUTPUT_PATH, SetupPair, change, differing
from . import ChangeKind
from .seeds import HASH_SEED

#: torch sets them to their defaults: the first as soon as an optimizer is made, and the last two
#: only if it compiles a kernel that is not in its cache.
_SET_BY_TORCH = (
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"),
    *("TRITON_PTXAS_PATH", "TRITON_LIBDEVICE_PATH"),
)
#: Lightning's `seed_everything` puts its seed there, and that seed is a Change of its own.
_COPY_OF_A_SEED = "PL_GLOBAL_SEED"
SET_BY_THE_COMMAND = "set by the command itself"
_WITHHELD = "a trial does not get it, since it could then wait for other tasks"
_ONLY_CARDS = "it only says which GPUs the run was given; their number and model are compared"


def find(pair: SetupPair) -> Iterator[Change]:
    """Of the variables that the command was given."""
    for name, old, new in _differing(pair, at_launch):
        yield _change(pair, name, old, new)._replace(edits=_edits(pair, name, old, new))


def find_effects(pair: SetupPair) -> Iterator[Change]:
    """Of the variables that the command or the training process set for itself."""
    told = {name for name, _, _ in _differing(pair, at_launch)}
    for name, old, new in _differing(pair, in_effect):
        if name not in told and name not in (*_SET_BY_TORCH, _COPY_OF_A_SEED):
            is_withheld = is_of_a_count(name) and new is None and pair.b.sandbox_variables
            detail = _WITHHELD if is_withheld else SET_BY_THE_COMMAND
            yield _change(pair, name, old, new, detail=detail)


def apply(setup: Setup, values: Mapping[str, str | None]) -> Setup:
    return setup._replace(variables=updated(at_launch(setup), values), launch_variables={})


def _edits(pair: SetupPair, name: str, old: str | None, new: str | None) -> Edits:
    """A Trial takes the variables of the machine and of the moment from the present."""
    new = pair.moved_to_a(new)
    given = [None if value and is_of_the_moment(name, value) else value for value in (old, new)]
    if is_of_the_machine(name) or given[0] == given[1]:
        return {}
    edits: dict[SetupPart, object] = {SetupPart("variable", name): new}
    if name == "PYTHONHASHSEED" and "hash" in pair.b.seeds:
        edits[HASH_SEED] = pair.b.seeds["hash"]
    return edits


def _differing(
    pair: SetupPair, variables_of: Callable[[Setup], dict[str, str]]
) -> Iterator[tuple[str, str | None, str | None]]:
    """What samerun set, or was told, is no change of the user's."""
    own = {name for side in pair.sides for name in side.sandbox_variables}
    for name, old, new in differing(variables_of(pair.a), variables_of(pair.b)):
        if name not in own and not is_sameruns_own(name):
            yield name, old, new


def _change(pair: SetupPair, name: str, old: str | None, new: str | None, **more: str) -> Change:
    cleared = None
    owner = "terminal" if is_of_a_terminal(name) else "scheduler" if is_of_a_scheduler(name) else ""
    is_identity = owner and not is_of_a_size(name)
    is_of_ranks = is_of_a_rank(name) and pair.has_ranks
    if is_plumbing(name) or (is_of_ranks and not changes_numbers(name)):
        cleared = LAUNCHERS
    elif name in GPU_VARIABLES:
        cleared = _ONLY_CARDS if _only_picks_cards(pair, name, old, new) else None
    elif owner and not pair.names_variable(name):
        cleared = f"a {owner}'s variable, which the run's code does not name"
    elif _without_places(pair.a, old) == _without_places(pair.b, new):
        cleared = "it only says where the environment, a source or temporary files lie"
    elif pair.are_output_paths(old, new) or (is_identity and pair.are_in_output_names(old, new)):
        cleared = OUTPUT_PATH
    if not (cleared or is_identity) and pair.names_variable(name):
        suspicion = Suspicion.USED
    else:
        suspicion = Suspicion.NUMERIC if changes_numbers(name) else Suspicion.UNKNOWN
    return change("variable", name, old, new, cleared, **more)._replace(suspicion=suspicion)


def _only_picks_cards(pair: SetupPair, name: str, old: str | None, new: str | None) -> bool:
    """If it lists another number of them, a change to the machine's GPUs must tell of that."""
    if is_hiding(name, old) != is_hiding(name, new):
        return False
    is_told = all(
        side.used_gpus or (side.machine.gpus and at_launch(side).get(name) == value)
        for side, value in zip(pair.sides, (old, new), strict=True)
    )
    return is_told or old is None or new is None or old.count(",") == new.count(",")


def _without_places(setup: Setup, value: str | None) -> list[str]:
    """A value, less what only says where the environment, the sources and temporary files lie."""
    prefix = setup.python.prefix if setup.python else None
    entries = [] if value is None else value.split(":")
    entries = [entry for entry in entries if not prefix or entry not in (prefix, f"{prefix}/bin")]
    paths = setup.python.path if setup.python else ()
    places = {path: "packages" for path in paths if is_site_folder(path)}
    places |= {source.path: f"source {number}" for number, source in enumerate(setup.sources)}
    places.setdefault((setup.variables.get("TMPDIR") or "/tmp").rstrip("/") or "/", "temporary")
    for place in sorted(places, key=len, reverse=True):  # An environment may lie in a source.
        whole = rf"(?:(?<![\w.])|(?<=-[IL])){re.escape(place)}(?![\w.-])"
        entries = [re.sub(whole, f"\0{places[place]}", entry) for entry in entries]
    return entries


KIND = ChangeKind("variable", find, find_effects, apply, position=60)
