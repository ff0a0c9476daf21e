"""The process that every executor starts. It builds and runs the Trial of one task folder.

Its standard input is a pipe from the executor. When that closes, or on SIGTERM, it ends its Trial,
cleans up, and leaves no result, unless the Trial had ended already.
"""

import contextlib
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

from ...model.errors import BuildError, SamerunError, reason
from ...model.gap import Gap
from ...model.progress import Progress
from ...redaction.redactor import Redactor
from ...store import cleaning
from ...store.cache import workspace
from ...store.journal import HEARTBEAT, recorder_folders
from ...store.store import Store, attempt_folder, new_attempt, new_run_id
from .. import cache
from ..diagnosis import complains_about_terminal
from ..sandbox.build import Sandbox, build_sandbox
from ..sandbox.isolation import landlock
from ..sandbox.isolation.prepared_files import written_files
from ..trial import Trial, TrialResult
from .downloads import HiddenEntries
from .launcher import adopt_orphans, end_descendants
from .nodes import FirstNode, follow_first_node, this_node
from .supervise import EndedCommand
from .task_folder import SECRETS_VARIABLE, TaskFolder, WorkerRequest, WorkerStatus
from .terminal import COLUMNS

_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_STATUS_EVERY_S = 0.2
_NO_LANDLOCK = "Landlock is not available, so only writes that Python makes are kept in its folder"
_NO_NAMESPACES = "user namespaces are not available, so only those that Python makes are refused"
_SEVERAL_NODES = "its nodes need the network, so only those that Python makes are refused"
_OWN_TERMINAL = f"without one the trial failed, so it got one of {COLUMNS} columns, with no input"


class _PoolConnection(Progress):
    """Tells the pool how far the Trial has come, and hears whether to stop it."""

    def __init__(self, files: TaskFolder) -> None:
        self._files, self._written = files, 0.0
        self._status = WorkerStatus("", host=os.uname().nodename)

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        if what != self._status.what or time.monotonic() > self._written + _STATUS_EVERY_S:
            self._report(self._status._replace(what=what, done=done, total=total))

    def warn(self, message: str) -> None:
        self._report(self._status._replace(warnings=(*self._status.warnings, message)))

    def new_run(self, trial: Trial) -> str:
        """Creates the Trial's run, once the pool knows which one to remove if this is lost."""
        store, run_id = Store(trial.store), new_run_id()
        folder = os.path.join(store.runs, run_id)
        self._report(self._status._replace(folder=folder, is_running=False))
        return store.new_run(run_id, parent=trial.parent, trial=True)

    def should_stop(self, run_folder: str) -> bool:
        if not self._status.is_running:
            self._report(self._status._replace(is_running=True))
        return self._files.is_asked_to_stop(run_folder)

    def _report(self, status: WorkerStatus) -> None:
        self._status, self._written = status, time.monotonic()
        # If the pool was killed, its task folders are removed. The Trial is still worth finishing.
        with contextlib.suppress(OSError):
            self._files.write(status)


def main(folder: str) -> None:
    for number in _SIGNALS:
        signal.signal(number, _exit_on_signal)
    threading.Thread(target=_end_when_stdin_closes, daemon=True).start()
    files = TaskFolder(folder)
    request, pool = files.read(WorkerRequest), _PoolConnection(files)
    assert request is not None
    trial = request.trial._replace(**json.loads(os.environ.pop(SECRETS_VARIABLE)))
    adopt_orphans()
    node = this_node(request.data)
    try:
        if node.number:
            follow_first_node(files, trial, node)
            return
        result = _run(trial, FirstNode(files, node, trial.nodes), pool)
        if result.folder and _is_unfinished(result.folder):
            sys.exit("the trial's launcher was killed")
        _ignore_signals()  # A run that is cached and has no result would be withdrawn.
        cache.put(trial, result, request.executor)
    except (SamerunError, OSError) as error:
        if node.number:
            sys.exit(reason(error))
        result = TrialResult(problem=reason(error))
    finally:
        end_descendants()  # There are some if the launcher was killed.
    files.write(result)


