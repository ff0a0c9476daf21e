"""The process that is connected to a Ray cluster, on behalf of a `RayExecutor`.

Ray's driver takes over signals, writes to standard error, reports its command line to the cluster,
and ends its whole process when the cluster goes away. So it is kept out of samerun's own.
"""

import contextlib
import functools
import logging
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import Any

import ray
import ray.cloudpickle

from . import node
from .ray_messages import (
    AliveNodes,
    CancelAll,
    DriverFailed,
    RayNode,
    SubmitTask,
    TaskCancelled,
    TaskExited,
    TaskLost,
)

_POLL_S = 2


def main(descriptor: str) -> None:
    """It ends when the other end closes, and Ray then ends its tasks."""
    executor, lock = Connection(int(descriptor)), threading.Lock()

    def send(message: object) -> None:
        with lock, contextlib.suppress(OSError):
            executor.send(message)

    try:
        ray.init(executor.recv(), log_to_driver=False, logging_level=logging.ERROR)
        threading.Thread(target=_report_nodes, args=[send], daemon=True).start()
        _serve(executor, send)
    except EOFError:
        ray.shutdown()
    except Exception as error:
        send(DriverFailed(_first_line(error)))


def _serve(executor: Connection, send: Callable[[object], None]) -> None:
    def run(task: node.Task) -> tuple[int, str]:
        gpus = ",".join(ray.get_runtime_context().get_accelerator_ids()["GPU"])
        return node.run(task, gpus), socket.gethostname()

    def report(folder: str, done: "Future[tuple[int, str]]") -> None:
        del running[folder]
        try:
            send(TaskExited(folder, *done.result()))
        except ray.exceptions.TaskCancelledError:
            send(TaskCancelled(folder))
        except Exception as error:
            send(TaskLost(folder, _first_line(error).partition(". ")[0]))

    ray.cloudpickle.register_pickle_by_value(node)  # type: ignore[no-untyped-call]
    # Unless `max_calls` is given, Ray starts a new process for each task that has a GPU.
    remote: Any = ray.remote(max_retries=0, max_calls=0)(run)
    running: dict[str, Any] = {}
    while True:
        message = executor.recv()
        if isinstance(message, SubmitTask):
            folder = message.task.folder
            running[folder] = result = remote.options(**message.options).remote(message.task)
            result.future().add_done_callback(functools.partial(report, folder))
        elif isinstance(message, CancelAll):
            # The last first, or those that wait would take the places of those that ran.
            for result in reversed(list(running.values())):
                ray.cancel(result)


def _report_nodes(send: Callable[[object], None]) -> None:
    while True:
        with contextlib.suppress(Exception):  # The executor notices a silence that lasts.
            alive = (one for one in ray.nodes() if one["Alive"])  # type: ignore[no-untyped-call]
            send(AliveNodes([RayNode(one["Resources"], one["Labels"]) for one in alive]))
        time.sleep(_POLL_S)


def _first_line(error: Exception) -> str:
    """Ray's messages go on for pages. That of a task ends with the task's own error."""
    lines = str(getattr(error, "cause", None) or error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
