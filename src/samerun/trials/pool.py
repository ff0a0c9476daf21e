"""Runs Trials through an executor: submits them, follows them, and retries lost ones."""

import contextlib
import functools
import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..model.errors import BuildError, SamerunError
from ..model.progress import Progress
from ..model.resources import ExecutorName, ExecutorSettings, Resources
from ..probes.process.variables import inherited_variables
from ..record.core.launch_context import BOOT_FOLDER, without_recorder
from ..store import cleaning
from ..store.cache import workspace
from ..store.cache.index import cache_folder
from ..store.store import Store
from .executors import open_executor
from .executors.base import Executor, TaskExit, not_shared_error, python_calling
from .executors.node import Task
from .sandbox.build import with_environment
from .trial import Trial, TrialResult
from .worker.main import main as worker_main
from .worker.supervise import MIN_PAUSE_S, POLL_BACKOFF
from .worker.task_folder import SECRETS_VARIABLE, TaskFolder, WorkerRequest, WorkerStatus

#: How many Trials an executor is given at once, unless its settings say otherwise.
_MAX_SUBMITTED = 256
#: Three Trials answer two questions of a binary search, and are the repeats that measure noise.
_CLUSTER_WIDTH = 3
_OnStatus = Callable[[int, WorkerStatus], bool]


@dataclass
class _Submitted:
    index: int
    trial: Trial
    files: TaskFolder
    #: It keeps the Trial's environment from being pruned.
    hold: contextlib.ExitStack
    tries: int = 1
    warnings_shown: int = 0


