"""What a project declares that it requires, and how that squares with the floor that was found."""

import configparser
import contextlib
import fnmatch
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from ...config.toml import decode_text, load_toml
from ...model.errors import SamerunError
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.setup import canonical_name

Fit = Literal["too-low", "too-high", "right", "unknown"]

_FILES = (
    *("pyproject.toml", "setup.cfg"),
    *(f"requirements*.{suffix}" for suffix in ("txt", "in")),
)


class DeclaredRequirement(NamedTuple):
    file: str
    requirement: str
    fit: Fit


def may_declare(path: str) -> bool:
    return any(fnmatch.fnmatch(path.lower(), pattern) for pattern in _FILES)


def requirements_in(
    files: Mapping[str, bytes], python: str, gaps: list[Gap]
) -> Iterator[tuple[str, Requirement]]:
    """Each that holds for this Python, with its file."""
    markers = {"python_full_version": python, "python_version": ".".join(python.split(".")[:2])}
    for name, content in files.items():
        try:
            lines = list(_lines_of(name, content))
        except (SamerunError, configparser.Error) as error:
            gaps.append(Gap("package", name, f"its requirements could not be read: {error}"))
            continue
        for timeline in lines:
            with contextlib.suppress(InvalidRequirement, ValueError):
                found = Requirement(re.split(r"(?:^|\s)(?:#|--)", timeline)[0].strip())
                if found.marker is None or found.marker.evaluate({**markers, "extra": ""}):
                    yield name, found


def _lines_of(name: str, content: bytes) -> Iterator[str]:
    if name.lower().endswith(".toml"):
        data = load_toml(content, name)
        for keys in ("project.dependencies", "project.optional-dependencies", "dependency-groups"):
            yield from _texts(_at(data, keys))
        poetry = _at(data, "tool.poetry.dependencies")
        for package, wanted in poetry.items() if isinstance(poetry, dict) else ():
            if isinstance(version := _at(wanted, "version") or wanted, str):
                bounds = re.sub(r"^(?=\d)", "==", re.sub(r"\^|~(?!=)", ">=", version))
                yield package + bounds.removeprefix("*")
        return
    text = decode_text(content, name)
    if name.lower().endswith(".cfg"):
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(text)
        text = parser.get("options", "install_requires", fallback="")
    yield from re.sub(r"\\\r?\n", " ", text).splitlines()


def _at(data: Any, keys: str) -> Any:
    for key in keys.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _texts(value: Any) -> Iterator[str]:
    """Those of a list, or of a table of lists."""
    for group in value.values() if isinstance(value, dict) else [value]:
        yield from (t for t in group if isinstance(t, str)) if isinstance(group, list) else ()


def declarations(
    requirements: Sequence[tuple[str, Requirement]],
    name: str,
    floor: str,
    below: Sequence[str],
    untested: Sequence[str] = (),
) -> tuple[DeclaredRequirement, ...]:
    """Of the releases under the floor, those `below` are taken not to work."""
    own = (item for item in requirements if canonical_name(item[1].name) == canonical_name(name))
    specifiers = ((file, wanted.name, wanted.specifier) for file, wanted in own if not wanted.url)
    found = (
        DeclaredRequirement(file, f"{n}{s}", _fit(s, floor, below, untested))
        for file, n, s in specifiers
    )
    return tuple(dict.fromkeys(found))


def _fit(specifier: SpecifierSet, floor: str, below: Sequence[str], untested: Sequence[str]) -> Fit:
    if any(specifier.contains(release, prereleases=True) for release in below):
        return "too-low"
    if any(specifier.contains(release, prereleases=True) for release in untested):
        return "unknown"
    for one in specifier:
        with contextlib.suppress(InvalidVersion):
            is_lower = one.operator in (">", ">=", "==", "===", "~=")
            is_above = Version(one.version.removesuffix(".*")) >= Version(floor)
            if is_lower and is_above and not one.contains(floor, prereleases=True):
                return "too-high"
    return "right"
