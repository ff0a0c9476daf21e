"""A run's exact packages, in a form that an installer takes."""

import contextlib
from typing import Literal

from ...analysis import requirement_lines
from ...config.toml import parse_toml
from ...environments.indexes import ProjectIndexes
from ...model.errors import FormatError, SamerunError
from ...model.gap import Gap, of_kind
from ...model.named_tuple import NamedTuple
from ...model.setup import Python, Setup, Source, canonical_name, versions_by_name
from ...probes import git
from ...probes.command import ProbeError
from ...probes.process.variables import inherited_variables
from ...redaction.redactor import Redactor
from ...runs.open import StoredRun
from ...text.ansi import printable

FreezeFormat = Literal["requirements", "pylock", "conda"]


class FrozenPackages(NamedTuple):
    text: str
    gaps: list[Gap]


def freeze(stored: StoredRun, form: FreezeFormat) -> FrozenPackages:
    run_id, attempt, gaps = stored.run.info.id, stored.run.last, list[Gap]()
    setup, python = attempt.setup, attempt.setup.python
    if python is None:
        raise SamerunError(f"run {run_id} has no Python, and so no packages, on record")
    if form == "conda":
        lines = requirement_lines.conda_list(setup, gaps)
    else:
        sources = tuple(_reachable(source, setup, gaps) for source in setup.sources)
        lines = requirement_lines.requirements(setup._replace(sources=sources), gaps)
    text = "".join(f"{line}\n" for line in lines)
    if form == "pylock":
        text = _lock(text, stored, python, gaps)
    gaps += of_kind(attempt.gaps, "package")
    notes = [f"The packages of run {run_id}, under Python {python.version}."]
    notes += (f"warning: {gap.what}: {gap.why}" for gap in gaps)
    return FrozenPackages("".join(f"# {printable(note)}\n" for note in notes) + text, gaps)


def _reachable(source: Source, setup: Setup, gaps: list[Gap]) -> Source:
    """An editable package's source, without its remote if that is known to lack the commit."""
    is_installed = any(package.url == source.path for package in setup.packages)
    if (
        is_installed
        and source.remote
        and source.commit
        and not git.may_be_pushed(source.path, source.commit)
    ):
        gaps.append(
            Gap(
                "package",
                source.name,
                "its commit is on no remote's branch, so this names its folder",
            )
        )
        return source._replace(remote=None)
    return source


def _lock(requirements: str, stored: StoredRun, python: Python, gaps: list[Gap]) -> str:
    """A pylock.toml needs URLs and hashes, which are not on record, so uv asks the indexes."""

    def content_of(name: str) -> bytes | None:
        with contextlib.suppress(FormatError):
            return stored.objects.get(name)
        return None

    setup, redactor = stored.run.last.setup, Redactor()
    versions = versions_by_name(setup.packages)
    redactor.variables(inherited_variables())
    minor = ".".join(python.version.split(".")[:2])
    options = ["--no-deps", "--no-header", "--format=pylock.toml", f"--python-version={minor}"]
    try:
        lock = ProjectIndexes(setup, content_of).compile(["-", *options], requirements, versions)
    except ProbeError as error:
        problem = f"uv could not lock the run's packages: {redactor.text(str(error))}"
        raise SamerunError(f"{problem}; `--format requirements` needs no index") from None
    # `==1.0` also admits `1.0+cu128`, which is another build.
    entries = parse_toml(lock, "uv's pylock.toml").get("packages", ())
    locked = {entry["name"]: entry["version"] for entry in entries if "version" in entry}
    for package in setup.packages:
        version = locked.get(canonical_name(package.name), package.version)
        if package.origin == "index" and "+" in version and version != package.version:
            gaps.append(
                Gap("package", package.name, f"the index gave {version} for {package.version}")
            )
    return redactor.url(lock)
