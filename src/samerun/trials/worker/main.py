"""The process that every executor starts: it performs the Job of one ticket.

Its standard input is a lifeline. When that closes, or on SIGTERM, it ends its Trial, cleans up,
and leaves no outcome, unless the Trial had ended already.
"""

import contextlib
import json
import os
import signal
import sys
import threading
import time

from ...analysis.variable_names import at_launch
from ...model.errors import SamerunError, reason
from ...store.journal import HEARTBEAT, recorder_folders
from ...store.store import attempt_folder
from .. import cache
from ..executors.node import GPU_VARIABLE
from ..trial import Trial
from .child import adopt_orphans, end_descendants
from .perform import Outcome, perform
from .task_folder import Order, Status, TaskFolder

#: The variable that holds, as JSON, the fields of a Trial that must not be written to a file.
UNWRITTEN = "SAMERUN_SECRETS"
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_STATUS_EVERY_S = 0.2


class _Reporter:
    """An `Progress` that passes all on to the pool."""

    def __init__(self, ticket: TaskFolder) -> None:
        self._ticket, self._status, self._written = (
            ticket,
            Status("", host=os.uname().nodename),
            0.0,
        )

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        if what != self._status.what or time.monotonic() > self._written + _STATUS_EVERY_S:
            self._report(self._status._replace(what=what, done=done, total=total))

    def warn(self, message: str) -> None:
        self._report(self._status._replace(warnings=(*self._status.warnings, message)))

    def has_seen_enough(self, folder: str) -> bool:
        if self._status.folder != folder:
            self._report(self._status._replace(folder=folder))
        return self._ticket.is_asked_to_stop(folder)

    def _report(self, status: Status) -> None:
        self._status, self._written = status, time.monotonic()
        # If the pool was killed, its tickets are swept away. The Trial is still worth finishing.
        with contextlib.suppress(OSError):
            self._ticket.write(status)


def main(folder: str) -> None:
    for number in _SIGNALS:
        signal.signal(number, _unwind)
    threading.Thread(target=_hold_lifeline, daemon=True).start()
    ticket = TaskFolder(folder)
    order, reporter = ticket.read(Order), _Reporter(ticket)
    assert order is not None
    trial = _on_its_gpus(order.job.trial._replace(**json.loads(os.environ.pop(UNWRITTEN))))
    adopt_orphans()
    try:
        for path in order.data:
            if not os.path.exists(path):
                raise SamerunError(f"node {os.uname().nodename} cannot see {path}")
        outcome = perform(order.job._replace(trial=trial), reporter, reporter.has_seen_enough)
        if outcome.folder and _is_unfinished(outcome.folder):
            reporter.has_seen_enough(outcome.folder)
            sys.exit("the Trial's launcher was killed")
        _ignore_signals()  # A run that is filed and has no outcome would be withdrawn.
        cache.file(order.job, outcome, order.executor)
    except (SamerunError, OSError) as error:
        outcome = Outcome(problem=reason(error))
    finally:
        end_descendants()  # There are some if the runner was killed.
    ticket.write(outcome)


def _is_unfinished(folder: str) -> bool:
    """A launcher that has written the run's ending has stopped its heartbeat."""
    launchers = recorder_folders(attempt_folder(folder, 1), "launcher")
    return any(os.path.exists(os.path.join(launcher, HEARTBEAT)) for launcher in launchers)


def _on_its_gpus(trial: Trial) -> Trial:
    """A run that had all GPUs of its host recorded no variable for an allotment to replace."""
    if GPU_VARIABLE not in os.environ or GPU_VARIABLE in at_launch(trial.attempt.setup):
        return trial
    return trial._replace(variables={GPU_VARIABLE: os.environ[GPU_VARIABLE], **trial.variables})


def _unwind(number: int, _frame: object) -> None:
    _ignore_signals()
    sys.exit(128 + number)


def _ignore_signals() -> None:
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)


def _hold_lifeline() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
