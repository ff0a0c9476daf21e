"""A checkout's requirements: what they come to today, and a fresh environment that has them."""

import os
import re
from collections.abc import Collection, Iterator, Sequence

from ..config.toml import load_toml
from ..model.errors import BuildError
from ..model.paths import absolute, path_and_parents
from ..model.setup import Python, canonical_name
from ..probes.command import ProbeError
from ..probes.python.interpreter import other_python
from ..probes.system_files import read_text
from ..store.files import read_whole
from .build import create_venv
from .uv import uv_messages
from .uv_run import UvRun

#: Lock files that uv cannot install from, but whose versions it can be held to.
_FOREIGN_LOCKS = ("poetry.lock", "pdm.lock")
_PATH_OUTSIDE = re.compile(r"""(?<![\w./])\.\./[^\s"'\[\],;#]*""")
_FILES_WITH_PATHS = ("pyproject.toml", "uv.lock", "pylock.toml")


class CheckoutRequirements:
    def __init__(
        self,
        checkout: str,
        arguments: Sequence[str] | None,
        prefix: str,
        hidden: Collection[str],
        uv_run: UvRun | None = None,
    ) -> None:
        """`arguments` are as for pip. The variables named in `hidden` reach no build script."""
        self._checkout, self.prefix, self._hidden = checkout, prefix, hidden
        #: Each of uv's commands, with the folder to run it in.
        self._commands: list[tuple[list[str], str]] = []
        cwd = absolute(uv_run.cwd, checkout) if uv_run else checkout
        if arguments:
            self._commands.append((["pip", "install", *arguments], checkout))
        elif arguments is None and uv_run and self._has_project_for(uv_run):
            self._commands.append((["sync", *uv_run.sync], cwd))
        elif arguments is None and (command := self._by_default()):
            self._commands.append((command, checkout))
        if uv_run and uv_run.added:
            self._commands.append((["pip", "install", *uv_run.added], cwd))

    @property
    def has_requirements(self) -> bool:
        return bool(self._commands)

    def _has_project_for(self, uv_run: UvRun) -> bool:
        tables = (
            self._toml(f"{folder}/pyproject.toml")
            for folder in (*path_and_parents(uv_run.cwd), ".")
        )
        is_named = not {"--project", "--directory"}.isdisjoint(uv_run.sync)
        return uv_run.uses_project and (is_named or any("project" in found for found in tables))

    def _has(self, name: str) -> bool:
        return os.path.exists(os.path.join(self._checkout, name))

    def _toml(self, name: str) -> dict[str, object]:
        return load_toml(read_whole(f"{self._checkout}/{name}"), name) if self._has(name) else {}

    def _by_default(self) -> list[str]:
        if self._has("uv.lock"):
            return ["sync"]  # As `uv run` does, it brings a stale lock up to date: the copy's.
        install, locks = ["pip", "install"], list(filter(self._has, _FOREIGN_LOCKS))
        for name in ("pylock.toml", *["requirements.txt"] * (not locks)):
            if self._has(name):
                return [*install, "-r", name]
        held = ["-c", self._constraints(locks[0])] if locks else []
        tables = self._toml("pyproject.toml")
        if (
            "build-system" in tables
            or self._has("setup.py")
            or ("project" in tables and self._has("src"))
        ):
            return [*install, "-e", ".", *held]
        return [*install, "-r", "pyproject.toml", *held] if "project" in tables else []

    def _constraints(self, lock: str) -> str:
        """A package that is locked at several versions, for several platforms, is left free."""
        versions: dict[str, list[str]] = {}
        for name, version in re.findall(
            r'(?m)^name = "([\w.-]+)"\r?\nversion = "([^"]+)"',
            read_text(f"{self._checkout}/{lock}", -1),
        ):
            versions.setdefault(name, []).append(version)
        with open(path := f"{self.prefix}.constraints.txt", "w") as file:
            file.writelines(f"{name}=={v[0]}\n" for name, v in versions.items() if len(set(v)) == 1)
        return path

    def paths_outside(self) -> set[str]:
        """Those, such as `../lib`, that its requirements may lead to from the checkout."""
        return {os.path.normpath(p) for text in self._texts() for p in _PATH_OUTSIDE.findall(text)}

    def _texts(self) -> Iterator[str]:
        words = [word for command, _ in self._commands for word in command]
        yield " ".join(words)
        for name in (*words, *_FILES_WITH_PATHS) if words else ():
            if name.endswith((".txt", ".in", ".toml", ".lock")):
                text = read_text(os.path.join(self._checkout, name), -1)
                # Tools have paths in a pyproject.toml too.
                is_toml = name.endswith((".toml", ".lock"))
                yield from (
                    re.findall(r"(?:path|editable|directory) = (\S+)", text) if is_toml else [text]
                )

    def resolve(self, python: Python) -> dict[str, str]:
        """The version or address of each package. Even this can run a build script."""
        create_venv(self.prefix, str(python.executable))
        said = "\n".join(self._uv("resolve", *one, "--dry-run") for one in self._commands[::-1])
        found = re.findall(r"(?m)^ \+ ([\w.-]+)(?:==| @ )(.+)$", said)
        return {canonical_name(name): version for name, version in found}

    def install(self) -> Python:
        for command, cwd in self._commands:
            self._uv("install", command, cwd)
        return other_python(f"{self.prefix}/bin/python", {}, flags=("-E", "-s"))

    def _uv(self, deed: str, command: list[str], cwd: str, *options: str) -> str:
        command = [*command, "--python", f"{self.prefix}/bin/python", *options]
        try:
            own = {"UV_PROJECT_ENVIRONMENT": self.prefix, "VIRTUAL_ENV": self.prefix}
            return uv_messages(command, cwd, own, self._hidden)
        except ProbeError as error:
            fix = "mend them, set `install` in the suite, or use --current-env"
            raise BuildError(f"uv could not {deed} its requirements: {error}", fix) from None
