"""One side's Python and packages: those of a fresh environment, or of the active one."""

import os
import re
from collections.abc import Collection, Iterator

from ....analysis.changes.pair import differing
from ....config.suite import Suite
from ....environments.checkout import CheckoutRequirements
from ....environments.interpreter import find_interpreter
from ....environments.uv_run import UvRun, with_inline_requirements
from ....environments.venv import Venv
from ....model.errors import BuildError
from ....model.manifest import hash_bytes
from ....model.named_tuple import NamedTuple
from ....model.paths import absolute, is_within
from ....model.progress import Progress
from ....model.run import Attempt
from ....model.setup import Package, Python, Source, canonical_name
from ....probes.python.distribution import path_of_url
from ....probes.python.packages import Inventory
from ....record.files import installed_files
from ....snapshot.file_hash import fingerprint_file
from .generated_files import GeneratedFiles
from .sources import SideSources

#: What installers leave behind, and no run needs.
_BUILD_LEFTOVERS = re.compile(r"uv\.lock|(.*/)?([^/]*\.egg-info|build/(lib|bdist|temp)[^/]*)")
#: What stands for the version of the project's own package, whose files are in the cache key.
_PROJECT_VERSION = "the project's"


class InstalledEnvironment(NamedTuple):
    #: The real interpreter, and the same with the paths that a run's record should show.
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
                self.versions[name] = _PROJECT_VERSION
            elif name != "samerun" and os.path.isdir(folder):
                code.add_source(Source(package.name, "editable", folder))

    def install(self, progress: Progress) -> InstalledEnvironment:
        return _installed(self._code, self._inventory, self.python, self.python)

    def edits_since(self, attempt: Attempt) -> Iterator[str]:
        """The files in `site-packages` that are no longer as a run imported them."""
        for package in (package for package in attempt.setup.packages if package.imported):
            now = self._inventory.edits_now(package, attempt.started or 0)
            for name, _, _ in differing(package.edited, now):
                yield f"{name} of package {package.name} was edited"

    def is_stale(self, package: Package) -> bool:
        """Whether the package is an installed copy of the project, and not this side's code."""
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
            uv_run = with_inline_requirements(
                uv_run, lambda script: _text_of(absolute(script, cwd))
            )
            if uv_run.is_self_contained and install is None:
                install = ()
        self._requirements = CheckoutRequirements(checkout, Venv(prefix, hidden), install, uv_run)
        #: Trials write bytecode there. The folder is removed after the comparison.
        self.writable: tuple[str, ...] = (prefix,)
        asked = (
            uv_run.python if uv_run and uv_run.python else _text_of(f"{checkout}/.python-version")
        )
        pinned = re.match(r"3\.\d+(\.\d+)?$", asked, re.M)
        version = suite.python or (pinned[0] if pinned else active.version)
        self.python = find_interpreter(active._replace(version=version), progress)
        self.versions: dict[str, str] = {}
        #: `install` is part of it, because a wheel may lack files that an editable install has.
        self._project_version = " ".join(
            (_PROJECT_VERSION, *code.project.redactor.command(suite.install or ()))
        )

    def _place_beside_checkout(self, path: str) -> None:
        """Makes a path such as `../lib` work from the copy. A package is copied, to be built."""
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
        """Fills `versions` in. Raises `BuildError` if the requirements cannot be resolved."""
        code, root = self._code, self._code.project.root
        if self._requirements.commands and not may_build:
            raise BuildError("to resolve them can run the fork's code", "--yes allows that")
        for path in sorted(absolute(path, root) for path in self._requirements.paths_outside()):
            self._place_beside_checkout(path)
        for name, (version, local) in self._requirements.resolve(self.python).items():
            if local and os.path.isfile(local):
                version = f"a file ({fingerprint_file(local, os.path.getsize(local))[:12]})"
            elif local:
                code.add_source(Source(name, "editable", local.removeprefix(code.copy_root)))
                is_project = is_within(local, code.copy_root + root)
                version = self._project_version if is_project else "a folder"
            self.versions[name] = code.project.redactor.url(version)

    def install(self, progress: Progress) -> InstalledEnvironment:
        code, project = self._code, self._code.project
        if self.versions:
            progress.update(f"Installing the requirements of {code.name}")
        python = self._requirements.install(progress)
        inventory = Inventory(python, project.redactor, cache=False)
        built = [p.url for p in inventory.packages if p.origin == "editable" and p.url]
        for path, tree in code.trees.items():
            if any(is_within(folder, copy := code.copy_root + path) for folder in built):
                additions = GeneratedFiles(project.objects, project.redactor)
                code.trees[path] = additions.added_to(tree, copy, _BUILD_LEFTOVERS.fullmatch)
        # Where a project's environment usually lies, so that `.venv/bin/python` finds it.
        prefix = f"{project.root}/.venv"
        shown = python._replace(prefix=prefix, executable=f"{prefix}/bin/python")
        return _installed(code, inventory, python, shown)

    def edits_since(self, attempt: Attempt) -> Iterator[str]:
        """A fresh environment has no edits, so a cached run that had any cannot be reused."""
        return (f"package {p.name} had been edited" for p in attempt.setup.packages if p.edited)

    def is_stale(self, package: Package) -> bool:
        return package.origin in ("index", "vcs") and _is_named_like_project(package, self._code)


def stale_import(environment: ActiveEnvironment | FreshEnvironment, attempt: Attempt) -> str | None:
    """Both sides would seem identical if they imported one installed copy of the project."""
    for package in (package for process in attempt.processes for package in process.packages):
        if package.imported and not package.shadowed_by and environment.is_stale(package):
            return (
                f"it imported an installed copy of {package.name}, and not the side's own; "
                "install the project with `-e`"
            )
    return None


def _text_of(path: str) -> str:
    """A file's text with plain line ends and no byte order mark, or "" if there is no file."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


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
            kept, _ = installed_files.save(one, project.objects, project.redactor, code.copy_root)
            if kept:
                saved[package.name] = kept
        packages.append(package)
    return InstalledEnvironment(python, shown, tuple(packages), saved)
