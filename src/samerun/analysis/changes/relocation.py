"""Matches the folders of two Setups, so that a project that was moved or cloned is no Change."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from ...model.paths import is_within
from ...model.setup import Setup, Source

T = TypeVar("T")


def paired_sources(a: Setup, b: Setup) -> list[tuple[Source | None, Source | None]]:
    """Sources match by role and name, except that a project or a lone folder may be renamed."""
    keyed = [
        {(s.role, "" if s.role == "project" else s.name): s for s in side.sources}
        for side in (a, b)
    ]
    lone = [
        [key for key in own if key not in other and key[0] == "path"]
        for own, other in (keyed, keyed[::-1])
    ]
    if len(lone[0]) == len(lone[1]) == 1:
        keyed[1][lone[0][0]] = keyed[1].pop(lone[1][0])
    return [(keyed[0].get(key), keyed[1].get(key)) for key in {**keyed[0], **keyed[1]}]


def environment_prefix(setup: Setup) -> str | None:
    """That of a virtual or conda environment. `/usr` holds too much else to be replaced."""
    python = setup.python
    if python is None or not python.prefix:
        return None
    has_standard_library = any(
        is_within(entry, python.prefix) and entry.endswith("/lib-dynload") for entry in python.path
    )
    is_conda = any(package.origin == "conda" for package in setup.packages)
    is_a_source = any(source.path == python.prefix for source in setup.sources)
    return python.prefix if (is_conda or not has_standard_library) and not is_a_source else None


def moves_between(origin: Setup, target: Setup) -> dict[str, str]:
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
