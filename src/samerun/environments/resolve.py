"""Finds out which packages a uv command would install, without installing them.

The answer is read from the lock formats that uv writes. `--dry-run` does not serve: its text is
meant for people, and its JSON leaves out a package's commit and folder.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement

from ..config.toml import decode_text, parse_toml
from ..model.errors import BuildError
from ..model.named_tuple import NamedTuple
from ..model.paths import absolute, path_and_parents
from ..model.setup import Python, canonical_name
from ..probes.python.distribution import path_of_url
from ..store.files import read_whole
from .uv_options import INSTALL_ONLY_OPTIONS, split_options
from .venv import UvCommand, Venv

_MEMBERSHIP = r"""["']([^"']*)["']\s*(not\s+)?in\s+(extras|dependency_groups)\b"""


class ResolvedPackage(NamedTuple):
    #: For a package from an index, its version. For one from git or a URL, that URL.
    version: str = ""
    #: For a package from a local folder or archive, its absolute path.
    path: str | None = None


#: By canonical name.
Resolution = dict[str, ResolvedPackage]


def resolve(venv: Venv, python: Python, command: UvCommand) -> Resolution:
    """What a `sync` or a `pip install` would put into `venv`, which is empty and runs `python`.

    This can run a package's build script. Raises a `SamerunError` if there is no solution.
    """
    markers = python.marker_values
    if command.arguments[0] == "sync":
        return _resolve_sync(venv, command, markers)
    return _resolve_pip_install(venv, command, markers)


def read_lock_file(path: str) -> dict[str, Any]:
    name = os.path.basename(path)
    return parse_toml(decode_text(read_whole(path), name), name)


def _resolve_sync(venv: Venv, sync: UvCommand, markers: Mapping[str, str]) -> Resolution:
    """Like `uv sync`, `uv export` writes the project's uv.lock if that is missing or stale."""
    export = sync._replace(arguments=("export", *sync.arguments[1:], "--no-hashes"))
    resolution, paths = _read_requirements(_output(venv, export), markers)
    if paths:  # They are relative to the folder of uv.lock, which also has the packages' names.
        root = _workspace_root(sync)
        for package in read_lock_file(f"{root}/uv.lock")["package"]:
            for path in package["source"].values():
                if os.path.normpath(path) in paths:
                    resolution[package["name"]] = ResolvedPackage(path=absolute(path, root))
    return resolution


def _workspace_root(sync: UvCommand) -> str:
    options, project = dict(split_options(sync.arguments)), sync.cwd
    for name in ("--directory", "--project"):
        project = absolute(options.get(name) or ".", project)
    for folder in path_and_parents(project):
        if os.path.isfile(f"{folder}/uv.lock"):
            return folder
    raise BuildError(f"there is no uv.lock in or above {project}")


def _resolve_pip_install(venv: Venv, install: UvCommand, markers: Mapping[str, str]) -> Resolution:
    """Asks `uv pip compile`, which takes its requirements from files and not from arguments."""
    arguments, lines = ["pip", "compile", "-"], list[str]()
    for name, value in split_options(install.arguments):
        if name in ("-r", "--requirement", "--requirements") and value:
            if os.path.basename(value).startswith("pylock.") and value.endswith(".toml"):
                path = absolute(value, install.cwd)
                return _read_pylock(read_lock_file(path), os.path.dirname(path), markers)
            arguments.insert(3, value)
        elif name in ("-e", "--editable"):
            lines.append(f"-e {value}\n")
        elif not name:
            lines.append(f"{value}\n")
        elif name not in INSTALL_ONLY_OPTIONS:
            arguments += [name] if value is None else [name, value]
    command = UvCommand(tuple(arguments), install.cwd, "".join(lines))
    resolution, paths = _read_requirements(_output(venv, command), markers)
    if paths:
        # Only a pylock.toml tells their names, and what they are relative to. The other packages
        # are kept out of it, because uv downloads each wheel whose hash the index does not give.
        others = (f"--no-emit-package={name}" for name in resolution)
        with tempfile.TemporaryDirectory() as folder:
            lock = os.path.join(os.path.realpath(folder), "pylock.toml")
            venv.run(command._replace(arguments=(*arguments, *others, "--output-file", lock)))
            resolution.update(_read_pylock(read_lock_file(lock), os.path.dirname(lock), markers))
    return resolution


def _output(venv: Venv, command: UvCommand) -> list[str]:
    """The lines of the requirements.txt that an `export` or a `pip compile` writes."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "requirements.txt")
        options = ("--no-header", "--no-annotate", "--output-file", path)
        venv.run(command._replace(arguments=(*command.arguments, *options)))
        return read_whole(path).decode().splitlines()


def _read_requirements(
    lines: Sequence[str], markers: Mapping[str, str]
) -> tuple[Resolution, set[str]]:
    """The packages that uv's requirements.txt names, and the paths that it lists with no name."""
    resolution, paths = Resolution(), set[str]()
    for text in _applicable(lines, markers):
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            requirement = None
        if requirement and requirement.url:
            resolution[canonical_name(requirement.name)] = _from_url(requirement.url)
        elif requirement and requirement.specifier:
            (pin,) = requirement.specifier
            resolution[canonical_name(requirement.name)] = ResolvedPackage(pin.version)
        else:
            paths.add(os.path.normpath(path_of_url(text) or text))
    return resolution, paths


def _applicable(lines: Sequence[str], markers: Mapping[str, str]) -> Iterator[str]:
    """Each requirement whose marker holds, without that marker and without `-e`."""
    for line in lines:
        if line and not line.startswith(("#", " ", "--")):
            text, _, marker = line.removeprefix("-e ").removesuffix(" \\").partition(" ; ")
            if not marker or Marker(marker).evaluate(dict(markers)):
                yield text


def _read_pylock(lock: dict[str, Any], folder: str, markers: Mapping[str, str]) -> Resolution:
    """The packages of a pylock.toml (PEP 751) that lies in `folder`."""
    resolution, groups = Resolution(), set(map(canonical_name, lock.get("default-groups", ())))
    for package in lock.get("packages", ()):
        marker = package.get("marker")
        if marker and not _lock_marker(marker, groups).evaluate(dict(markers)):
            continue
        source = package.get("directory") or package.get("archive") or {}
        if vcs := package.get("vcs"):
            found = ResolvedPackage(f"git+{vcs.get('url') or vcs['path']}@{vcs['commit-id']}")
        elif "path" in source:
            found = ResolvedPackage(path=absolute(source["path"], folder))
        elif "url" in source:
            found = _from_url(source["url"])
        else:
            found = ResolvedPackage(package.get("version", ""))
        resolution[canonical_name(package["name"])] = found
    return resolution


def _lock_marker(text: str, groups: set[str]) -> Marker:
    """A marker with its tests for extras and groups settled. `packaging` reads those only from
    25.0 on, which MLflow 2 does not admit beside it."""

    def settled(test: re.Match[str]) -> str:
        is_chosen = test[3] == "dependency_groups" and canonical_name(test[1]) in groups
        return "os_name != ''" if is_chosen != bool(test[2]) else "os_name == ''"

    return Marker(re.sub(_MEMBERSHIP, settled, text))


def _from_url(url: str) -> ResolvedPackage:
    path = path_of_url(url.partition("#")[0])
    return ResolvedPackage(path=os.path.normpath(path)) if path else ResolvedPackage(url)
