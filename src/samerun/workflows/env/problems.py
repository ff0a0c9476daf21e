"""What is wrong with an environment, in sentences."""

import os
from collections.abc import Iterator

from ...model.env_report import TorchBuild
from ...model.paths import is_site_folder, is_within
from ...model.setup import Machine, Package, Python
from ...probes.python.distribution import requirements_of
from ...probes.python.packages import Installation, Inventory
from ...probes.python.torch_build import driver_suits
from .unmet import unmet_requirements

#: Many distributions install these by mistake, and no one means to import theirs.
_IGNORED = {"test", "tests", "docs", "examples", "scripts", "benchmarks", "tools", "utils", "setup"}


def package_problems(
    inventory: Inventory, packages: tuple[Package, ...], python: Python
) -> Iterator[str]:
    installed = inventory.installations
    versions = {name: found.package.version for name, found in installed.items()}
    requirements = {name: requirements_of(found.metadata) for name, found in installed.items()}
    yield from unmet_requirements(versions, requirements, python)
    yield from (f"{gap.what}: {gap.why}" for gap in inventory.gaps)
    for package in packages:
        if package.shadowed_by:
            yield f"{package.name} {package.version} is shadowed by {package.shadowed_by}"
        if package.origin == "editable" and not os.path.isdir(package.url or ""):
            yield f"{package.name} is installed from {package.url}, which is gone"


def with_shadowing(inventory: Inventory, python: Python) -> tuple[Package, ...]:
    """The packages, each with the copy that would be imported in its place, if there is one."""
    # A script's folder comes first on its path, and that is most often the working directory.
    folders = list(dict.fromkeys(map(os.path.realpath, (os.getcwd(), *python.path))))
    copies = {
        found.package.name: next(_copies_in(folders[: folders.index(found.site)], found), None)
        for found in inventory.installations.values()
    }
    return tuple(
        package._replace(shadowed_by=copies.get(package.name)) for package in inventory.packages
    )


def _copies_in(folders: list[str], found: Installation) -> Iterator[str]:
    """Files in `folders` that shadow a package. Site folders and the standard library aside."""
    own = found.package.url if found.package.origin == "editable" else None
    for folder in folders:
        if is_site_folder(folder) or os.path.exists(f"{folder}/os.py"):
            continue
        for name in sorted({root.removesuffix(".py") for root in found.roots} - _IGNORED):
            for copy in (f"{folder}/{name}.py", f"{folder}/{name}/__init__.py"):
                if os.path.isfile(copy) and not (own and is_within(copy, own)):
                    yield copy


def gpu_problems(torch: TorchBuild | None, host: Machine) -> Iterator[str]:
    if torch is None:
        return
    if torch.cuda and not host.gpu_driver:
        yield f"torch is built for CUDA {torch.cuda}, but no NVIDIA driver was found"
    elif torch.cuda and not driver_suits(torch.cuda, host):
        yield f"torch is built for CUDA {torch.cuda}, but the driver for {host.cuda_version}"
    elif host.gpus and host.gpu_driver and not torch.cuda:
        yield "there is an NVIDIA GPU, but torch is built without CUDA"
