"""Builds the environment that a checkout asks for, in its lock file or its requirements."""

import os
import re
from collections.abc import Iterator, Sequence

from ..config.toml import load_toml
from ..model.errors import BuildError, SamerunError
from ..model.paths import absolute, path_and_parents
from ..model.progress import SILENT, Progress
from ..model.setup import Python
from ..probes.command import ProbeError
from ..probes.system_files import read_text
from ..store.files import read_whole
from .index_files import indexes_for_pip, read_if_present
from .resolve import Resolution, read_lock_file, resolve
from .uv import BEST_MATCH, has_index_strategy
from .uv_options import split_options
from .uv_run import UvRun
from .venv import UvCommand, Venv

#: Lock files that uv cannot install from. Their versions become constraints.
_OTHER_LOCK_FILES = ("poetry.lock", "pdm.lock")
_FILES_WITH_PATHS = ("pyproject.toml", "uv.lock", "pylock.toml")
#: The TOML keys whose value is a package's path. Other tools' settings hold paths too.
_PATH_KEYS = ("path", "editable", "directory")
_PATH_OUTSIDE = re.compile(r"""(?<![\w./])\.\./[^\s"'\[\],;#]*""")
_FILE_OPTIONS = ("-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints")
_FIX = "mend them, set `install` in the suite, or use --current-env"


class CheckoutRequirements:
    """The uv commands that install a checkout's requirements into `venv`.

    `arguments` are those of `pip install`. If they are None, the requirements are what `uv_run`
    asks for, or else what the checkout's files list.
    """

    def __init__(
        self, checkout: str, venv: Venv, arguments: Sequence[str] | None, uv_run: UvRun | None
    ) -> None:
        self._checkout, self._venv = checkout, venv
        self._other_lock_file: str | None = None
        self._constraints_file = f"{venv.prefix}.constraints.txt"
        self.commands: list[UvCommand] = []
        cwd = absolute(uv_run.cwd, checkout) if uv_run else checkout
        if arguments:
            self.commands.append(self._as_pip_would(("pip", "install", *arguments)))
        elif arguments is None and uv_run and self._has_project_for(uv_run):
            self.commands.append(UvCommand(("sync", *uv_run.sync), cwd))
        elif arguments is None and (default := self._default_command()):
            self.commands.append(self._as_pip_would(default))
        if uv_run and uv_run.added:
            self.commands.append(UvCommand(("pip", "install", *uv_run.added), cwd))

    def paths_outside(self) -> set[str]:
        """The relative paths in the requirements that leave the checkout, such as `../lib`."""
        try:
            texts = list(self._texts_with_paths())
        except SamerunError as error:
            raise BuildError(f"its requirements cannot be read: {error}", _FIX) from None
        return {os.path.normpath(path) for text in texts for path in _PATH_OUTSIDE.findall(text)}

    def resolve(self, python: Python) -> Resolution:
        """Creates the empty environment, and returns the packages that `install` would add.

        Even this can run a package's build script.
        """
        self._venv.create(str(python.executable))
        resolution = Resolution()
        try:
            if self._other_lock_file:
                self._write_constraints(self._other_lock_file)
            for command in reversed(self.commands):  # A later one keeps what is installed.
                resolution.update(resolve(self._venv, python, command))
        except (SamerunError, OSError) as error:
            raise BuildError(f"uv could not resolve its requirements: {error}", _FIX) from None
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise BuildError(f"its lock file is malformed: {error!r}", _FIX) from None
        return resolution

    def install(self, progress: Progress = SILENT) -> Python:
        """Installs the requirements, after `resolve`, and returns the environment's Python."""
        try:
            for command in self.commands:
                self._venv.run(command, progress=progress)
        except ProbeError as error:
            raise BuildError(f"uv could not install its requirements: {error}", _FIX) from None
        return self._venv.describe()

    def _as_pip_would(self, arguments: tuple[str, ...]) -> UvCommand:
        """With an extra index, pip takes the best release of all. PyTorch's has old copies of many
        common packages, and uv would look no further."""
        options = list(split_options(arguments))
        names = {name for name, _ in options}
        files = [absolute(v, self._checkout) for name, v in options if name in _FILE_OPTIONS and v]
        named = indexes_for_pip(files, read_if_present)
        has_extra = "--extra-index-url" in names or any(not index.is_default for index in named)
        if has_extra and "--index-strategy" not in names and not has_index_strategy(self._checkout):
            arguments += (f"--index-strategy={BEST_MATCH}",)
        return UvCommand(arguments, self._checkout)

    def _has(self, name: str) -> bool:
        return os.path.exists(os.path.join(self._checkout, name))

    def _pyproject(self, folder: str = ".") -> dict[str, object]:
        name = os.path.normpath(f"{folder}/pyproject.toml")
        return load_toml(read_whole(f"{self._checkout}/{name}"), name) if self._has(name) else {}

    def _has_project_for(self, uv_run: UvRun) -> bool:
        tables = map(self._pyproject, (*path_and_parents(uv_run.cwd), "."))
        is_named = not {"--project", "--directory"}.isdisjoint(uv_run.sync)
        return uv_run.uses_project and (is_named or any("project" in found for found in tables))

    def _default_command(self) -> tuple[str, ...]:
        if self._has("uv.lock"):
            return ("sync",)  # Like `uv run`, it updates a stale lock file: the copy's.
        if self._has("pylock.toml"):
            return "pip", "install", "-r", "pylock.toml"
        self._other_lock_file = next(filter(self._has, _OTHER_LOCK_FILES), None)
        if self._has("requirements.txt") and not self._other_lock_file:
            return "pip", "install", "-r", "requirements.txt"
        constraints = ("-c", self._constraints_file) if self._other_lock_file else ()
        tables = self._pyproject()
        has_src_layout = "project" in tables and self._has("src")
        if "build-system" in tables or self._has("setup.py") or has_src_layout:
            return "pip", "install", "-e", ".", *constraints
        if "project" in tables:
            return "pip", "install", "-r", "pyproject.toml", *constraints
        self._other_lock_file = None
        return ()

    def _write_constraints(self, lock_file: str) -> None:
        """A package that is locked at several versions, for several platforms, is left free."""
        versions: dict[str, set[str]] = {}
        for package in read_lock_file(f"{self._checkout}/{lock_file}").get("package", ()):
            versions.setdefault(package["name"], set()).add(package["version"])
        with open(self._constraints_file, "w") as file:
            file.writelines(f"{name}=={min(v)}\n" for name, v in versions.items() if len(v) == 1)

    def _texts_with_paths(self) -> Iterator[str]:
        words = [word for command in self.commands for word in command.arguments]
        yield from words
        for name in dict.fromkeys((*words, *_FILES_WITH_PATHS) if words else ()):
            path = os.path.join(self._checkout, name)
            if name.endswith((".txt", ".in")):
                yield read_text(path, -1)
            # A lock file may have megabytes, so it is parsed only if it can hold such a path.
            elif name.endswith((".toml", ".lock")) and "../" in read_text(path, -1):
                yield from _paths_in(read_lock_file(path))


def _paths_in(value: object, key: str = "") -> Iterator[str]:
    """The packages' paths in a TOML value, at any depth."""
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _paths_in(inner, inner_key)
    elif isinstance(value, list):
        for inner in value:
            yield from _paths_in(inner)
    elif isinstance(value, str) and key in _PATH_KEYS:
        yield value
