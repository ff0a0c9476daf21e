"""Which requirements to hand to uv, so that it installs exactly a Setup's packages."""

import contextlib
import os
import re
import tempfile
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from packaging.version import InvalidVersion, Version

from ..analysis.requirement_lines import requirement
from ..model.errors import BuildError, SamerunError
from ..model.named_tuple import NamedTuple
from ..model.setup import Package, canonical_name, packages_by_name
from ..probes.command import ProbeError
from .indexes import ProjectIndexes

if TYPE_CHECKING:
    from packaging.requirements import Requirement


class Pin(NamedTuple):
    line: str
    #: False if the run never imported the package, so that it can be tried without it.
    is_needed: bool = True
    #: The package as the run had it. None for one that is asked for in its place.
    recorded: Package | None = None

    @property
    def version(self) -> str:
        """Empty for a package that comes from a URL."""
        return "" if " @ " in self.line else self.line.partition("===")[2]

    @property
    def digest(self) -> str | None:
        """Tells two builds behind one line apart."""
        return self.recorded.digest if self.recorded else None


#: By canonical name.
Pins = dict[str, Pin]


def recorded_pins(packages: Sequence[Package], restored: Container[str]) -> Pins:
    """The pins for a run's packages, except those that are `restored` from saved files."""
    return {
        canonical_name(package.name): Pin(
            exact_version(package) if package.origin == "index" else requirement(package, None),
            package.imported is not False,
            package,
        )
        for package in packages
        if package.origin not in ("conda", "editable") and package.name not in restored
    }


def exact_version(package: Package) -> str:
    """A requirement for exactly this build. `==1.0` would also admit `1.0+cu128`, and prefer it."""
    with contextlib.suppress(InvalidVersion):
        return f"{package.name}==={Version(package.version)}"
    return f"{package.name}=={package.version}"


def requirement_name(text: str) -> str:
    return canonical_name(_parsed(text).name)


def _parsed(text: str) -> "Requirement":
    # The import takes a twentieth of a short replay, and only `--with` needs it.
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(text)
    except InvalidRequirement:
        example = "such as numpy==2.0.0, or NAME @ URL"
        raise SamerunError(f"--with {text}: give a requirement, {example}") from None


def replacing_pins(
    requirements: Sequence[str], packages: Sequence[Package], python: str, indexes: ProjectIndexes
) -> Pins:
    """Pins for the requirements, and for the dependencies that they add or change."""
    asked = set(map(requirement_name, requirements))
    recorded = packages_by_name(packages)
    preferred = [f"{n}=={p.version}\n" for n, p in recorded.items() if p.origin == "index"]
    options = ["--no-header", "--no-annotate", f"--python-version={python}"]
    options += (f"--upgrade-package={name}" for name in asked)
    with tempfile.TemporaryDirectory() as folder:
        # uv keeps the versions that its output file has, wherever the requirements allow.
        with open(output := os.path.join(folder, "pins.txt"), "w") as file:
            file.writelines(preferred)
        try:
            versions = {requirement_name(r): _version(r, python, indexes) for r in requirements}
            exact = (f"{name}=={version}" for name, version in versions.items() if version)
            text = "\n".join((*requirements, *exact))
            indexes.compile(["-", "-o", output, *options], text, versions)
        except ProbeError as error:
            raise BuildError(f"uv could not resolve --with: {error}") from None
        with open(output) as file:
            lines = [line.strip() for line in file if re.match(r"\w", line)]
    pins = {}
    for line in lines:
        name, known = requirement_name(line), recorded.get(requirement_name(line))
        is_settled = known and (known.origin != "index" or line == f"{name}=={known.version}")
        if name in asked or not is_settled:
            pins[name] = Pin(line.replace("==", "===", 1) if " @ " not in line else line)
    return pins


def _version(text: str, python: str, indexes: ProjectIndexes) -> str:
    """The version that a requirement names or, for a package with an index of its own, gets."""
    wanted, name = _parsed(text), requirement_name(text)
    if indexes.own(name) and not wanted.url:
        return indexes.newest(name, text, [f"--python-version={python}"])
    return next((one.version for one in wanted.specifier if "+" in one.version), "")
