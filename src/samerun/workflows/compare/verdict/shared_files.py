"""What both sides took from one place, so that they agree whatever their own code does."""

import itertools
import posixpath
from collections.abc import Iterator, Sequence

from ....analysis.changes.pair import differing
from ....model.manifest import Manifest
from ....model.paths import is_within, relative
from ....runs.open import StoredRun, read_run
from ..cache.staleness import project_path
from ..sides.side import Side

_PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
#: Where a project keeps its packages, if not beside one of those files.
_PACKAGE_FOLDERS = ("src", "lib", "python")

_Pairs = Sequence[tuple[StoredRun, StoredRun]]


def problem_of_shared_files(stored: _Pairs, sides: tuple[Side, Side]) -> str | None:
    if path := _read_from_the_other(stored):
        return f"one side read {path}, which the other side makes with its own code"
    for module, path in _changed_modules(sides):
        if any(_has_imported_another(one, module) for pair in stored[:1] for one in pair):
            return (
                f"the sides differ in {path}, but {module} was imported from an installed copy; "
                "install the project with `-e`"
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


def _changed_modules(sides: tuple[Side, Side]) -> Iterator[tuple[str, str]]:
    """The top-level modules that the project would install, each with a file that differs."""
    old, new = (
        {name: file.hash for name, file in side.code.manifest.items() if name not in side.ignored}
        for side in sides
    )
    manifest, found = {**sides[0].code.manifest, **sides[1].code.manifest}, set[str]()
    for path, _, _ in differing(old, new):
        for module in set(_modules_holding(path, manifest)) - found:
            found.add(module)
            yield module, path


def _modules_holding(path: str, manifest: Manifest) -> Iterator[str]:
    def has(parts: list[str], *names: str) -> bool:
        return any(posixpath.join(*parts, name) in manifest for name in names)

    parts = path.split("/")
    for depth, name in enumerate(parts):
        around = parts[:depth]
        is_packaged = has(around, *_PACKAGING_FILES) or (
            depth > 0 and around[-1] in _PACKAGE_FOLDERS and has(around[:-1], *_PACKAGING_FILES)
        )
        if is_packaged and (name.endswith(".py") or has([*around, name], "__init__.py")):
            yield name.removesuffix(".py")


def _has_imported_another(stored: StoredRun, module: str) -> bool:
    """Whether it imported a module of that name, and none from the project."""
    if module not in stored.run.last.setup.modules:
        return False
    tried = read_run(stored.folder).run.last
    root = project_path(tried)
    own = (relative(path, root) for path in tried.setup.used if is_within(path, root))
    return not any(module in path[:-3].split("/") for path in own if path.endswith(".py"))
