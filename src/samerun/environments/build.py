"""Environments of third-party packages, built once and shared, read-only, by all Trials."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..model.codec import decode, dumps, encode, loads
from ..model.errors import BuildError, FormatError, NewerFormatError
from ..model.manifest import hash_bytes
from ..model.progress import Progress
from ..model.setup import Python, canonical_name
from ..probes.command import ProbeError
from ..probes.python.interpreter import other_python
from ..store.cache import workspace
from ..store.cache.index import index_folder
from ..store.files import read_whole, write_atomically
from .conda import create_conda_environment
from .pinning import Pins
from .uv import run_uv

KIND: workspace.WorkspaceKind = "environments"
#: Raise it with any change to what a folder holds.
_LAYOUT = 1
#: After so many have failed one by one, all that the run never imported are left out at once.
_MAX_RETRIES = 10


class BuiltEnvironment(NamedTuple):
    python: Python
    #: The cache's folder, which has room for bytecode. None for an environment of the user's.
    folder: str | None = None
    #: Packages that could not be had, and that the run never imported.
    left_out: tuple[str, ...] = ()


class EnvironmentSpec(NamedTuple):
    """An interpreter or a list of conda packages, and the pins to install on top."""

    pins: Pins
    python: Python | None = None
    conda: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        python = self.python and (self.python.executable, self.python.version, self.python.build)
        pins = sorted((pin.line, pin.digest or "") for pin in self.pins.values())
        return hash_bytes(dumps([_LAYOUT, python, sorted(self.conda), pins]))[:24]


@contextlib.contextmanager
def build_environment(recipe: EnvironmentSpec, progress: Progress) -> Iterator[BuiltEnvironment]:
    """Of two processes that want the same one, the second waits for the first."""
    os.makedirs(workspace.workspace_root(KIND), mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as holding:
        progress.update("Looking for the environment")
        with workspace.locked(os.path.join(workspace.workspace_root(KIND), f"{recipe.key}.lock")):
            found = _cached(recipe, holding)
            if found is None:
                folder = holding.enter_context(workspace.new_workspace(KIND, recipe.key))
                found = _build(recipe, folder, progress)
                write_atomically(os.path.join(folder, workspace.STAMP), dumps(encode(found)))
        yield found


def _cached(recipe: EnvironmentSpec, holding: contextlib.ExitStack) -> BuiltEnvironment | None:
    needed = {name for name, pin in recipe.pins.items() if pin.is_needed}
    for folder in filter(workspace.is_stamped, workspace.workspaces(KIND, recipe.key)):
        with contextlib.suppress(OSError, FormatError, NewerFormatError):
            if holding.enter_context(workspace.hold(folder)):
                found = decode(
                    BuiltEnvironment, loads(read_whole(os.path.join(folder, workspace.STAMP)))
                )
                is_whole = found.folder == folder and os.path.exists(found.python.executable or "")
                if is_whole and needed.isdisjoint(found.left_out):
                    return found
    return None


def _build(recipe: EnvironmentSpec, folder: str, progress: Progress) -> BuiltEnvironment:
    executable = recipe.python.executable if recipe.python else f"{folder}/conda/bin/python"
    if recipe.conda:
        progress.update(f"Installing {len(recipe.conda) - 1:,} conda packages")
        create_conda_environment(f"{folder}/conda", recipe.conda)
    create_venv(f"{folder}/venv", str(executable), ["--system-site-packages"] * bool(recipe.conda))
    python = f"{folder}/venv/bin/python"
    left_out = _install(recipe.pins, python, progress)
    os.mkdir(f"{folder}/bytecode")
    return BuiltEnvironment(other_python(python, {}, flags=("-E", "-s")), folder, left_out)


def create_venv(prefix: str, executable: str, options: Sequence[str] = ()) -> None:
    try:
        # It downloads nothing, so it need not touch the user's own cache.
        own = ("--cache-dir", f"{index_folder()}/uv") if index_folder() else ()
        run_uv(
            ["venv", "--no-project", "--no-config", *own, *options, "--python", executable, prefix]
        )
    except ProbeError as error:
        raise BuildError(f"uv could not make an environment: {error}") from None


def _install(wanted: Pins, python: str, progress: Progress) -> tuple[str, ...]:
    pins, failures = dict(wanted), 0
    while pins:
        progress.update(f"Installing {len(pins):,} package{'s' * (len(pins) != 1)}")
        try:
            # Unlike `install`, `sync` lets no override of a nearby project change a pin.
            lines = "".join(f"{pin.line}\n" for pin in pins.values())
            run_uv(["pip", "sync", "--python", python, "-"], lines, cwd=os.getcwd())
            break
        except ProbeError as error:
            failures += 1
            named = _named_in(str(error), pins)
            spare = {name for name, pin in pins.items() if not pin.is_needed}
            if not spare or (named and spare.isdisjoint(named)):
                problem = f"uv could not install the run's packages: {error}"
                raise BuildError(problem, _fix([pins[n].line for n in named])) from None
            for name in spare & named if named and failures < _MAX_RETRIES else spare:
                del pins[name]
    return tuple(sorted(wanted.keys() - pins.keys()))


def _named_in(complaint: str, pins: Pins) -> set[str]:
    """The packages that uv blames. A bare word counts only where its grammar has a name."""
    patterns = (r"([\w.-]+)(?: ?==| @ )", r"`([\w.-]+)`", r"([\w.-]+) was not found")
    words = {canonical_name(word) for p in patterns for word in re.findall(p, complaint)}
    by_address = {name for name, pin in pins.items() if pin.line.split(" @ ")[-1] in complaint}
    return (words & pins.keys()) | by_address


def _fix(lines: list[str]) -> str:
    if build := next(filter(None, (re.search(r"===\S+\+(\S+)", line) for line in lines)), None):
        return (
            f"name the index or folder that has the +{build[1]} build, as you would for pip or "
            f"uv; for torch, UV_TORCH_BACKEND={build[1]} does that"
        )
    return "check your index settings, name another version with --with, or use --current-env"
