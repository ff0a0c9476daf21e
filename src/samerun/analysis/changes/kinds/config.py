"""Changes to the config that the script parsed. Each follows from another Change."""

import json
from collections.abc import Iterator

from ....model.change import Change
from ....model.setup import flat_config
from ..command_line import is_rendezvous
from ..pair import LAUNCHERS, OUTPUT_PATH, SetupPair, change, differing
from . import ChangeKind


def find_effects(pair: SetupPair) -> Iterator[Change]:
    a, b = (flat_config(side.config) for side in pair.sides)
    if not a or not b:  # One was stopped before it had any, or its samerun could not read it.
        return
    parameters = {name for side in pair.sides if side.job for name in side.job.parameters}
    a, b = ({key: one for key, one in side.items() if key not in parameters} for side in (a, b))
    # As text, since Python takes 1, 1.0 and True for equal, and a program may not.
    found = differing(*({k: json.dumps(v) for k, v in side.items()} for side in (a, b)))
    # A key that only one side has is seldom what somebody set, and an upgrade may add hundreds.
    for name in sorted((name for name, _, _ in found), key=lambda key: (key in a) != (key in b)):
        old, new = a.get(name), b.get(name)
        cleared = None
        if (old, new) != (None, None) and pair.are_output_paths(old, new):
            cleared = OUTPUT_PATH
        elif is_rendezvous(name) and pair.has_ranks:
            cleared = LAUNCHERS
        detail = f"only in {'A' if name in a else 'B'}" if old is None and new is None else None
        yield change("config", name, old, new, cleared, detail=detail)


KIND = ChangeKind("config", find_effects=find_effects, position=90)
