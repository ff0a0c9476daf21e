"""Executors run a command on a machine that has the resources. They know nothing of Trials."""

import importlib.util
import shlex
import sys
from collections.abc import Callable

from ...model.errors import SamerunError
from ...model.resources import ExecutorSettings
from .base import Executor


def open_executor(settings: ExecutorSettings, folder: str, warn: Callable[[str], None]) -> Executor:
    """Opens the executor that the settings name. It keeps its own files in `folder`."""
    if settings.executor == "ray":
        _require("ray", "ray")
        from .ray import RayExecutor

        return RayExecutor(settings, folder)
    if settings.executor == "slurm":
        _require("submitit", "slurm")
        from .slurm import SlurmExecutor

        return SlurmExecutor(settings, folder, warn)
    from .local import LocalExecutor

    return LocalExecutor()


def _require(package: str, extra: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise SamerunError(
            f"--executor {extra} needs the package {package} in samerun's own environment: "
            f"{shlex.quote(sys.executable)} -m pip install 'samerun[{extra}]'"
        )
