"""What an executor does on the node that runs a task.

It imports only the standard library, since Ray sends it whole to a Python that may lack samerun.
"""

import contextlib
import os
import subprocess
from typing import NamedTuple

GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"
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


def start(task: Task, gpus: str | None) -> "subprocess.Popen[bytes]":
    """Start a task on this host, on the `gpus` that it was allotted. Closing its input ends it."""
    allotted = {} if gpus is None else {GPU_VARIABLE: gpus}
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


def run(task: Task, gpus: str | None) -> int:
    """Runs a task, and returns its exit code. An exception, such as a cancellation, ends it."""
    for code, path in enumerate(task.shared.values(), MISSING_PATH_EXIT_CODE):
        if not os.path.exists(path):
            return code
    # The node's GPUs are other people's, unless they were allotted.
    process = start(task, gpus or ("" if os.path.exists("/dev/nvidiactl") else None))
    try:
        while process.returncode is None:  # Ray cannot interrupt one long wait.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
    finally:
        # Ray cancels with a KeyboardInterrupt, after which `with process` would not wait.
        process.communicate()
    return process.returncode
