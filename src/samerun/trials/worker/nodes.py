"""How the workers of a Trial on several nodes run its command together.

The first builds the sandbox, on the file system that all share, and begins the run. Each then
starts the command in that sandbox, and records into that run. Only the first reports to the pool.
"""

import os
import time
from collections.abc import Callable
from typing import TypeVar

from ...analysis.relaunch import hash_seed_of_node, torchrun_variables
from ...model.errors import BuildError, SamerunError
from ...model.named_tuple import NamedTuple
from ...model.sandbox import FileSystemView, SandboxSpec
from ...store.store import run_folder_of
from ..executors.node import NODE_VARIABLE
from ..sandbox.build import Sandbox, join_sandbox
from ..sandbox.command import free_port
from ..trial import Trial, TrialResult
from . import supervise
from .supervise import MIN_PAUSE_S, EndedCommand
from .task_folder import TaskFolder

T = TypeVar("T")


class Node(NamedTuple):
    number: int
    address: str
    host: str
    #: Why it cannot run the Trial.
    problem: str | None


class _SharedRun(NamedTuple):
    """What the first node tells the others. A Trial that starts over has another."""

    attempt: str
    spec: SandboxSpec
    view: FileSystemView
    downloads: tuple[str, ...]
    has_terminal: bool
    #: Where the launchers meet.
    address: str
    port: int


def this_node(data: tuple[str, ...]) -> Node:
    """`data` are the paths that it must see."""
    host = os.uname().nodename
    number, _, address = os.environ.pop(NODE_VARIABLE, f"0 {host}").partition(" ")
    unseen = (f"node {host} cannot see {path}" for path in data if not os.path.exists(path))
    return Node(int(number), address, host, next(unseen, None))


class FirstNode:
    def __init__(self, files: TaskFolder, own: Node, count: int) -> None:
        """Waits for the others. Raises if any node has a problem."""
        self._files, self._nodes = files, [own]
        while (number := len(self._nodes)) < count:
            self._nodes.append(_wait_for(lambda: files.read(Node, number)))
        if problem := next((node.problem for node in self._nodes if node.problem), None):
            raise SamerunError(problem)

    def run(
        self, sandbox: Sandbox, attempt: str, should_stop: Callable[[str], bool]
    ) -> EndedCommand:
        """As `supervise.run`, but it returns once the command has ended on every node."""
        if len(self._nodes) == 1:
            return supervise.run(sandbox, attempt, should_stop)
        names = tuple(name for node in self._nodes for name in (node.host, node.address))
        shared = _SharedRun(
            attempt,
            sandbox.spec._replace(nodes=names),
            sandbox.view,
            sandbox.downloads,
            sandbox.trial.has_terminal,
            self._nodes[0].address,
            free_port(),
        )
        self._files.write(shared)
        _run_part(self._files, sandbox._replace(spec=shared.spec), shared, should_stop)
        ends = [self._end_on(node, run_folder_of(attempt)) for node in self._nodes]
        # The others only lost their peer, or were stopped, so the first to fail says why.
        failures = sorted(
            (end for end in ends if not end.has_succeeded), key=lambda e: e.duration_s
        )
        return (failures or ends)[0]._replace(is_timed_out=any(end.is_timed_out for end in ends))

    def _end_on(self, node: Node, run: str) -> EndedCommand:
        def ended() -> EndedCommand | None:
            found = self._files.read(EndedCommand, node.number)
            return found if found and found.folder == run else None

        return _wait_for(ended)


def follow_first_node(files: TaskFolder, trial: Trial, own: Node) -> None:
    """The work of any other node. It returns once the Trial has a result."""
    files.write(own, own.number)
    done = None
    while files.read(TrialResult) is None:
        if (shared := files.read(_SharedRun)) is None or shared.attempt == done:
            time.sleep(MIN_PAUSE_S)
            continue
        trial = trial._replace(has_terminal=shared.has_terminal)
        sandbox = join_sandbox(trial, shared.spec, shared.view, shared.downloads)
        _run_part(files, sandbox._replace(node=own.number), shared, files.is_asked_to_stop)
        done = shared.attempt


def _run_part(
    files: TaskFolder, sandbox: Sandbox, shared: _SharedRun, should_stop: Callable[[str], bool]
) -> None:
    """Runs one node's ranks. If they fail, the others are stopped, and do not wait for them."""
    trial, run = sandbox.trial, run_folder_of(shared.attempt)
    own = torchrun_variables(trial.setup, sandbox.node, shared.address, shared.port)
    variables = {**sandbox.variables, **own}
    seed = hash_seed_of_node(trial.setup, sandbox.node)
    if sandbox.node and seed and trial.has_drawn_hash_seed:
        variables["PYTHONHASHSEED"] = seed
    sandbox = sandbox._replace(variables=variables, own_variables=(*sandbox.own_variables, *own))
    try:
        ended = supervise.run(sandbox, shared.attempt, should_stop)
    except BuildError as error:
        ended = EndedCommand(run, str(error), 0, is_timed_out=False, has_succeeded=False)
    files.write(ended, sandbox.node)
    if not ended.has_succeeded:
        files.ask_to_stop(run)


def _wait_for(look: Callable[[], T | None]) -> T:
    """It needs no time limit: if the worker of one node is lost, the executor ends the others."""
    while (found := look()) is None:
        time.sleep(MIN_PAUSE_S)
    return found
