"""Environments of third-party packages, built once and shared, read-only, by all Trials."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from ..model.codec import decode, dumps, encode, loads
from ..model.errors import FormatError, NewerFormatError
from ..model.manifest import hash_bytes
from ..model.named_tuple import NamedTuple
from ..model.progress import Progress
from ..model.setup import Python
from ..store.cache import workspace
from ..store.files import read_whole, write_atomically
from .at_hand import PackagesAtHand
from .conda import create_conda_environment
from .indexes import ProjectIndexes
from .install import Installed, PinInstaller
from .pinning import Pins
from .venv import Venv

KIND: workspace.WorkspaceKind = "environments"
#: Raise it with any change to what a folder holds.
_FORMAT_VERSION = 2


class BuiltEnvironment(NamedTuple):
    python: Python
    #: The cache's folder, which has room for bytecode. None for an environment of the user's.
    folder: str | None = None
    installed: Installed = Installed()
    #: Stands for the recorded edits that its altered packages were accepted with.
    edits: str = ""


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

    def edits_of(self, names: Iterable[str]) -> str:
        recorded = (self.pins[name].recorded for name in sorted(names))
        return hash_bytes(dumps([sorted(package.edited) for package in recorded if package]))


@contextlib.contextmanager
def build_environment(
    spec: EnvironmentSpec, indexes: ProjectIndexes, at_hand: PackagesAtHand, progress: Progress
) -> Iterator[BuiltEnvironment]:
    """Finds the environment in the cache or builds it, and keeps it from being pruned meanwhile.

    If two processes want the same one, the second waits for the first.
    """
    os.makedirs(workspace.workspace_root(KIND), mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as holding:
        progress.update("Looking for the environment")
        with workspace.locked(os.path.join(workspace.workspace_root(KIND), f"{spec.key}.lock")):
            found = _cached(spec, at_hand, holding)
            if found is None:
                folder = holding.enter_context(workspace.new_workspace(KIND, spec.key))
                found = _build(spec, folder, indexes, at_hand, progress)
                write_atomically(os.path.join(folder, workspace.STAMP), dumps(encode(found)))
        yield found


def _cached(
    spec: EnvironmentSpec, at_hand: PackagesAtHand, holding: contextlib.ExitStack
) -> BuiltEnvironment | None:
    for folder in filter(workspace.is_stamped, workspace.workspaces(KIND, spec.key)):
        with contextlib.suppress(OSError, FormatError, NewerFormatError):
            if holding.enter_context(workspace.hold(folder)):
                found = decode(
                    BuiltEnvironment, loads(read_whole(os.path.join(folder, workspace.STAMP)))
                )
                is_complete = found.folder == folder and os.path.exists(
                    found.python.executable or ""
                )
                if is_complete and _will_do(found, spec, at_hand):
                    return found
    return None


def _will_do(found: BuiltEnvironment, spec: EnvironmentSpec, at_hand: PackagesAtHand) -> bool:
    """It lacks nothing that this run needs, and a new one would be no closer to the record."""
    installed, pins = found.installed, spec.pins
    return (
        not any(pins[name].is_needed for name in installed.left_out)
        and found.edits == spec.edits_of(installed.altered)
        and not any(at_hand.exact(pins[name].recorded) for name in installed.inexact)
    )


def _build(
    spec: EnvironmentSpec,
    folder: str,
    indexes: ProjectIndexes,
    at_hand: PackagesAtHand,
    progress: Progress,
) -> BuiltEnvironment:
    executable = spec.python.executable if spec.python else f"{folder}/conda/bin/python"
    if spec.conda:
        progress.update(f"Installing {len(spec.conda) - 1:,} conda packages")
        create_conda_environment(f"{folder}/conda", spec.conda)
    venv = Venv(f"{folder}/venv")
    venv.create(str(executable), system_site_packages=bool(spec.conda))
    installed = PinInstaller(venv, spec.pins, indexes, at_hand, progress).install()
    os.mkdir(f"{folder}/bytecode")
    return BuiltEnvironment(venv.describe(), folder, installed, spec.edits_of(installed.altered))
