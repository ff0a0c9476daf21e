"""One cause is one Change: what follows from another Change is shown beneath it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ...model.change import Change
from ...model.paths import absolute, is_within
from ...model.setup import flat_config
from .kinds.arguments import is_rendezvous
from .pair import LAUNCHERS, OUTPUT_PATH, Pair, Ranked, Suspicion, change, differing
from .patches import changed_lines

#: The variables and facts of the machine that torch takes a setting from.
_SETS_IN_TORCH = {
    "num_threads": ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "cpu_affinity", "cpu"),
    "num_interop_threads": ("cpu_affinity", "cpu"),
    "cpu_capability": ("ATEN_CPU_CAPABILITY", "cpu", "cpu_features"),
}


def config_changes(pair: Pair) -> Iterator[Change]:
    a, b = (flat_config(side.setup.config) for side in pair.sides)
    # As text, since Python takes 1, 1.0 and True for equal, and a program may not.
    for name, _, _ in differing(*({k: json.dumps(v) for k, v in side.items()} for side in (a, b))):
        old, new = a.get(name), b.get(name)
        is_output = (old, new) != (None, None) and pair.are_output_paths(old, new)
        is_launchers = is_rendezvous(name) and any(side.ranks for side in pair.sides)
        cleared = OUTPUT_PATH if is_output else LAUNCHERS if is_launchers else None
        yield change("config", name, old, new, cleared)


def attach(pair: Pair, ranked: list[Ranked], derived: list[Change]) -> list[Ranked]:
    """Put each derived Change, and each thing that only one run used, beneath its cause."""
    lone = [item for item in ranked if _is_lone(item[1])]
    causes = [item for item in ranked if not _is_lone(item[1])]
    effects: list[list[Change]] = [list(cause.effects) for _, cause in causes]
    alone = []
    for suspicion, effect in (*((Suspicion.USED, effect) for effect in derived), *lone):
        ties = [_tie(pair, cause, effect) for _, cause in causes]
        if any(ties):
            effects[ties.index(max(ties))].append(effect)
        else:
            alone.append((suspicion, effect))
    attached = zip(causes, effects, strict=True)
    return [(rank, cause._replace(effects=tuple(own))) for (rank, cause), own in attached] + alone


def _is_lone(found: Change) -> bool:
    is_whole_source = found.kind == "file" and found.name.endswith("/")
    return (found.kind == "input" or is_whole_source) and None in (found.a, found.b)


def _tie(pair: Pair, cause: Change, effect: Change) -> int:
    """How strongly `effect` seems to follow from `cause`; 0 for not at all."""
    is_setting = cause.kind in ("argument", "variable")
    if effect.kind in ("input", "file"):
        return is_setting and _names_place(pair, cause, effect)
    if is_setting and (cause.suspect or not effect.suspect):
        name, key = _plain(cause.name), _plain(effect.name)
        if name in (key, f"no_{key}") or key.endswith(f"_{name}") or name.endswith(f"_{key}"):
            return 4
        if any(_equal(x, y) for x, y in ((cause.a, effect.a), (cause.b, effect.b))):
            return 3
    if not cause.could_explain:
        return 0
    if effect.kind == "variable" and effect.name in _settings_in(pair, cause):
        return 4
    if effect.kind == "torch" and cause.name in _SETS_IN_TORCH.get(effect.name, ()):
        return 4
    last = re.escape(_plain(effect.name.rpartition(".")[2]))
    if any(
        re.search(rf"(?<![a-z]){last}(?![a-z])", _plain(line))
        for line in changed_lines(cause.patch)
    ):
        return 2
    # Configs and commands are worked out from arguments and files in ways that cannot be traced.
    is_worked_out = effect.kind != "variable" and effect.suspect
    return is_worked_out and cause.kind in ("argument", "file", "input")


def _settings_in(pair: Pair, cause: Change) -> set[str]:
    """The names that a `.env` file sets."""
    inputs = (i for side in pair.sides for i in side.setup.inputs if cause.kind == "input")
    return {name for item in inputs if item.path == cause.name for name in item.settings}


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")


def _equal(text: Any, value: Any) -> bool:
    """Whether a setting's text spells a config's value."""
    if not isinstance(text, str) or value is None:
        return False
    try:
        return text == str(value) or float(text) == value
    except ValueError:
        return False


def _names_place(pair: Pair, cause: Change, effect: Change) -> bool:
    """Whether a setting gives the path of the input or source that only one run has."""
    side, value = (pair.a, cause.a) if effect.b is None else (pair.b, cause.b)
    if not isinstance(value, str) or not cause.suspect:
        return False
    sources = {f"{source.name}/": source.path for source in side.setup.sources}
    place = sources.get(effect.name) or side.setup.absolute(effect.name)
    entries = filter(None, value.split(":"))
    return any(is_within(place, absolute(entry, side.setup.cwd or "/")) for entry in entries)
