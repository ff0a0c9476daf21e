"""Gets Jobs done by an executor: hands them over, follows them, and tries lost ones again."""

import contextlib
import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ..model.errors import BuildError, SamerunError
from ..model.progress import Progress
from ..model.resources import ExecutorSettings, Resources
from ..probes.process.variables import inherited_variables
from ..record.core.launch_context import BOOT_FOLDER, without_recorder
from ..store import cleaning
from ..store.cache import workspace
from ..store.cache.index import cache_folder
from ..store.store import Store
from .executors import open_executor
from .executors.base import Executor, TaskExit, not_shared_error
from .executors.node import Task
from .sandbox.build import provided
from .worker.main import UNWRITTEN
from .worker.perform import Job, Outcome, Watch, unbuilt
from .worker.supervise import MIN_PAUSE_S, PAUSE_PER_LOOK, python_calling
from .worker.task_folder import Order, Status, TaskFolder

#: How many Jobs an executor is handed at once, unless the placement says otherwise.
_JOBS = 256


@dataclass
class _Placed:
    index: int
    job: Job
    ticket: TaskFolder
    #: It keeps the Job's environment from being pruned.
    hold: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    tries: int = 1
    warnings_passed_on: int = 0


class Pool:
    def __init__(
        self, executor: Executor, placement: ExecutorSettings, folder: str, progress: Progress
    ) -> None:
        self._executor, self._placement = executor, placement
        self._folder, self._audience = folder, progress
        self._variables = without_recorder(inherited_variables())
        self._variables["SAMERUN_CACHE_DIR"] = cache_folder() or ""
        self._placed: dict[str, _Placed] = {}

    def check(self, resources: Resources) -> None:
        """Raises a `SamerunError` if no node could ever meet them."""
        self._executor.check(resources)

    def run(self, job: Job, has_seen_enough: Watch = lambda _: False) -> Outcome:
        """One Job, whose progress goes to the audience."""

        def follow(_: int, status: Status) -> bool:
            if status.folder is None:
                self._audience.update(status.what, status.done, status.total)
            return status.folder is not None and has_seen_enough(status.folder)

        try:
            with provided(job.trial, self._audience) as trial:
                if self._placement.executor != "local":
                    self._audience.update(f"Waiting for {self._placement.executor.title()}")
                ((_, outcome),) = self.run_all([job._replace(trial=trial)], follow)
                return outcome
        except BuildError as error:
            return unbuilt(error, Outcome())

    def run_all(
        self, jobs: Sequence[Job], follow: Callable[[int, Status], bool]
    ) -> Iterator[tuple[int, Outcome]]:
        """Each Job's index and outcome, as it ends. `follow` can stop one by returning True.

        The Jobs of an earlier call that was not followed to its end are cancelled.
        """
        self.cancel()
        waiting, next_look = deque(enumerate(jobs)), 0.0
        while waiting or self._placed:
            while waiting and len(self._placed) < (self._placement.jobs or _JOBS):
                index, job = waiting.popleft()
                try:
                    self._place(index, job)
                except BuildError as error:
                    yield index, unbuilt(error, Outcome())
            for folder, end in self._executor.wait(MIN_PAUSE_S).items() if self._placed else ():
                index = self._placed[folder].index
                if outcome := self._collect(self._placed[folder], end):
                    yield index, outcome
            if (began := time.monotonic()) >= next_look:
                for one in self._placed.values():
                    self._look_at(one, follow)
                next_look = began + PAUSE_PER_LOOK * (time.monotonic() - began)

    def cancel(self) -> None:
        """End all that is under way. What has finished stays."""
        if self._placed:
            self._executor.cancel()
        for one in list(self._placed.values()):
            with one.hold:
                self._withdraw(one)

    def _place(self, index: int, job: Job) -> None:
        with contextlib.ExitStack() as hold:
            job = job._replace(trial=hold.enter_context(provided(job.trial, self._audience)))
            self._submit(_Placed(index, job, TaskFolder.new(self._folder), hold.pop_all()))

    def _submit(self, one: _Placed) -> None:
        job, ticket = one.job, one.ticket
        self._placed[ticket.folder] = one
        secrets = {"secrets": dict(job.trial.secrets), "variables": dict(job.trial.variables)}
        trial = job.trial._replace(secrets={}, variables={})
        data = tuple(filter(os.path.exists, (*trial.objects, *trial.inputs.values())))
        ticket.write(Order(job._replace(trial=trial), self._placement.executor, data))
        variables = {k: v for k, v in self._variables.items() if k not in job.hidden}
        variables[UNWRITTEN] = json.dumps(secrets)
        command = (sys.executable, "-I", *python_calling("trials.worker.main", ticket.folder))
        task = Task(ticket.folder, job.name, command, variables, ticket.log, _shared(job, ticket))
        self._executor.submit(task, job.resources)

    def _look_at(self, one: _Placed, follow: Callable[[int, Status], bool]) -> None:
        if (status := self._status(one)) is None:
            return
        try:
            if follow(one.index, status) and status.folder:
                one.ticket.ask_to_stop(status.folder)
        except (SamerunError, OSError):
            # A worker removes a run whose command cannot start. Its outcome will say so.
            if status.folder is None or os.path.isdir(status.folder):
                raise

    def _status(self, one: _Placed) -> Status | None:
        if status := one.ticket.read(Status):
            for warning in status.warnings[one.warnings_passed_on :]:
                self._audience.warn(warning)
            one.warnings_passed_on = len(status.warnings)
        return status

    def _collect(self, one: _Placed, end: TaskExit) -> Outcome | None:
        """None if its worker was lost, and it has been submitted again."""
        status, how = self._status(one), ": ".join(filter(None, (end.how, one.ticket.last_words())))
        with one.hold:
            if outcome := self._withdraw(one):
                if status and outcome.folder and not os.path.isdir(outcome.folder):
                    raise not_shared_error(status.host, "this host's store", one.job.trial.store)
                return outcome
            if end.is_final:
                return Outcome(problem=how)
            if one.tries > self._placement.retries:
                times = "once" if one.tries == 1 else f"{one.tries} times"
                return Outcome(problem=f"its worker was lost {times} ({how})")
            retry = f"retry {one.tries} of {self._placement.retries}"
            self._audience.warn(f"{one.job.name} lost its worker ({how}); {retry}")
            ticket = TaskFolder.new(self._folder)
            self._submit(_Placed(one.index, one.job, ticket, one.hold.pop_all(), one.tries + 1))
            return None

    def _withdraw(self, one: _Placed) -> Outcome | None:
        """Where there is no outcome, the run that was begun goes too: it is evidence of nothing."""
        del self._placed[one.ticket.folder]
        status, outcome = one.ticket.read(Status), one.ticket.read(Outcome)
        if outcome is None and status and status.folder:
            with contextlib.suppress(OSError):  # A worker that is cut off may still write there.
                cleaning.remove(status.folder)
        workspace.remove_tree(one.ticket.folder)
        return outcome


def _shared(job: Job, ticket: TaskFolder) -> dict[str, str]:
    paths = {
        "the cache": ticket.folder,
        "the store": Store(job.trial.store).runs,
        "samerun": BOOT_FOLDER,
        "samerun's Python": sys.executable,
        "the Trial's Python": job.trial.built and job.trial.built.python.executable,
        "the folder of --into": job.into and os.path.dirname(job.into),
    }
    return {what: path for what, path in paths.items() if path}


@contextlib.contextmanager
def open_pool(placement: ExecutorSettings, progress: Progress) -> Iterator[Pool]:
    """Whatever still runs at the end is cancelled."""
    with (
        workspace.new_workspace("trials") as folder,
        contextlib.closing(open_executor(placement, folder, progress.warn)) as executor,
    ):
        pool = Pool(executor, placement, folder, progress)
        try:
            yield pool
        finally:
            pool.cancel()
