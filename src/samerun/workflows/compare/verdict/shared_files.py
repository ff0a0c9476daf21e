"""What both sides took from one place, so that they agree whatever their own code does."""

import itertools
import posixpath
from collections.abc import Iterator, Sequence

from ....analysis.changes.pair import differing
from ....model.manifest import Manifest
from ....model.named_tuple import NamedTuple
from ....model.paths import absolute, is_within, relative
from ....probes.python.distribution import path_of_url
from ....runs.open import StoredRun, read_run
from ..cache.staleness import project_path
from ..sides.side import Side

_PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
#: Where a project keeps its packages, if not beside one of those files.
_PACKAGE_FOLDERS = ("src", "lib", "python")

_Pairs = Sequence[tuple[StoredRun, StoredRun]]


class _Module(NamedTuple):
    """A top-level module or package of the project, which an installer would copy."""

    name: str
    #: That of its `pyproject.toml` or `setup.py`, relative to the project.
    folder: str


def problem_of_shared_files(stored: _Pairs, sides: tuple[Side, Side]) -> str | None:
    if path := _read_from_the_other(stored):
        return f"one side read {path}, which the other side makes with its own code"
    for module, path in _changed_modules(sides).items():
        if any(_has_imported_another(one, module) for pair in stored[:1] for one in pair):
            return (
                f"the sides differ in {path}, but {module.name} was imported from an installed "
                "copy; install the project with `-e`"
            )
    return None


def _read_from_the_other(stored: _Pairs) -> str | None:
    """A file outside the project that one side wrote, and the other took as it found it."""
    apart = (pair for pair in stored if pair[0].folder != pair[1].folder)
    sides = [[one.run.last for one in side] for side in zip(*apart, strict=True)]
    for readers, writers in itertools.permutations(sides, 2):
        made = {
            path
            for one in writers
            for path in {o.path for o in one.setup.outputs} - {i.path for i in one.setup.inputs}
            if path.startswith("/")
        }
        if read := made.intersection(item.path for one in readers for item in one.setup.inputs):
            return str(min(read))
    return None


def _changed_modules(sides: tuple[Side, Side]) -> dict[_Module, str]:
    """Each with a file that differs."""
    old, new = (
        {name: file.hash for name, file in side.code.manifest.items() if name not in side.ignored}
        for side in sides
    )
    manifest = {**sides[0].code.manifest, **sides[1].code.manifest}
    paths = (path for path, _, _ in differing(old, new))
    return {module: path for path in paths for module in _modules_holding(path, manifest)}


def _modules_holding(path: str, manifest: Manifest) -> Iterator[_Module]:
    parts = path.split("/")
    for depth, name in enumerate(parts):
        if name.endswith(".py") or posixpath.join(*parts[:depth], name, "__init__.py") in manifest:
            is_one_down = depth > 0 and parts[depth - 1] in _PACKAGE_FOLDERS
            for folder in map("/".join, (parts[:depth], parts[: depth - is_one_down])):
                if any(posixpath.join(folder, file) in manifest for file in _PACKAGING_FILES):
                    yield _Module(name.removesuffix(".py"), folder)


def _has_imported_another(stored: StoredRun, module: _Module) -> bool:
    """Whether it imported a module of that name that was neither its side's nor built from that."""
    if module.name not in stored.run.last.setup.modules:
        return False
    tried = read_run(stored.folder).run.last
    root = project_path(tried)
    packages = (one for process in tried.processes for one in process.packages)
    urls = (one.url for one in packages if one.imported and one.is_built_from_folder and one.url)
    # A side builds in a copy, whose path ends with that of the original.
    if any((path_of_url(url) or "").endswith(absolute(module.folder, root)) for url in urls):
        return False
    own = (relative(path, root) for path in tried.setup.used if is_within(path, root))
    return not any(module.name in path[:-3].split("/") for path in own if path.endswith(".py"))