def _run(trial: Trial, nodes: FirstNode, pool: _PoolConnection) -> TrialResult:
    """A Trial that lacked a download or a terminal starts over with it, in the same place."""
    while True:
        result, again = _run_once(trial, nodes, pool)
        if not result.folder or again is None:
            return result
        cleaning.remove(result.folder)
        if trial.into:
            workspace.empty_folder(trial.into)
        trial = again


def _run_once(
    trial: Trial, nodes: FirstNode, pool: _PoolConnection
) -> tuple[TrialResult, Trial | None]:
    """The result, and the Trial with what it seems to have lacked, if anything."""
    result = TrialResult()
    try:
        with build_sandbox(trial, pool) as sandbox:
            result = _as_built(sandbox)
            for change in result.unrestored if not (trial.downloads or trial.has_terminal) else ():
                if change.kind in ("input", "file", "variable") and change.suspect:
                    pool.warn(f"{change.kind} {change.name}: {change.detail}")
            if not trial.runs:
                return result, None
            pool.update("Running")
            folder = pool.new_run(trial)
            try:
                ran = nodes.run(sandbox, new_attempt(folder), pool.should_stop)
            except BuildError:
                cleaning.remove(folder)
                raise
            hidden = HiddenEntries(sandbox, ran)
            result = result._replace(
                folder=ran.folder,
                tail=ran.tail,
                is_timed_out=ran.is_timed_out,
                gaps=(*result.gaps, *_unconfined(sandbox), *hidden.gaps()),
                written=written_files(sandbox.view, sandbox.spec) if trial.into else {},
            )
            return result, None if ran.is_timed_out else _with_what_it_lacked(trial, ran, hidden)
    except BuildError as error:
        return result.with_error(error), None


def _with_what_it_lacked(trial: Trial, ran: EndedCommand, hidden: HiddenEntries) -> Trial | None:
    if hidden.has_failed and not trial.has_terminal and complains_about_terminal(ran.tail):
        return trial._replace(has_terminal=True)
    missed = [path for path in hidden.entries_to_unhide() if path not in trial.downloads]
    return trial._replace(downloads=(*trial.downloads, *missed)) if missed else None


def _as_built(sandbox: Sandbox) -> TrialResult:
    terminal = [Gap("trial", "the terminal", _OWN_TERMINAL)] if sandbox.trial.has_terminal else []
    return TrialResult(
        asked=tuple(sandbox.asked),
        unrestored=tuple(sandbox.unrestored),
        gaps=(*sandbox.gaps, *terminal),
        command=Redactor().invocation(sandbox.command, sandbox.variables)[0],
        prefix=sandbox.spec.prefix.removeprefix(sandbox.spec.root),
    )


def _unconfined(sandbox: Sandbox) -> Iterator[Gap]:
    """What this machine's kernel cannot keep a Trial from."""
    if not landlock.version():
        yield Gap("trial", "writes by native code", _NO_LANDLOCK)
    if sandbox.spec.is_offline and (sandbox.trial.nodes > 1 or not sandbox.view.has_namespaces):
        why = _SEVERAL_NODES if sandbox.trial.nodes > 1 else _NO_NAMESPACES
        yield Gap("trial", "connections by native code and other programs", why)


def _is_unfinished(folder: str) -> bool:
    """A launcher that has written the run's ending has stopped its heartbeat."""
    launchers = recorder_folders(attempt_folder(folder, 1), "launcher")
    return any(os.path.exists(os.path.join(launcher, HEARTBEAT)) for launcher in launchers)


def _exit_on_signal(number: int, _frame: object) -> None:
    _ignore_signals()
    sys.exit(128 + number)


def _ignore_signals() -> None:
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)


def _end_when_stdin_closes() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
