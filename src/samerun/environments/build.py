"""Environments of third-party packages, built once and shared, read-only, by all Trials."""

import contextlib
import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..model.codec import decode, dumps, encode, loads
from ..model.errors import BuildError, FormatError, NewerFormatError
from ..model.manifest import hash_bytes
from ..model.progress import Progress
from ..model.setup import Python
from ..probes.command import ProbeError
from ..store.cache import workspace
from ..store.files import read_whole, write_atomically
from ..text.plural import count
from .conda import create_conda_environment
from .pinning import Pins
from .venv import UvCommand, Venv

KIND: workspace.WorkspaceKind = "environments"
#: Raise it with any change to what a folder holds.
_FORMAT_VERSION = 1
#: Once this many optional packages have failed to install, the remaining ones are not tried.
_MAX_FAILURES = 10


class BuiltEnvironment(NamedTuple):
    python: Python
    #: The cache's folder, which has room for bytecode. None for an environment of the user's.
    folder: str | None = None
    #: Packages that could not be installed, and that the run never imported.
    left_out: tuple[str, ...] = ()


class EnvironmentSpec(NamedTuple):
    """An interpreter or a list of conda packages, and the pins to install on top."""

    pins: Pins
    python: Python | None = None
    conda: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        base = self.python
        python = (base.executable, base.version, base.build) if base else None
        pins = sorted((pin.line, pin.digest or "") for pin in self.pins.values())
        return hash_bytes(dumps([_FORMAT_VERSION, python, sorted(self.conda), pins]))[:24]


@contextlib.contextmanager
def build_environment(spec: EnvironmentSpec, progress: Progress) -> Iterator[BuiltEnvironment]:
    """Finds the environment in the cache or builds it, and keeps it from being pruned meanwhile.

    If two processes want the same one, the second waits for the first.
    """
    os.makedirs(workspace.workspace_root(KIND), mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as holding:
        progress.update("Looking for the environment")
        with workspace.locked(os.path.join(workspace.workspace_root(KIND), f"{spec.key}.lock")):
            found = _cached(spec, holding)
            if found is None:
                folder = holding.enter_context(workspace.new_workspace(KIND, spec.key))
                found = _build(spec, folder, progress)
                write_atomically(os.path.join(folder, workspace.STAMP), dumps(encode(found)))
        yield found


def _cached(spec: EnvironmentSpec, holding: contextlib.ExitStack) -> BuiltEnvironment | None:
    needed = {name for name, pin in spec.pins.items() if pin.is_needed}
    for folder in filter(workspace.is_stamped, workspace.workspaces(KIND, spec.key)):
        with contextlib.suppress(OSError, FormatError, NewerFormatError):
            if holding.enter_context(workspace.hold(folder)):
                found = decode(
                    BuiltEnvironment, loads(read_whole(os.path.join(folder, workspace.STAMP)))
                )
                is_complete = found.folder == folder and os.path.exists(
                    found.python.executable or ""
                )
                if is_complete and needed.isdisjoint(found.left_out):
                    return found
    return None


def _build(spec: EnvironmentSpec, folder: str, progress: Progress) -> BuiltEnvironment:
    executable = spec.python.executable if spec.python else f"{folder}/conda/bin/python"
    if spec.conda:
        progress.update(f"Installing {len(spec.conda) - 1:,} conda packages")
        create_conda_environment(f"{folder}/conda", spec.conda)
    venv = Venv(f"{folder}/venv")
    venv.create(str(executable), system_site_packages=bool(spec.conda))
    left_out = _install_pins(venv, spec.pins, progress) if spec.pins else ()
    os.mkdir(f"{folder}/bytecode")
    return BuiltEnvironment(venv.describe(), folder, left_out)


def _install_pins(venv: Venv, pins: Pins, progress: Progress) -> tuple[str, ...]:
    """Returns the names of the packages that could not be installed, and are not needed.

    If not all can be installed, the needed ones go first, and the others are added in groups.
    A group that fails is split in two.
    """

    def sync(names: Collection[str]) -> None:
        # Unlike `pip install`, `pip sync` lets no override of a nearby project change a pin.
        arguments = ("pip", "sync", "--allow-empty-requirements", "-")
        venv.run(UvCommand(arguments, os.getcwd(), "".join(f"{pins[n].line}\n" for n in names)))

    progress.update(f"Installing {count(len(pins), 'package')}")
    installed = [name for name, pin in pins.items() if pin.is_needed]
    optional = [name for name, pin in pins.items() if not pin.is_needed]
    if optional:
        with contextlib.suppress(ProbeError):
            sync(pins)
            return ()
    try:
        sync(installed)
    except ProbeError as error:
        problem = f"uv could not install the run's packages: {error}"
        raise BuildError(problem, _suggested_fix(pins, str(error))) from None
    groups, failures = _halves(optional), 0
    while groups and failures < _MAX_FAILURES:
        group = groups.pop()
        try:
            sync([*installed, *group])
            installed += group
        except ProbeError:
            if halves := _halves(group):
                groups += halves
            else:
                failures += 1
    return tuple(sorted(pins.keys() - installed))


def _halves(names: list[str]) -> list[list[str]]:
    """The two halves of a list, or nothing if it is too short to split."""
    middle = len(names) // 2
    return [names[:middle], names[middle:]] if middle else []


def _suggested_fix(pins: Pins, error: str) -> str:
    """A build such as `2.4.0+cu128` is on no default index, so it gets advice of its own."""
    for pin in pins.values():
        version = pin.line.partition("===")[2]
        if (build := version.partition("+")[2]) and version in error:
            return (
                f"name the index or folder that has the +{build} build, as you would for pip or "
                f"uv; for torch, UV_TORCH_BACKEND={build} does that"
            )
    return "check your index settings, name another version with --with, or use --current-env"
