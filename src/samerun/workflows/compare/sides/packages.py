"""One side's Python and packages: those of a fresh environment, or of the active one."""

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ....analysis.changes.pair import differing
from ....config.suite import Suite
from ....environments.interpreter import find_interpreter
from ....environments.resolve import CheckoutRequirements
from ....environments.uv_run import UvRun, with_inline_requirements
from ....model.errors import BuildError
from ....model.manifest import hash_bytes
from ....model.paths import absolute, is_within
from ....model.progress import Progress
from ....model.run import Attempt
from ....model.setup import Package, Python, Source, canonical_name
from ....probes.python.distribution import path_of_url
from ....probes.python.packages import Inventory
from ....probes.system_files import read_text
from ....record.files import installed_files
from ....snapshot.file_hash import fingerprint_file
from .generated_files import GeneratedFiles
from .sources import SideSources

#: What installers leave behind, and no run needs.
_LITTER = re.compile(r"uv\.lock|(.*/)?([^/]*\.egg-info|build/(lib|bdist|temp)[^/]*)")
_OWN = "the project's"


class InstalledEnvironment(NamedTuple):
    #: As it is, and as records are to show it.
    python: Python
    shown: Python
    packages: tuple[Package, ...]
    #: The saved files of each editable install, from which a Trial points one at its own copy.
    installations: dict[str, str]


class ActiveEnvironment:
    """The active environment. Its editable installs are among the side's sources."""

    writable: tuple[str, ...] = ()

    def __init__(self, code: SideSources, python: Python) -> None:
        self._code, self.python = code, python
        self._inventory = Inventory(python, code.project.redactor)
        self.versions: dict[str, str] = {}
        for package in self._inventory.packages:
            name, folder = canonical_name(package.name), package.url or ""
            if package.origin != "editable":
                build = package.commit or package.digest or package.build or ""
                self.versions[name] = f"{package.version} ({build[:12]})"
            elif is_within(folder, code.project.root):
                self.versions[name] = _OWN
            elif name != "samerun" and os.path.isdir(folder):
                code.add_source(Source(package.name, "editable", folder))

    def install(self, progress: Progress) -> InstalledEnvironment:
        return _installed(self._code, self._inventory, self.python, self.python)

    def edits_since(self, tried: Attempt) -> Iterator[str]:
        """The files in `site-packages` that are no longer as a run imported them."""
        for package in (package for package in tried.setup.packages if package.imported):
            now = self._inventory.edits_now(package, tried.started or 0)
            for name, _, _ in differing(package.edited, now):
                yield f"{name} of package {package.name} was edited"

    def is_stale(self, package: Package) -> bool:
        """Whether it stands for the project's code, and is not this side's."""
        root = self._code.project.root
        if package.origin == "editable" and is_within(package.url or "", root):
            return False
        is_built_here = package.is_built_from_folder and is_within(_path_of(package.url), root)
        return is_built_here or _is_named_like_project(package, self._code)


