"""What an executor must do, and what the executors of clusters share."""

import os
import re
from collections.abc import Mapping
from typing import Protocol

from ...model.errors import SamerunError
from ...model.gpus import SELECTORS
from ...model.named_tuple import NamedTuple
from ...model.resources import Resources
from ...record.core.launch_context import BOOT_FOLDER
from .node import MISSING_PATH_EXIT_CODE, Task

#: They describe the job that samerun itself was started in, or change what Slurm's tools print.
_HOST_VARIABLES = re.compile(
    "|".join(SELECTORS) + r"|SLURM_(?!CONF|JWT).*|(SLURMD|SRUN|SQUEUE|SCANCEL|SINFO)_.*|"
    r"SBATCH_(ARRAY_INX|WAIT|CLUSTERS)"
)


class TaskExit(NamedTuple):
    """How a task ended. That only matters if it wrote no result."""

    how: str
    #: It would end the same way if it were tried again.
    is_final: bool = False


class Executor(Protocol):
    def check(self, resources: Resources) -> None:
        """Raises a `SamerunError` if no node could ever provide the resources."""

    def submit(self, task: Task, resources: Resources) -> None:
        """Queue a task. Its cores and time are cut to the most that any node offers.

        Its command is started once on each of its nodes. If it fails on one, the others are ended.
        """

    def wait(self, limit_s: float) -> dict[str, TaskExit]:
        """The tasks that have ended since the last call, by their folders.

        Raises a `SamerunError` if a task can never start, or someone else has cancelled it.
        """

    def cancel(self) -> None:
        """End all tasks, and wait until their processes are gone."""

    def close(self) -> None:
        """Disconnect from the cluster."""


def python_calling(module: str, *arguments: str) -> tuple[str, ...]:
    """Arguments with which a Python calls `main` in a module of this very copy of samerun."""
    home = os.path.normpath(os.path.join(BOOT_FOLDER, "../../.."))
    code = f"import sys; sys.path.append(sys.argv[1]); from samerun.{module} import main; "
    return "-c", code + "main(*sys.argv[2:])", home, *arguments


def variables_for_node(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not _HOST_VARIABLES.fullmatch(name)}


def exited(task: Task, code: int, host: str) -> TaskExit:
    """`code` is negative for a signal. Raises if it says that a shared path is not there."""
    for known, (what, path) in enumerate(task.shared.items(), MISSING_PATH_EXIT_CODE):
        if code == known:
            raise not_shared_error(host, what, path)
    how = f"was killed by signal {-code}" if code < 0 else f"ended with code {code}"
    return TaskExit(f"it {how} on {host}")


def not_shared_error(host: str, what: str, path: str) -> SamerunError:
    return SamerunError(
        f"node {host} cannot see {what} at {path}; the store (SAMERUN_DIR), the cache "
        "(SAMERUN_CACHE_DIR), samerun and Python must be on a file system that all nodes share"
    )
