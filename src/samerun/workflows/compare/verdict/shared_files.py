"""What both sides took from one place, so that they agree whatever their own code does."""

import itertools
import posixpath
from collections.abc import Iterator, Sequence

from ....analysis.changes.pair import differing
from ....model.manifest import Manifest
from ....model.named_tuple import NamedTuple
from ....model.paths import absolute, is_within, relative
from ....model.run import Attempt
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
    changed = _changed_files(sides)
    manifest = {**sides[0].code.manifest, **sides[1].code.manifest}
    modules = {module: path for path in changed for module in _modules_holding(path, manifest)}
    for tried in (read_run(one.folder).run.last for pair in stored[:1] for one in pair):
        for module, path in modules.items():
            if _has_imported_another(tried, module):
                return (
                    f"the sides differ in {path}, but {module.name} was imported from a copy "
                    "outside them; install this checkout with `-e`"
                )
        for path, other in _used_from_elsewhere(tried, changed):
            return f"the sides differ in {path}, but the runs used {other} in its place"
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


def _changed_files(sides: tuple[Side, Side]) -> list[str]:
    old, new = (
        {name: file.hash for name, file in side.code.manifest.items() if name not in side.ignored}
        for side in sides
    )
    return [path for path, _, _ in differing(old, new)]


def _used_from_elsewhere(tried: Attempt, changed: list[str]) -> Iterator[tuple[str, str]]:
    """Each file that it took from another checkout, as through `PYTHONPATH`, and not its own."""
    root, used = project_path(tried), tried.setup.used
    folders = [one.path for one in tried.setup.sources if not is_within(one.path, root)]
    for path in (path for path in changed if absolute(path, root) not in used):
        # `PYTHONPATH` may name a folder in the other checkout, such as `src`.
        ends = (path.split("/", depth)[-1] for depth in range(path.count("/") + 1))
        for end, folder in itertools.product(ends, folders):
            if (other := f"{folder}/{end}") in used and other.endswith(f"/{path}"):
                yield path, other


def _modules_holding(path: str, manifest: Manifest) -> Iterator[_Module]:
    def is_a_package(depth: int) -> bool:
        return posixpath.join(*parts[:depth], "__init__.py") in manifest

    parts = path.split("/")
    for depth, name in enumerate(parts):
        if name.endswith(".py") or is_a_package(depth + 1):
            is_one_down = (
                depth > 0 and parts[depth - 1] in _PACKAGE_FOLDERS and not is_a_package(depth)
            )
            for folder in map("/".join, (parts[:depth], parts[: depth - is_one_down])):
                if any(posixpath.join(folder, file) in manifest for file in _PACKAGING_FILES):
                    yield _Module(name.removesuffix(".py"), folder)


def _has_imported_another(tried: Attempt, module: _Module) -> bool:
    """Whether it imported a module of that name that was neither its side's nor built from that."""
    if module.name not in tried.setup.modules:
        return False
    root = project_path(tried)
    packages = (one for process in tried.processes for one in process.packages)
    urls = (one.url for one in packages if one.imported and one.is_built_from_folder and one.url)
    # A side builds in a copy, whose path ends with that of the original.
    if any((path_of_url(url) or "").endswith(absolute(module.folder, root)) for url in urls):
        return False
    own = (relative(path, root) for path in tried.setup.used if is_within(path, root))
    return not any(module.name in path[:-3].split("/") for path in own if path.endswith(".py"))
