"""Where a Trial may write."""

import os
from collections.abc import Iterable

from ....model.paths import path_and_parents
from ....store.cache.index import cache_folder

_SYSTEM = ("/dev", "/proc")


def access_rules(
    overlaid: Iterable[str], protected: Iterable[str], writable: Iterable[str]
) -> dict[str, bool]:
    """Whether a Trial may write under each path. `protected` stays read-only even in an overlay."""
    groups = (
        ((*_SYSTEM, *overlaid), True),
        ((*protected, *filter(None, [cache_folder()])), False),
    )
    rules = {os.path.realpath(path): may for paths, may in groups for path in paths}
    allowed = set(map(os.path.realpath, writable))
    rules = {path: may for path, may in rules.items() if allowed.isdisjoint(path_and_parents(path))}
    return {**rules, **dict.fromkeys(allowed, True)}
