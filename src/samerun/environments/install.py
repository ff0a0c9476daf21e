"""Puts exactly a run's packages into an empty environment, from wherever each can be had.

In order, a package comes from:

1. this machine, if its very build is here and may have been compiled;
2. the index to which the project ties it;
3. the project's other indexes and the user's, in one go with all the rest;
4. this machine, if that failed;
5. the indexes again, its publisher's too, in ever smaller groups;
6. its source, built against the other packages;
7. this machine, though some of its files have been changed.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Sequence

from ..model.codec import dumps
from ..model.errors import BuildError, reason
from ..model.manifest import hash_bytes
from ..model.named_tuple import NamedTuple
from ..model.progress import Progress
from ..model.setup import Python, canonical_name
from ..probes.command import ProbeError
from ..probes.python.distribution import requirements_of
from ..probes.python.packages import Installation, Inventory
from ..redaction.redactor import Redactor
from ..store.cache.index import index_folder
from ..text.plural import count
from .at_hand import Build, PackagesAtHand
from .indexes import USERS_INDEXES, IndexChoice, ProjectIndexes, only_from
from .pinning import Pins, exact_version
from .uv import BEST_MATCH
from .venv import UvCommand, Venv

#: Once this many optional packages have failed to install, the remaining ones are not tried.
_MAX_FAILURES = 10
#: What the `setup.py` of an extension takes for granted. Without ninja, torch compiles on one core.
_BUILD_TOOLS = ("setuptools", "wheel", "packaging", "ninja", "psutil")
#: An extension that was compiled against one release of these may not load beside another.
_BUILT_AGAINST = ("torch", "numpy")


class Installed(NamedTuple):
    #: Packages that could not be installed, and that the run never imported.
    left_out: tuple[str, ...] = ()
    #: Those that are not the recorded build.
    inexact: tuple[str, ...] = ()
    #: Of packages that were copied: the files that were no longer as installed.
    altered: dict[str, tuple[str, ...]] = {}


class PinInstaller:
    def __init__(
        self,
        venv: Venv,
        pins: Pins,
        indexes: ProjectIndexes,
        at_hand: PackagesAtHand,
        progress: Progress,
    ) -> None:
        self._venv, self._pins, self._indexes, self._at_hand = venv, pins, indexes, at_hand
        self._progress = progress
        #: The requirement for each package that is installed, and why each other one is not.
        self._lines: dict[str, str] = {}
        self._errors: dict[str, str] = {}
        self._copies: dict[str, Build] = {}

    def install(self) -> Installed:
        """Raises `BuildError` if a package that the run needs cannot be had."""
        pins = self._pins
        self._copy([name for name in pins if self._at_hand.is_custom_build(pins[name].recorded)])
        if self._missing():
            self._progress.update(f"Installing {count(len(self._missing()), 'package')}")
        tied = [name for name in self._missing() if self._own_choices(name)]
        self._add_tied(tied)
        rest = [name for name in self._missing() if name not in tied]
        if not self._add(rest, self._indexes.choices(BEST_MATCH)) or self._missing():
            self._copy(self._missing())
            self._add_from_stand_in([name for name in self._missing() if name in tied])
            self._add_in_groups([name for name in self._missing() if name not in tied])
        stale = self._remove_other_builds()
        self._build_against_the_rest([*filter(self._has_failed_to_build, self._missing()), *stale])
        for name in set(stale).intersection(self._missing()):  # It may load all the same.
            self._add([name], self._all_choices(name))
        for name in self._missing():
            self._give_up(name)
        altered = {name: build.altered for name, build in self._copies.items() if build.altered}
        inexact = [
            name
            for name, build in self._copies.items()
            if (recorded := pins[name].recorded) and not build.is_exactly(recorded)
        ]
        return Installed(tuple(sorted(self._missing())), (*inexact, *self._other_builds()), altered)

    def _missing(self) -> list[str]:
        return [name for name in self._pins if name not in self._lines]

    def _own_choices(self, name: str) -> tuple[IndexChoice, ...]:
        """Of an index for each build, the one that is named after this build comes first."""
        version = self._pins[name].version
        indexes = self._indexes.own(name) if version else []
        indexes.sort(key=lambda index: not index.address.endswith(version.partition("+")[2]))
        return tuple(dict.fromkeys(only_from(index._replace(packages=None)) for index in indexes))

    def _all_choices(self, name: str) -> Sequence[IndexChoice]:
        publishers = self._indexes.publishers(name, self._pins[name].version)
        shared = [*self._indexes.choices(BEST_MATCH), *map(only_from, publishers)]
        return self._own_choices(name) or shared

    def _add(self, names: Collection[str], choices: Sequence[IndexChoice], *options: str) -> bool:
        """Installs all of them with the first choice that can, or none."""
        lines, errors = {name: self._pins[name].line for name in names}, []
        for choice in choices if names else ():
            try:
                self._sync(lines, choice, options)
                return True
            except ProbeError as error:
                errors.append(str(error))
        if len(names) == 1:  # If an index had its source, what the build said matters most.
            self._errors[min(names)] = max(errors, key=_is_of_a_build)
        return not names

    def _sync(self, lines: dict[str, str], choice: IndexChoice, options: Sequence[str]) -> None:
        # Unlike `pip install`, `pip sync` lets no override of a nearby project change a pin.
        text = "".join(f"{line}\n" for line in {**self._lines, **lines}.values())
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
            # An isolated build would fetch the newest torch, and compile against that.
            print("torch<0" if "torch" in self._pins else "", file=constraints, flush=True)
            arguments = ("pip", "sync", "-", "--build-constraint", constraints.name, *options)
            self._venv.run(UvCommand(arguments, os.getcwd(), text), choice, self._progress)
        self._lines.update(lines)

    def _remove(self, names: Collection[str]) -> None:
        try:
            if names:
                self._venv.run(UvCommand(("pip", "uninstall", *names), os.getcwd()))
        except ProbeError as error:
            raise BuildError(f"uv could not remove {', '.join(names)}: {error}") from None
        for name in names:
            del self._lines[name]

    def _copy(self, names: Sequence[str]) -> None:
        """Those of them whose very build is at hand."""
        for done, name in enumerate(names):
            if build := self._at_hand.exact(self._pins[name].recorded):
                self._progress.update("Copying packages from this machine", done, len(names))
                self._add_copy(name, build)

    def _add_copy(self, name: str, build: Build) -> None:
        try:
            build.copy_into(self._venv)
        except OSError as error:
            raise BuildError(f"{name} could not be copied: {reason(error)}") from None
        self._lines[name], self._copies[name] = exact_version(build.installation.package), build

    def _add_tied(self, names: list[str]) -> None:
        groups: dict[tuple[IndexChoice, ...], list[str]] = {}
        for name in names:
            groups.setdefault(self._own_choices(name), []).append(name)
        for choices, group in groups.items():
            if not self._add(group, choices) and len(group) > 1:
                for name in group:
                    if not self._at_hand.exact(self._pins[name].recorded):
                        self._add([name], choices)
        # Its index has its source, so the others are asked only for what that needs to be built.
        for name in filter(self._has_failed_to_build, names):
            if not self._at_hand.exact(self._pins[name].recorded):
                own = (choice.indexes[:1] for choice in self._own_choices(name))
                self._add([name], [IndexChoice(indexes, "first-index") for indexes in own])

    def _add_from_stand_in(self, names: list[str]) -> None:
        """For packages whose own index failed. Another index may have a stranger's package of the
        same name, so nothing is built, and only the recorded files are kept."""
        for name in names:
            recorded, error = self._pins[name].recorded, self._errors.get(name, "")
            if recorded and recorded.digest:
                if self._add([name], [USERS_INDEXES], "--only-binary=:all:"):
                    self._remove({name} & self._other_builds().keys())
                self._errors[name] = error
            if name not in self._lines and not self._has_failed_to_build(name):
                self._give_up(name)

    def _add_in_groups(self, names: list[str]) -> None:
        """The needed ones go first. A group that fails is split in two."""
        needed = [name for name in names if self._pins[name].is_needed]
        groups, failures = [[name for name in names if name not in needed], needed], 0
        while groups and failures < _MAX_FAILURES:
            group = groups.pop()
            if len(group) != 1:
                if not self._add(group, self._indexes.choices(BEST_MATCH)):
                    groups += group[len(group) // 2 :], group[: len(group) // 2]
                continue
            (name,) = group
            if not self._add(group, self._all_choices(name)) and not self._has_failed_to_build(
                name
            ):
                self._give_up(name)
                failures += name not in self._lines

    def _has_failed_to_build(self, name: str) -> bool:
        return _is_of_a_build(self._errors.get(name, ""))

    def _other_builds(self) -> dict[str, Installation]:
        """The installed packages whose files are not the recorded ones."""
        inventory = Inventory(Python("", path=(self._venv.site,)), Redactor())
        return {
            name: found
            for name, found in inventory.installations.items()
            if (recorded := name in self._pins and self._pins[name].recorded)
            and recorded.digest not in (None, found.package.digest)
        }

    def _remove_other_builds(self) -> list[str]:
        """Replaces those that are at hand, and returns those that must be compiled again.

        uv keeps what it has compiled, whichever torch that was against.
        """
        stale = []
        for name, found in self._other_builds().items():
            if self._at_hand.exact(self._pins[name].recorded):
                self._remove([name])
                self._copy([name])
            elif "torch" in self._pins and _requires_torch(found):
                stale.append(name)
        self._remove(stale)
        for name in stale:
            self._errors.pop(name, None)
        return stale

    def _build_against_the_rest(self, names: list[str]) -> None:
        """As `pip install --no-build-isolation` does. One may need another to be built first."""
        tools = [tool for tool in _BUILD_TOOLS if names and tool not in self._pins]
        for tool in tools:
            with contextlib.suppress(ProbeError):
                self._sync({tool: tool}, USERS_INDEXES, ["--only-binary=:all:"])
        while names:
            failed = [name for name in names if not self._build(name)]
            names = failed if failed != names else []
        self._remove([tool for tool in tools if tool in self._lines])

    def _build(self, name: str) -> bool:
        self._progress.update(f"Building {name} against the run's other packages")
        options = ["--no-build-isolation"]
        if folder := index_folder():  # It is compiled once for all environments with this torch.
            against = [self._pins[base].line for base in _BUILT_AGAINST if base in self._pins]
            options.append(f"--cache-dir={folder}/builds/{hash_bytes(dumps(against))[:24]}")
        for choice in self._all_choices(name):
            earlier = self._errors.get(name, "")
            if self._add([name], [choice], *options, "--link-mode=copy"):
                return True
            if self._has_failed_to_build(name):  # Another index would only give the same source.
                break
            self._errors[name] = earlier
        return False

    def _give_up(self, name: str) -> None:
        """Takes an altered copy if there is one, and raises if the run cannot do without."""
        pin = self._pins[name]
        if build := self._at_hand.find(pin.recorded):
            self._add_copy(name, build)
        elif pin.is_needed:
            problem = f"uv could not install {pin.line}: {self._errors.get(name, 'not tried')}"
            raise BuildError(problem, self._suggested_fix(name))

    def _suggested_fix(self, name: str) -> str:
        activate = "activate an environment or container that has this build"
        if self._has_failed_to_build(name):
            return f"install the compilers that its build needs, or {activate}"
        if build := self._pins[name].version.partition("+")[2]:
            return (
                f"name the index or folder that has the +{build} build, as you would for pip or "
                f"uv, or {activate}"
            )
        return "check your index settings, name another version with --with, or use --current-env"


def _is_of_a_build(error: str) -> bool:
    """uv's message begins or ends by saying so, but is cut if the build printed much."""
    return bool(
        re.search(r"(?i)\b(to build|be built|build[ -](backend|system|dep|env|fail))", error)
    )


def _requires_torch(installation: Installation) -> bool:
    names = (re.split(r"[^\w.-]", line)[0] for line in requirements_of(installation.metadata))
    return "torch" in map(canonical_name, names)
