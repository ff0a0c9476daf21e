"""Which requirements to hand to uv, so that it installs exactly a Setup's packages."""

import contextlib
import os
import re
import tempfile
from collections.abc import Container, Sequence
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from ..analysis.requirement_lines import requirement
from ..model.errors import BuildError, SamerunError
from ..model.setup import Package, canonical_name
from ..probes.command import ProbeError
from .uv import run_uv


class Pin(NamedTuple):
    line: str
    #: False if the run never imported the package, so that it can be tried without it.
    is_needed: bool = True
    #: Tells two builds behind one address apart.
    digest: str | None = None


#: By canonical name.
Pins = dict[str, Pin]


def recorded_pins(packages: Sequence[Package], restored: Container[str]) -> Pins:
    """The pins for a run's packages, except those that are `restored` from saved files."""
    return {
        canonical_name(package.name): Pin(
            _exact_requirement(package),
            package.imported is not False,
            package.digest if package.origin == "local" else None,
        )
        for package in packages
        if package.origin not in ("conda", "editable") and package.name not in restored
    }


def _exact_requirement(package: Package) -> str:
    """A requirement for exactly this build. `==1.0` would also admit `1.0+cu128`, and prefer it."""
    with contextlib.suppress(InvalidVersion):
        if package.origin == "index":
            return f"{package.name}==={Version(package.version)}"
    return requirement(package, None)


def requirement_name(text: str) -> str:
    try:
        return canonical_name(Requirement(text).name)
    except InvalidRequirement:
        example = "such as numpy==2.0.0, or NAME @ URL"
        raise SamerunError(f"--with {text}: give a requirement, {example}") from None


def replacing_pins(requirements: Sequence[str], packages: Sequence[Package], python: str) -> Pins:
    """Pins for the requirements, and for the dependencies that they add or change."""
    asked = set(map(requirement_name, requirements))
    recorded = {canonical_name(package.name): package for package in packages}
    preferred = [f"{n}=={p.version}\n" for n, p in recorded.items() if p.origin == "index"]
    options = ["--no-header", "--no-annotate", f"--python-version={python}"]
    options += (f"--upgrade-package={name}" for name in asked)
    with tempfile.TemporaryDirectory() as folder:
        # uv keeps the versions that its output file has, wherever the requirements allow.
        with open(output := os.path.join(folder, "pins.txt"), "w") as file:
            file.writelines(preferred)
        try:
            run_uv(["pip", "compile", "-", "-o", output, *options], "\n".join(requirements))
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
