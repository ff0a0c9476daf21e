"""Gets Jobs done by an executor: hands them over, follows them, and tries lost ones again."""

import contextlib
import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..model.placement import Needs, Placement
from ..probes.variables import inherited_variables
from ..record.handover import without_recorder
from ..store import workspace
from ..store.cache import cache_folder
from ..store.files import read_whole
from .executors import open_executor
from .executors.interface import Executor, Task
from .job import Job, Outcome, Watch, unbuilt
from .prepare import provided
from .running import MIN_PAUSE_S, PAUSE_PER_LOOK, python_calling
from .ticket import Order, Status, Ticket
from .trial import Audience, UnbuildableError
from .worker import SECRETS

#: How many Jobs an executor is handed at once, unless the placement says otherwise.
_JOBS = 256


@dataclass
class _Placed:
    index: int
    job: Job
    ticket: Ticket
    tries: int
    warnings_passed_on: int = 0


class Pool:
    def __init__(
        self, executor: Executor, placement: Placement, folder: str, audience: Audience
    ) -> None:
        self._executor, self._placement = executor, placement
        self._folder, self._audience = folder, audience
        self._variables = without_recorder(inherited_variables())
        self._variables["SAMERUN_CACHE_DIR"] = cache_folder() or ""

    def check(self, needs: Needs) -> None:
        """Raises a `SamerunError` if no node could ever meet them."""
        self._executor.check(needs)

    def run(self, job: Job, has_seen_enough: Watch = lambda _: False) -> Outcome:
        """One Job, whose progress goes to the audience."""

        def follow(_: int, status: Status) -> bool:
            if status.folder is None:
                self._audience.progress(status.what, status.done, status.total)
            return status.folder is not None and has_seen_enough(status.folder)

        ((_, outcome),) = self.run_all([job], follow)
        return outcome

    def run_all(
        self, jobs: Sequence[Job], follow: Callable[[int, Status], bool]
    ) -> Iterator[tuple[int, Outcome]]:
        """Each Job's index and outcome, as it ends. `follow` can stop one by returning True."""
        waiting, placed = deque(enumerate(jobs)), dict[str, _Placed]()
        with contextlib.ExitStack() as environments:
            next_look = 0.0
            while waiting or placed:
                while waiting and len(placed) < (self._placement.jobs or _JOBS):
                    index, job = waiting.popleft()
                    try:
                        trial = environments.enter_context(provided(job.trial, self._audience))
                        self._submit(index, job._replace(trial=trial), 1, placed)
                    except UnbuildableError as error:
                        yield index, unbuilt(error, Outcome())
                for folder, how in self._executor.wait(MIN_PAUSE_S).items() if placed else ():
                    one = placed.pop(folder)
                    if outcome := self._collect(one, how, placed):
                        yield one.index, outcome
                if (began := time.monotonic()) >= next_look:
                    for one in placed.values():
                        if (status := self._status(one)) and follow(one.index, status):
                            one.ticket.ask_to_stop()
                    next_look = began + PAUSE_PER_LOOK * (time.monotonic() - began)

    def _submit(self, index: int, job: Job, tries: int, placed: dict[str, _Placed]) -> None:
        ticket = Ticket(os.path.join(self._folder, os.urandom(6).hex()))
        os.mkdir(ticket.folder, 0o700)
        secrets = {"secrets": dict(job.trial.secrets), "variables": dict(job.trial.variables)}
        trial = job.trial._replace(secrets={}, variables={})
        ticket.write(Order(job._replace(trial=trial), self._placement.executor))
        variables = {k: v for k, v in self._variables.items() if k not in job.hidden}
        variables[SECRETS] = json.dumps(secrets)
        command = (sys.executable, "-I", *python_calling("trials.worker", ticket.folder))
        placed[ticket.folder] = _Placed(index, job, ticket, tries)
        self._executor.submit(
            Task(ticket.folder, job.name, command, variables, job.needs, ticket.log)
        )

    def _status(self, one: _Placed) -> Status | None:
        if status := one.ticket.read(Status):
            for warning in status.warnings[one.warnings_passed_on :]:
                self._audience.warn(warning)
            one.warnings_passed_on = len(status.warnings)
        return status

    def _collect(self, one: _Placed, how: str, placed: dict[str, _Placed]) -> Outcome | None:
        """None if its worker was lost, and it has been submitted again."""
        self._status(one)
        outcome = one.ticket.read(Outcome)
        with contextlib.suppress(OSError, IndexError):
            how += f": {read_whole(one.ticket.log).decode(errors='replace').splitlines()[-1]}"
        workspace.remove_tree(one.ticket.folder)
        if outcome is not None:
            return outcome
        if one.tries > self._placement.retries:
            times = "once" if one.tries == 1 else f"{one.tries} times"
            return Outcome(problem=f"its worker was lost {times} ({how})")
        retry = f"retry {one.tries} of {self._placement.retries}"
        self._audience.warn(f"{one.job.name} lost its worker ({how}); {retry}")
        self._submit(one.index, one.job, one.tries + 1, placed)
        return None


@contextlib.contextmanager
def open_pool(placement: Placement, audience: Audience) -> Iterator[Pool]:
    """Whatever still runs at the end is cancelled."""
    with workspace.new_workspace("trials") as folder, open_executor(placement, folder) as executor:
        yield Pool(executor, placement, folder, audience)
