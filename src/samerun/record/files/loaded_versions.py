"""The version of a package that a process has in memory, after an installer has replaced it."""

import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from ...model.paths import relative
from ...model.setup import Package
from ...probes.python.packages import Installation
from ...probes.system_files import names_in, read_text
from ..core.patching import namespace_of
from .sources import module_name

_MAX_MODULE_BYTES = 1024 * 1024
#: What earlier runs of this process saw being imported, with the specs of its modules then.
_seen: dict[str, tuple[Package, list[object]]] = {}


def remember(installation: Installation) -> None:
    if _remembered(installation) is None and (modules := list(_loaded_modules(installation))):
        _seen[installation.package.name] = (
            installation.package,
            [m.get("__spec__") for m in modules],
        )


def _remembered(installation: Installation) -> Package | None:
    """A module that was reloaded, or imported anew, has another spec."""
    package, specs = _seen.get(installation.package.name, (None, []))
    now = {id(module.get("__spec__")) for module in _loaded_modules(installation)}
    return package if any(id(spec) in now for spec in specs) else None


def loaded_package(installation: Installation) -> Package | None:
    """The installed one, or an earlier one that is still in memory. None if nothing tells which."""
    installed, modules = installation.package, list(_loaded_modules(installation))
    if not modules:
        return installed
    if package := _remembered(installation):
        return package
    for module in modules:
        if isinstance(version := module.get("__version__"), str) and re.match(r"\d+\.", version):
            if version == installed.version or _is_in_its_files(version, module):
                return installed
            package = Package(installed.name, str(version), "index")
            _seen[package.name] = package, [module.get("__spec__")]
            return package
    return None


def _loaded_modules(installation: Installation) -> Iterator[dict[str, Any]]:
    """The namespaces of its outermost modules."""
    for root in installation.roots:
        namespace = namespace_of(sys.modules.get(module_name(root)))
        file = namespace.get("__file__")
        if isinstance(file, str) and relative(os.path.realpath(file), installation.site)[0] != "/":
            yield namespace


def _is_in_its_files(version: str, module: dict[str, Any]) -> bool:
    """Some packages call themselves by another version than their metadata has."""
    folder, name = os.path.split(module["__file__"])
    beside = names_in(folder) if name == "__init__.py" else []
    names = [name, *(one for one in beside if re.search(r"(version|about).*\.py$", one))]
    files = (os.path.join(folder, one) for one in names)
    pattern = rf"""(?im)^\s*\w*version\w*\b[^#\n]*=\s*["']{re.escape(version)}["']"""
    return any(re.search(pattern, read_text(one, _MAX_MODULE_BYTES)) for one in files)
