"""A run's exact packages, in a form that an installer takes."""

import re
from typing import Literal, NamedTuple

from ..analysis import pins
from ..model.errors import SamerunError
from ..model.setup import Gap, Python, Setup, canonical_name
from ..model.terminal import printable
from ..probes.child import ProbeError
from ..probes.redaction import Redactor
from ..probes.variables import inherited_variables
from ..trials.uv import run_uv
from .runs import Stored

Format = Literal["requirements", "pylock", "conda"]


class Frozen(NamedTuple):
    text: str
    gaps: list[Gap]


def freeze(stored: Stored, form: Format) -> Frozen:
    setup, gaps = stored.run.last.setup, list[Gap]()
    if setup.python is None:
        raise SamerunError(f"run {stored.run.info.id} has no Python, and so no packages, on record")
    lines = pins.conda_list(setup, gaps) if form == "conda" else pins.requirements(setup, gaps)
    text = (
        _lock(lines, setup, setup.python, gaps)
        if form == "pylock"
        else "".join(f"{x}\n" for x in lines)
    )
    gaps += (gap for gap in stored.run.last.gaps if re.match(r"(conda )?packages?\b", gap.what))
    notes = [f"The packages of run {stored.run.info.id}, under Python {setup.python.version}."]
    notes += (f"warning: {gap.what}: {gap.why}" for gap in gaps)
    return Frozen("".join(f"# {printable(note)}\n" for note in notes) + text, gaps)


def _lock(requirements: list[str], setup: Setup, python: Python, gaps: list[Gap]) -> str:
    """A lock needs addresses and hashes that no installed package has, so uv asks the indexes."""
    redactor = Redactor()
    redactor.variables(inherited_variables())
    minor = ".".join(python.version.split(".")[:2])
    options = ["--no-deps", "--no-header", "--format=pylock.toml", f"--python-version={minor}"]
    try:
        lock = run_uv(["pip", "compile", "-", *options], "\n".join(requirements))
    except ProbeError as error:
        problem = f"uv could not lock the run's packages: {redactor.text(str(error))}"
        raise SamerunError(f"{problem}; `--format requirements` needs no index") from None
    # `==1.0` also admits `1.0+cu128`, which is another build.
    locked = dict(re.findall(r'(?m)^name = "(.*)"\nversion = "(.*)"', lock))
    for package in setup.packages:
        version = locked.get(canonical_name(package.name), package.version)
        if package.origin == "index" and "+" in version and version != package.version:
            gaps.append(Gap(package.name, f"the index gave {version} for {package.version}"))
    return redactor.url(lock)
