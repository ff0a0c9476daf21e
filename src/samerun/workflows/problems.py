"""What is wrong with an environment, in sentences."""

import os
from collections.abc import Iterator

from ..analysis.requirements import unmet_requirements
from ..model.report import Torch
from ..model.setup import Machine, Python
from ..probes.distribution import requirements_of
from ..probes.packages import Installation, Inventory, is_site_folder
from ..probes.torch_build import driver_suits

#: Many distributions install these by mistake, and no one means to import theirs.
_STRAYS = {"test", "tests", "docs", "examples", "scripts", "benchmarks", "tools", "utils", "setup"}


def package_problems(inventory: Inventory, python: Python) -> Iterator[str]:
    installed = inventory.installations
    versions = {name: found.package.version for name, found in installed.items()}
    requirements = {name: requirements_of(found.metadata) for name, found in installed.items()}
    yield from unmet_requirements(versions, requirements, python)
    yield from (f"{gap.what}: {gap.why}" for gap in inventory.gaps)
    # A script's folder comes first on its path, and that is most often the working directory.
    folders = list(dict.fromkeys(map(os.path.realpath, (os.getcwd(), *python.path))))
    for found in installed.values():
        package = found.package
        if package.origin != "editable":
            copies = _copies_ahead(found, folders[: folders.index(found.site)])
            yield from (
                f"{package.name} {package.version} is shadowed by {copy}" for copy in copies
            )
        elif not os.path.isdir(package.url or ""):
            yield f"{package.name} is installed from {package.url}, which is gone"


def _copies_ahead(found: Installation, folders: list[str]) -> Iterator[str]:
    """A second installation is the inventory's to report; the standard library is meant to win."""
    for folder in folders:
        if not is_site_folder(folder) and not os.path.exists(f"{folder}/os.py"):
            for name in sorted({root.removesuffix(".py") for root in found.roots} - _STRAYS):
                yield from filter(
                    os.path.isfile, (f"{folder}/{name}.py", f"{folder}/{name}/__init__.py")
                )


def gpu_problems(torch: Torch | None, host: Machine) -> Iterator[str]:
    if torch is None:
        return
    if torch.cuda and not host.gpu_driver:
        yield f"torch is built for CUDA {torch.cuda}, but no NVIDIA driver was found"
    elif torch.cuda and not driver_suits(torch.cuda, host):
        yield f"torch is built for CUDA {torch.cuda}, but the driver for {host.cuda_version}"
    elif host.gpus and not torch.cuda:
        yield "there is an NVIDIA GPU, but torch is built without CUDA"
