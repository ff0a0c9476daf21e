"""An attempt as it would have been in another's folders and environment."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from ...model.paths import is_within
from ...model.run import Attempt
from .pair import paired_sources

T = TypeVar("T")


def environment_prefix(attempt: Attempt) -> str | None:
    """That of a virtual or conda environment. `/usr` holds too much else to be replaced."""
    python = attempt.setup.python
    if python is None or not python.prefix:
        return None
    has_standard_library = any(
        is_within(entry, python.prefix) and entry.endswith("/lib-dynload") for entry in python.path
    )
    is_conda = any(package.origin == "conda" for package in attempt.setup.packages)
    is_a_source = any(source.path == python.prefix for source in attempt.setup.sources)
    return python.prefix if (is_conda or not has_standard_library) and not is_a_source else None


def moves_between(origin: Attempt, target: Attempt) -> dict[str, str]:
    """Where each source of `origin`, and its environment, lay in `target`."""
    pairs = [(a and a.path, b and b.path) for a, b in paired_sources(origin, target)]
    pairs.append((environment_prefix(origin), environment_prefix(target)))
    return {old: new for old, new in pairs if old and new and "/" not in (old, new)}


def relocated(value: T, moves: Mapping[str, str]) -> T:
    """A record, with the folders replaced wherever a text of it names them. The innermost wins."""
    if all(old == new for old, new in moves.items()):
        return value
    folders = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.-])(?:{folders})(?![\w.~+@-])")

    def visit(item: Any) -> Any:
        if isinstance(item, str):
            return pattern.sub(lambda found: moves[found[0]], item) if "/" in item else item
        if isinstance(item, dict):
            return {visit(key): visit(inner) for key, inner in item.items()}
        if isinstance(item, tuple | list | frozenset):
            inner = map(visit, item)
            return type(item)(*inner) if hasattr(item, "_fields") else type(item)(inner)
        return item

    return cast(T, visit(value))


def in_place_of(attempt: Attempt, other: Attempt) -> Attempt:
    """What was installed still comes from where it lay, and saved files still name that place."""
    moved = relocated(attempt, moves_between(attempt, other))
    pairs = list(zip(attempt.setup.packages, moved.setup.packages, strict=True))
    packages = tuple(new if new.origin == "editable" else old for old, new in pairs)
    stale = {old.name for old, new in pairs if old.origin == "editable" and old.url != new.url}
    installations = {k: v for k, v in attempt.setup.installations.items() if k not in stale}
    return moved._replace(
        setup=moved.setup._replace(packages=packages, installations=installations)
    )