class Pool(contextlib.ExitStack):
    """The `TrialRunner`. It connects to a cluster on first use, and cancels all when it exits."""

    def __init__(self, settings: ExecutorSettings, progress: Progress) -> None:
        super().__init__()
        self._settings, self._progress = settings, progress
        self._variables = without_recorder(inherited_variables())
        self._variables["SAMERUN_CACHE_DIR"] = cache_folder() or ""
        #: Each executor that has been opened, with the folder for its tasks.
        self._opened: dict[ExecutorName, tuple[Executor, str]] = {}
        self._in_use = settings.executor
        self._submitted: dict[str, _Submitted] = {}

    @property
    def executor(self) -> ExecutorName:
        return self._settings.executor

    @property
    def width(self) -> int:
        return self._settings.jobs or (1 if self.executor == "local" else _CLUSTER_WIDTH)

    def check(self, resources: Resources) -> None:
        self._open(self.executor)[0].check(resources)

    def run(
        self, trial: Trial, should_stop: Callable[[str], bool] = lambda _: False
    ) -> TrialResult:
        def on_status(_: int, status: WorkerStatus) -> bool:
            if status.running is None:
                self._progress.update(status.what, status.done, status.total)
            return status.running is not None and should_stop(status.running)

        try:  # The environment is built first, so that the wait is only for the cluster.
            with with_environment(trial, self._progress) as trial:
                if self.executor != "local" and not trial.is_local:
                    self._progress.update(f"Waiting for {self.executor.title()}")
                ((_, result),) = self._run_all([trial], on_status)
                return result
        except BuildError as error:
            return TrialResult().with_error(error)

    def run_all(
        self, trials: Sequence[Trial], should_stop: Callable[[int, str], bool] = lambda *_: False
    ) -> Iterator[tuple[int, TrialResult]]:
        """The Trials of an earlier call that was not read to its end are cancelled."""
        return self._run_all(
            trials,
            lambda index, status: bool(status.running and should_stop(index, status.running)),
        )

    def _run_all(
        self, trials: Sequence[Trial], on_status: _OnStatus
    ) -> Iterator[tuple[int, TrialResult]]:
        self._cancel()
        self._in_use = "local" if all(trial.is_local for trial in trials) else self.executor
        if self._in_use == "local" and (nodes := max((t.nodes for t in trials), default=1)) > 1:
            raise SamerunError(
                f"the run was on {nodes} nodes, and so are its trials; "
                "give --executor slurm or --executor ray"
            )
        executor, _ = self._open(self._in_use)
        waiting, next_look = deque(enumerate(trials)), 0.0
        while waiting or self._submitted:
            while waiting and len(self._submitted) < (self._settings.jobs or _MAX_SUBMITTED):
                index, trial = waiting.popleft()
                try:
                    with contextlib.ExitStack() as hold:
                        trial = hold.enter_context(with_environment(trial, self._progress))
                        self._submit(index, trial, hold)
                except BuildError as error:
                    yield index, TrialResult().with_error(error)
            for folder, end in executor.wait(MIN_PAUSE_S).items() if self._submitted else ():
                index = self._submitted[folder].index
                if result := self._collect(self._submitted[folder], end):
                    yield index, result
            if (began := time.monotonic()) >= next_look:
                for one in self._submitted.values():
                    self._look_at(one, on_status)
                next_look = began + POLL_BACKOFF * (time.monotonic() - began)

    def _open(self, name: ExecutorName) -> tuple[Executor, str]:
        if name not in self._opened:
            folder = self.enter_context(workspace.new_workspace("trials"))
            settings = self._settings._replace(executor=name)
            executor = open_executor(settings, folder, self._progress.warn)
            self._opened[name] = self.enter_context(contextlib.closing(executor)), folder
            self.callback(self._cancel)
        return self._opened[name]

    def _cancel(self) -> None:
        """End all that is under way. What has finished stays."""
        if self._submitted:
            self._opened[self._in_use][0].cancel()
        for one in list(self._submitted.values()):
            with one.hold:
                self._withdraw(one, keeps_run=one.trial.keeps_cancelled_run)

    def _submit(self, index: int, trial: Trial, hold: contextlib.ExitStack, tries: int = 1) -> None:
        executor, folder = self._opened[self._in_use]
        files = TaskFolder.new(folder)
        self._submitted[files.folder] = _Submitted(index, trial, files, hold.pop_all(), tries)
        data = tuple(filter(os.path.exists, (*trial.objects, *trial.inputs.values())))
        files.write(WorkerRequest(trial._replace(secrets={}, variables={}), self._in_use, data))
        variables = {k: v for k, v in self._variables.items() if k not in trial.hidden_variables}
        secrets = {"secrets": dict(trial.secrets), "variables": dict(trial.variables)}
        task = Task(
            folder=files.folder,
            name=trial.name,
            command=(sys.executable, "-I", *python_calling("trials.worker.main", files.folder)),
            variables={**variables, SECRETS_VARIABLE: json.dumps(secrets)},
            log=files.log,
            shared=_shared_paths(trial, files),
        )
        if self._in_use == "local" and not trial.hidden_variables:  # A copy would still hold them.
            task = task._replace(main=functools.partial(worker_main, files.folder))
        executor.submit(task, trial.resources._replace(nodes=trial.nodes))

    def _look_at(self, one: _Submitted, on_status: _OnStatus) -> None:
        if (status := self._status(one)) is None:
            return
        try:
            if on_status(one.index, status) and status.folder:
                one.files.ask_to_stop(status.folder)
        except (SamerunError, OSError):
            # A worker removes a run whose command cannot start. Its result will say so.
            if status.folder is None or os.path.isdir(status.folder):
                raise

    def _status(self, one: _Submitted) -> WorkerStatus | None:
        if status := one.files.read(WorkerStatus):
            for warning in status.warnings[one.warnings_shown :]:
                self._progress.warn(warning)
            one.warnings_shown = len(status.warnings)
        return status

    def _collect(self, one: _Submitted, end: TaskExit) -> TrialResult | None:
        """None if its worker was lost, and it has been submitted again."""
        status, retries = self._status(one), self._settings.retries
        how = ": ".join(filter(None, (end.how, one.files.last_log_line())))
        with one.hold:
            if result := self._withdraw(one):
                if status and result.folder and not os.path.isdir(result.folder):
                    raise not_shared_error(status.host, "this host's store", one.trial.store)
                return result
            if end.is_final:
                return TrialResult(problem=how)
            if one.tries > retries:
                times = "once" if one.tries == 1 else f"{one.tries} times"
                return TrialResult(problem=f"its worker was lost {times} ({how})")
            retry = f"retry {one.tries} of {retries}"
            self._progress.warn(f"{one.trial.name} lost its worker ({how}); {retry}")
            self._submit(one.index, one.trial, one.hold, one.tries + 1)
            return None

    def _withdraw(self, one: _Submitted, *, keeps_run: bool = False) -> TrialResult | None:
        """Where there is no result, the run that was begun goes too: it is evidence of nothing."""
        del self._submitted[one.files.folder]
        status, result = one.files.read(WorkerStatus), one.files.read(TrialResult)
        if result is None and status and status.folder and not keeps_run:
            with contextlib.suppress(OSError):  # A worker that is cut off may still write there.
                cleaning.remove(status.folder)
        workspace.remove_tree(one.files.folder)
        return result


def _shared_paths(trial: Trial, files: TaskFolder) -> dict[str, str]:
    paths = {
        "the cache": files.folder,
        "the store": Store(trial.store).runs,
        "samerun": BOOT_FOLDER,
        "samerun's Python": sys.executable,
        "the trial's Python": trial.built and trial.built.python.executable,
        "the folder of --into": trial.into and os.path.dirname(trial.into),
    }
    return {what: path for what, path in paths.items() if path}
