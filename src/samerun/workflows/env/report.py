"""`samerun env` and `samerun.environment`. Nothing is written, not even to the cache."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ...model.codec import FORMAT, encode
from ...model.env_report import EnvReport
from ...model.errors import SamerunError
from ...model.gap import Gap, of_kind
from ...model.manifest import Manifest
from ...model.setup import Machine, Package, Python, Source
from ...probes import git
from ...probes.command import ProbeError
from ...probes.host import toolchain
from ...probes.host.machine import machine
from ...probes.process.variables import inherited_variables
from ...probes.project import find_store
from ...probes.python.distribution import path_of_url
from ...probes.python.interpreter import this_python
from ...probes.python.packages import Inventory
from ...probes.python.torch_build import torch_build, torch_folder
from ...record.core.launch_context import without_recorder
from ...redaction.redactor import Redactor
from ...snapshot.source import MAX_UNCOMMITTED, Snapshot
from ...store.objects import NullObjectStore
from ...text.env_report import report_text
from .anonymize import allowed_variables, anonymous
from .problems import gpu_problems, package_problems, with_shadowing

if TYPE_CHECKING:
    from ...model.run import Attempt

__all__ = ["Environment", "environment"]


class Environment:
    """A description of an environment that is safe to share. `str` gives it as Markdown."""

    def __init__(self, report: EnvReport) -> None:
        self._report = report

    def __str__(self) -> str:
        return report_text(self._report)

    def _repr_markdown_(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        """All that `samerun env --json` prints."""
        return {"format": FORMAT, **encode(self._report)}


def environment() -> Environment:
    """Describe this process's environment, as `samerun env` would. It starts no run."""
    return Environment(build_report(this_python()))


def build_report(python: Python) -> EnvReport:
    redactor, gaps = Redactor(), list[Gap]()
    variables = redactor.variables(without_recorder(inherited_variables()))
    inventory, host = Inventory(python, redactor, cache=False), machine(gaps)
    packages = with_shadowing(inventory, python)
    gaps += _built_from_folders(packages)
    sources, manifests = [], {}
    for package in packages:
        if package.origin == "editable" and package.url and os.path.isdir(package.url):
            snapshot = Snapshot(
                Source(package.name, "editable", package.url),
                find_store(),
                NullObjectStore(),
                redactor,
            )
            sources.append(snapshot.source)
            manifests[package.url] = snapshot.manifest
            gaps += of_kind(snapshot.gaps, "history")
    folder = torch_folder(python)
    torch = torch_build(folder, host, variables) if folder else None
    tools, cpu = toolchain.tools(packages, folder, gaps), toolchain.output_of(["lscpu"], gaps)
    problems = (*package_problems(inventory, packages, python), *gpu_problems(torch, host))
    report = _report(python, host, packages, sources, manifests, variables)
    return anonymous(
        report._replace(
            torch=torch, tools=tools, cpu_details=cpu, problems=problems, gaps=tuple(gaps)
        )
    )


def _built_from_folders(packages: tuple[Package, ...]) -> Iterator[Gap]:
    """A gap for each package from `pip install ./checkout`, which notes no commit."""
    for package in (package for package in packages if package.is_built_from_folder):
        why = "it was built from a folder, in a state that is not known"
        folder = path_of_url(package.url or "")
        if folder and os.path.isdir(folder) and (top := git.top_level(folder)):
            with contextlib.suppress(ProbeError):
                state = "dirty" if git.changed_files(folder, top) else "clean"
                why += f"; that is now at {git.head(folder).commit}, {state}"
        yield Gap("history", f"commit of {package.name}", why)


def build_run_report(attempt: "Attempt") -> EnvReport:
    """As much of a report as a run's record gives, to compare with a saved one."""
    setup = attempt.setup
    if setup.python is None:
        raise SamerunError("the run has no Python on record to compare with the report")
    by_path = {source.path: source for source in setup.sources}
    sources = [
        by_path[package.url]._replace(name=package.name, role="editable")
        for package in setup.packages
        if package.origin == "editable" and package.url in by_path
    ]
    variables = dict(setup.variables)
    if setup.seeds["hash"].drawn:
        variables.pop("PYTHONHASHSEED", None)
    return anonymous(
        _report(
            setup.python, setup.machine, setup.packages, sources, attempt.setup.manifests, variables
        )
    )


def _report(
    python: Python,
    host: Machine,
    packages: tuple[Package, ...],
    sources: list[Source],
    manifests: dict[str, Manifest],
    variables: dict[str, str],
) -> EnvReport:
    edits = {}
    for source in sources:
        files = manifests.get(source.path, {})
        names = source.uncommitted if source.commit else tuple(files)
        if names is not None and len(names) <= MAX_UNCOMMITTED:
            edits[source.name] = {
                name: files[name].hash if name in files else None for name in names
            }
    unused = tuple(package._replace(imported=None) for package in packages)
    return EnvReport(
        python=python,
        machine=host,
        packages=unused,
        sources=tuple(sources),
        edits=edits,
        variables=allowed_variables(variables),
    )
