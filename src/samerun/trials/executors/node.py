"""What an executor does on the node that runs a task.

Of samerun it uses only plain values, since Ray sends it whole to a Python that may lack samerun.
"""

import contextlib
import os
import subprocess
from collections.abc import Callable
from typing import NamedTuple  # Not samerun's own, which the other side would have to import.

from ...model.gpus import CUDA, HIDING, SELECTORS

GPU_VARIABLE = CUDA
#: A node that has the device file has GPUs that these variables hide.
_HIDING = {
    "/dev/dri": HIDING["intel"],
    "/dev/kfd": HIDING["amd"],
    "/dev/nvidiactl": HIDING["nvidia"],
}
#: It gives a task the index of its node, and the address at which its other nodes reach that.
NODE_VARIABLE = "SAMERUN_NODE"
#: A task whose node lacks one of its `shared` paths exits with this, plus that path's index.
MISSING_PATH_EXIT_CODE = 100
_POLL_S = 0.03


class Task(NamedTuple):
    #: The task's own folder, which also identifies it.
    folder: str
    name: str
    command: tuple[str, ...]
    #: They may hold secrets, and so must never be written to a file.
    variables: dict[str, str]
    log: str
    #: The paths that its node must see, by the description that an error gives.
    shared: dict[str, str]
    #: What its command calls, if a copy of the submitting process may call that in its place.
    main: Callable[[], object] | None = None

    def on_node(self, index: int, address: str) -> "Task":
        return self._replace(variables={**self.variables, NODE_VARIABLE: f"{index} {address}"})


def start(task: Task, in_place: Callable[[], object] | None = None) -> "subprocess.Popen[bytes]":
    """Start a task on this host. Closing its input ends it."""
    with open(task.log, "ab") as log:
        return subprocess.Popen(
            task.command,
            cwd=task.folder,
            env=task.variables,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=in_place,
            restore_signals=not in_place,
        )


def allotted_variables(gpus: str | None, root: str = "") -> dict[str, str]:
    """Those with which the scheduler has given this process its GPUs, of whichever vendor.

    `gpus` is the scheduler's own list, if it has one. GPUs that were not given are other people's.
    """
    given = {name: os.environ[name] for name in SELECTORS if os.environ.get(name)}
    if gpus or (gpus is None and given):
        return given or {CUDA: gpus or ""}
    hiding = (variables for path, variables in _HIDING.items() if os.path.exists(root + path))
    return {name: value for variables in hiding for name, value in variables.items()}


def run(task: Task, gpus: str | None) -> int:
    """Runs a task, and returns its exit code. An exception, such as a cancellation, ends it."""
    for code, path in enumerate(task.shared.values(), MISSING_PATH_EXIT_CODE):
        if not os.path.exists(path):
            return code
    process = start(task._replace(variables={**task.variables, **allotted_variables(gpus)}))
    try:
        while process.returncode is None:  # Ray cannot interrupt one long wait.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
    finally:
        # Ray cancels with a KeyboardInterrupt, after which `with process` would not wait.
        process.communicate()
    return process.returncode
