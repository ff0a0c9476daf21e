"""What a `RayExecutor` and its driver tell each other. The first message is the address."""

from typing import Any

from ...model.named_tuple import NamedTuple
from .node import Task


class SubmitTask(NamedTuple):
    task: Task
    options: dict[str, Any]
    nodes: int


class CancelAll(NamedTuple):
    """Cancels every task that the driver has submitted."""


class RayNode(NamedTuple):
    resources: dict[str, float]
    labels: dict[str, str]


class AliveNodes(NamedTuple):
    alive: list[RayNode]


class TaskExited(NamedTuple):
    folder: str
    code: int
    host: str


class TaskLost(NamedTuple):
    folder: str
    why: str


class TaskCancelled(NamedTuple):
    folder: str


class DriverFailed(NamedTuple):
    """The driver cannot go on."""

    why: str
