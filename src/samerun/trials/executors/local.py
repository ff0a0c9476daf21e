"""Runs tasks side by side on this machine, as many as its cores, GPUs and memory have room for."""

import functools
import os
import subprocess
import time
from collections import deque

from ...model.errors import SamerunError
from ...model.gpus import VisibleGpu
from ...model.named_tuple import NamedTuple
from ...model.resources import Resources
from ...model.setup import Machine
from ...probes.host.machine import machine
from ...text.plural import plural
from ..allotment import HostGpus
from ..forking import in_place_of_command
from .base import TaskExit, exited
from .node import Task, start

_POLL_S = 0.01


class _RunningTask(NamedTuple):
    task: Task
    resources: Resources
    process: "subprocess.Popen[bytes]"
    gpus: list[VisibleGpu]


class LocalExecutor:
    def __init__(self) -> None:
        self._waiting: deque[tuple[Task, Resources]] = deque()
        self._running: list[_RunningTask] = []

    @functools.cached_property
    def _machine(self) -> Machine:
        return machine([])

    @functools.cached_property
    def _gpus(self) -> HostGpus:
        """It is looked up anew whenever a task has ended, since colleagues come and go."""
        return HostGpus.now(self._machine.gpus)

    def check(self, resources: Resources) -> None:
        self._gpus.check(resources)
        if shortage := self._shortage(resources, []):
            raise SamerunError(shortage)

    def _shortage(self, resources: Resources, beside: list[Resources]) -> str | None:
        for noun, field, scale, here in (
            ("GPU", "gpus", 1, self._gpus.count),
            ("CPU", "cpus", 1, self._machine.cpu_affinity),
            ("GiB of memory", "memory_bytes", 2**30, self._machine.memory_bytes),
        ):
            wanted = sum(getattr(one, field) or 0 for one in (resources, *beside))
            if here is not None and wanted > here:
                if scale == 1:
                    noun = plural(wanted, noun)
                return f"it needs {wanted / scale:g} {noun}, and there are {here / scale:.3g} here"
        return None

    def submit(self, task: Task, resources: Resources) -> None:
        self._waiting.append((task, resources))
        self._start_what_fits()

    def _start_what_fits(self) -> None:
        """Starts tasks in order, so that small ones never starve a large one. Alone, any fits."""
        while self._waiting:
            task, resources = self._waiting[0]
            # Whether there are GPUs for it is up to its allotment.
            beside = [one.resources._replace(gpus=0) for one in self._running]
            if beside and self._shortage(resources._replace(gpus=0), beside):
                return
            if not beside:
                self._gpus.check(resources)
            taken = {gpu for one in self._running for gpu in one.gpus}
            if (allotment := self._gpus.allot(resources, taken, task.variables)) is None:
                return
            variables = allotment.variables
            in_place = task.main and in_place_of_command(task.main, "samerun-worker", variables)
            process = start(task._replace(variables=variables), in_place)
            self._running.append(_RunningTask(task, resources, process, allotment.reserved))
            self._waiting.popleft()

    def wait(self, limit_s: float) -> dict[str, TaskExit]:
        due = time.monotonic() + limit_s
        while not (ended := [one for one in self._running if one.process.poll() is not None]):
            if time.monotonic() >= due:
                return {}
            time.sleep(_POLL_S)
        for one in ended:
            one.process.communicate()
            self._running.remove(one)
        vars(self).pop("_gpus", None)
        self._start_what_fits()
        host = os.uname().nodename
        return {one.task.folder: exited(one.task, one.process.returncode, host) for one in ended}

    def cancel(self) -> None:
        self._waiting.clear()
        for one in self._running:
            one.process.terminate()
        while self._running:
            self._running.pop().process.communicate()

    def close(self) -> None:
        pass
