"""What starts workers. An executor knows nothing of Trials: it runs a command where it fits."""

import importlib.util
import shlex
import sys
from collections.abc import Callable

from ...model.errors import SamerunError
from ...model.resources import ExecutorSettings
from .base import Executor


def open_executor(
    placement: ExecutorSettings, folder: str, warn: Callable[[str], None]
) -> Executor:
    """`folder` is for its own files."""
    if placement.executor == "ray":
        _require("ray", "ray")
        from .ray import RayExecutor

        return RayExecutor(placement, folder)
    if placement.executor == "slurm":
        _require("submitit", "slurm")
        from .slurm import SlurmExecutor

        return SlurmExecutor(placement, folder, warn)
    from .local import LocalExecutor

    return LocalExecutor()


def _require(package: str, extra: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise SamerunError(
            f"--executor {extra} needs the package {package} in samerun's own environment: "
            f"{shlex.quote(sys.executable)} -m pip install 'samerun[{extra}]'"
        )
