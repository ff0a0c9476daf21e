"""What a `RayExecutor` and its driver tell each other. The first message is the address."""

from typing import Any, NamedTuple

from .node import Task


class Submit(NamedTuple):
    task: Task
    options: dict[str, Any]


class Cancel(NamedTuple):
    """All tasks."""


class Node(NamedTuple):
    resources: dict[str, float]
    labels: dict[str, str]


class Nodes(NamedTuple):
    alive: list[Node]


class Exited(NamedTuple):
    folder: str
    code: int
    host: str


class Lost(NamedTuple):
    folder: str
    why: str


class Cancelled(NamedTuple):
    folder: str


class Failure(NamedTuple):
    """The driver cannot go on."""

    why: str