class FreshEnvironment:
    """An environment of the side's own. Nothing is installed until a Trial needs it."""

    def __init__(
        self,
        code: SideSources,
        suite: Suite,
        uv_run: UvRun | None,
        active: Python,
        hidden: Collection[str],
        progress: Progress,
    ) -> None:
        self._code, root = code, code.project.root
        checkout = code.copy_of(root)
        prefix = f"{code.folder}/venv-{hash_bytes(repr(uv_run).encode())[:8]}"
        install = suite.install
        if uv_run:
            cwd = absolute(uv_run.cwd, checkout)
            uv_run = with_inline_requirements(uv_run, lambda s: read_text(absolute(s, cwd), -1))
            install = install or () if uv_run.is_self_contained else install
        self._installer = CheckoutRequirements(checkout, install, prefix, hidden, uv_run)
        #: For its bytecode. It goes with the comparison.
        self.writable: tuple[str, ...] = (self._installer.prefix,)
        asked = (uv_run and uv_run.python) or read_text(f"{checkout}/.python-version")
        pinned = re.match(r"3\.\d+(\.\d+)?$", asked, re.M)
        version = suite.python or (pinned and pinned[0])
        self.python = find_interpreter(active._replace(version=version or active.version), progress)
        self.versions: dict[str, str] = {}
        #: A wheel may lack files that an editable install has.
        self._own = " ".join((_OWN, *code.project.redactor.command(suite.install or ())))
        for path in sorted(absolute(path, root) for path in self._installer.paths_outside()):
            self._bring(path)

    def _bring(self, path: str) -> None:
        """Put what `../lib` means beside the checkout. A package is built in a copy."""
        code = self._code
        if os.path.lexists(code.copy_root + path) or not os.path.exists(path):
            return
        if any(os.path.exists(f"{path}/{name}") for name in ("pyproject.toml", "setup.py")):
            code.add_source(Source(os.path.basename(path), "editable", path))
            code.copy_of(path)
        else:
            os.makedirs(os.path.dirname(code.copy_root + path), exist_ok=True)
            os.symlink(path, code.copy_root + path)

    def resolve(self, *, may_build: bool) -> None:
        code = self._code
        if self._installer.has_requirements and not may_build:
            raise BuildError("to resolve them can run the fork's code", "--yes allows that")
        for name, version in self._installer.resolve(self.python).items():
            path = _path_of(version)
            if os.path.isfile(path):
                version = f"a file ({fingerprint_file(path, os.path.getsize(path))[:12]})"
            elif path:
                code.add_source(Source(name, "editable", path.removeprefix(code.copy_root)))
                is_own = is_within(path, code.copy_root + code.project.root)
                version = self._own if is_own else "a folder"
            self.versions[name] = code.project.redactor.url(version)

    def install(self, progress: Progress) -> InstalledEnvironment:
        code, project = self._code, self._code.project
        if self.versions:
            progress.update(f"Installing the requirements of {code.name}")
        python = self._installer.install()
        inventory = Inventory(python, project.redactor, cache=False)
        built = [p.url for p in inventory.packages if p.origin == "editable" and p.url]
        for path, tree in code.trees.items():
            if any(is_within(folder, copy := code.copy_root + path) for folder in built):
                additions = GeneratedFiles(project.objects, project.redactor)
                code.trees[path] = additions.added_to(tree, copy, _LITTER.fullmatch)
        # Where a project's environment usually lies, so that `.venv/bin/python` finds it.
        prefix = f"{project.root}/.venv"
        shown = python._replace(prefix=prefix, executable=f"{prefix}/bin/python")
        return _installed(code, inventory, python, shown)

    def edits_since(self, tried: Attempt) -> Iterator[str]:
        """A fresh environment has none, so a run that had any does not stand for one."""
        return (f"package {p.name} had been edited" for p in tried.setup.packages if p.edited)

    def is_stale(self, package: Package) -> bool:
        return package.origin in ("index", "vcs") and _is_named_like_project(package, self._code)


def stale_import(stock: ActiveEnvironment | FreshEnvironment, tried: Attempt) -> str | None:
    """Both sides would seem identical if they imported one installed copy of the project."""
    for package in (package for process in tried.processes for package in process.packages):
        if package.imported and not package.shadowed_by and stock.is_stale(package):
            return (
                f"it imported an installed copy of {package.name}, and not the side's own; "
                "install the project with `-e`"
            )
    return None


def _path_of(url: str | None) -> str:
    return path_of_url((url or "").partition("#")[0]) or ""


def _is_named_like_project(package: Package, code: SideSources) -> bool:
    table = code.pyproject.get("project")
    name = table.get("name") if isinstance(table, dict) else None
    return canonical_name(package.name) == canonical_name(str(name))


def _installed(
    code: SideSources, inventory: Inventory, python: Python, shown: Python
) -> InstalledEnvironment:
    project, packages, saved = code.project, [], {}
    for package in inventory.packages:
        if package.origin == "editable" and package.url:
            package = package._replace(url=package.url.removeprefix(code.copy_root))
            if not any(is_within(str(package.url), path) for path in code.sources):
                continue
            one = inventory.installations[canonical_name(package.name)]
            if kept := installed_files.save(one, project.objects, project.redactor, code.copy_root)[
                0
            ]:
                saved[package.name] = kept
        packages.append(package)
    return InstalledEnvironment(python, shown, tuple(packages), saved)
