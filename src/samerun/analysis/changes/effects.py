"""One cause is one Change: what follows from another Change is shown beneath it."""

import enum
import re
from typing import Any

from ...model.change import Change, Suspicion
from ...model.paths import absolute, is_within
from .drawn_numbers import were_drawn_from_random
from .kinds.jobs import RANDOM_STATE
from .kinds.seeds import NAME as DRAWN_SEEDS
from .pair import SetupPair
from .patches import changed_lines

#: The variables and facts of the machine that torch takes a setting from.
_SETS_IN_TORCH = {
    "num_threads": ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "cpu_affinity", "cpu"),
    "num_interop_threads": ("cpu_affinity", "cpu"),
    "cpu_capability": ("ATEN_CPU_CAPABILITY", "cpu", "cpu_features"),
}
#: Two seeds that people chose, such as 42 and 1337, have fewer digits together.
_DIGITS_OF_DRAWN_SEEDS = 10


class _Link(enum.IntEnum):
    """How strongly an effect seems to follow from a cause."""

    NONE = 0
    PLAUSIBLE = enum.auto()
    DRAWN_FROM = enum.auto()
    IN_PATCH = enum.auto()
    SAME_VALUE = enum.auto()
    SAME_NAME = enum.auto()


def attach_effects(pair: SetupPair, changes: list[Change], effects: list[Change]) -> list[Change]:
    """Put each effect, and each input or source that only one run used, beneath its cause.

    One that has no cause among the `changes` stands by itself.
    """
    causes = [change for change in changes if not _is_one_sided(change)]
    alone = []
    for effect in (*effects, *filter(_is_one_sided, changes)):
        links = [(_strength_of_link(pair, cause, effect), -cause.suspicion) for cause in causes]
        if any(strength for strength, _ in links):
            best = links.index(max(links))
            causes[best] = causes[best]._replace(effects=(*causes[best].effects, effect))
        else:
            alone.append(effect)
    return causes + alone


def _is_one_sided(found: Change) -> bool:
    is_whole_source = found.kind == "file" and found.name.endswith("/")
    return (found.kind == "input" or is_whole_source) and None in (found.a, found.b)


def _strength_of_link(pair: SetupPair, cause: Change, effect: Change) -> _Link:
    is_setting = cause.kind in ("argument", "variable", "parameter")
    if effect.kind in ("input", "file"):
        return _Link.PLAUSIBLE if is_setting and _names_place(pair, cause, effect) else _Link.NONE
    if is_setting and (cause.suspect or not effect.suspect):
        name, key = _normalized(cause.name), _normalized(effect.name)
        if name in (key, f"no_{key}") or key.endswith(f"_{name}") or name.endswith(f"_{key}"):
            return _Link.SAME_NAME
        if any(_equal(x, y) for x, y in ((cause.a, effect.a), (cause.b, effect.b))):
            return _Link.SAME_VALUE
    if not cause.could_explain:
        return _Link.NONE
    if cause.kind == "study":  # A trial's seed may be its number, or be drawn from a generator.
        if (str(cause.a), str(cause.b)) == (str(effect.a), str(effect.b)):
            return _Link.SAME_VALUE
        is_drawn = cause.name == RANDOM_STATE and effect.kind == "seed"
        return _Link.IN_PATCH if is_drawn else _Link.NONE
    is_of_global_generators = (cause.kind, cause.name) == ("seed", DRAWN_SEEDS)
    if is_of_global_generators and were_drawn_from_random(pair.sides, (effect.a, effect.b)):
        return _Link.DRAWN_FROM
    if effect.kind == cause.kind == "seed":  # One generator often seeds another.
        is_chosen = len(str(effect.a)) + len(str(effect.b)) < _DIGITS_OF_DRAWN_SEEDS
        return _Link.PLAUSIBLE if is_chosen else _Link.DRAWN_FROM
    if effect.kind == "variable" and effect.name in _settings_in(pair, cause):
        return _Link.SAME_NAME
    if effect.kind == "torch" and cause.name in _SETS_IN_TORCH.get(effect.name, ()):
        return _Link.SAME_NAME
    last = re.escape(_normalized(effect.name.rpartition(".")[2]))
    if any(
        re.search(rf"(?<![a-z]){last}(?![a-z])", _normalized(line))
        for line in changed_lines(cause.patch)
    ):
        return _Link.IN_PATCH
    if effect.kind == "setting" and effect.name.split()[0].lower() in cause.name.lower():
        if cause.kind == "input":  # The library's own file of settings.
            return _Link.SAME_NAME
        if cause.kind == "package":  # Its default may have changed.
            return _Link.PLAUSIBLE
    # Configs and commands are worked out from arguments and files in ways that cannot be traced.
    is_worked_out = (
        effect.kind != "variable" and effect.suspect and cause.suspicion < Suspicion.REPORTING
    )
    return (
        _Link.PLAUSIBLE
        if is_worked_out and cause.kind in ("argument", "parameter", "file", "cell", "input")
        else _Link.NONE
    )


def _settings_in(pair: SetupPair, cause: Change) -> set[str]:
    """The names that a `.env` file sets."""
    inputs = (i for side in pair.sides for i in side.inputs if cause.kind == "input")
    return {name for item in inputs if item.path == cause.name for name in item.settings}


def _normalized(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")


def _equal(text: Any, value: Any) -> bool:
    """Whether a setting's text spells a config's value."""
    if not isinstance(text, str) or value is None:
        return False
    try:
        return text == str(value) or float(text) == value
    except ValueError:
        return False


def _names_place(pair: SetupPair, cause: Change, effect: Change) -> bool:
    """Whether a setting gives the path of the input or source that only one run has."""
    side, value = (pair.a, cause.a) if effect.b is None else (pair.b, cause.b)
    if not isinstance(value, str) or not cause.suspect:
        return False
    sources = {f"{source.name}/": source.path for source in side.sources}
    place = sources.get(effect.name) or side.absolute(effect.name)
    entries = filter(None, value.split(":"))
    return any(is_within(place, absolute(entry, side.cwd or "/")) for entry in entries)
