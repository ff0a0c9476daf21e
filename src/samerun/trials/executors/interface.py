"""What an executor is given, and what it must do."""

import subprocess
from typing import NamedTuple, Protocol

from ...model.placement import Needs


class Task(NamedTuple):
    #: A folder of its own, which is also what tells it from others; and a name for people.
    folder: str
    name: str
    command: tuple[str, ...]
    #: They may hold secrets, and so must never be written to a file.
    variables: dict[str, str]
    needs: Needs
    log: str


class Executor(Protocol):
    def check(self, needs: Needs) -> None:
        """Raises a `SamerunError` if no node could ever meet them."""

    def submit(self, task: Task) -> None: ...

    def wait(self, limit_s: float) -> dict[str, str]:
        """The folder of each task that has ended since the last call, with how it ended.

        Raises a `SamerunError` where trying again would be of no use or against someone's will.
        """

    def close(self) -> None:
        """Cancel all tasks, and leave no process."""


def start(task: Task, gpus: str | None) -> "subprocess.Popen[bytes]":
    """Start a task on this host, on the `gpus` that it was allotted. Closing its input ends it."""
    allotted = {} if gpus is None else {"CUDA_VISIBLE_DEVICES": gpus}
    with open(task.log, "ab") as log:
        return subprocess.Popen(
            task.command,
            cwd=task.folder,
            env={**task.variables, **allotted},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
