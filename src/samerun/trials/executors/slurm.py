"""Runs each task as a Slurm job, and those that ask for the same as one job array.

`squeue` follows them, so the cluster needs no accounting.
"""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Collection

from ...model.errors import SamerunError
from ...model.named_tuple import NamedTuple
from ...model.paths import is_within
from ...model.resources import ExecutorSettings, Resources
from ...probes.command import ProbeError
from ...text.plural import plural
from . import slurm_job, slurm_requests
from .base import TaskExit, exited, variables_for_node
from .node import Task
from .slurm_queue import FINAL, LOST, QueuedJob, queued_jobs, run_slurm

_PROGRAMS = ("sbatch", "scancel", "sinfo", "squeue", "srun")
#: The most tasks in an array, by Slurm's default MaxArraySize. A cluster may allow fewer, or none.
_ARRAY_SIZE, _TOO_LARGE = 1001, "Invalid job array specification"
#: `sbatch --parsable` prints the id and perhaps `;CLUSTER`. A site's wrapper may print more.
_JOB_ID = re.compile(r"(?m)^(?:Submitted batch job )?(\d+)(?:;.*| on cluster .*)?$")
#: The controller is shared by all users, so it is polled less often as the jobs grow older.
_MIN_PAUSE_S, _MAX_PAUSE_S, _PAUSE_PER_AGE = 0.5, 30, 0.03
#: For how long the controller may be down, and how long a cancelled job may take to go.
_OUTAGE_S, _KILL_WAIT_S = 900, 45
#: Reasons for which a job stays pending, in squeue(1): for ever, and until someone intervenes.
_NEVER_STARTS = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|.*NotAllowed|MaxMemPerLimit|"
    r"DependencyNeverSatisfied|(QOS|Assoc)(Min.*|Max.*Per(Job|Node)(Limit)?)"
)
_STALLED = re.compile(r"(?i).*held.*|Invalid.*|PartitionInactive|ReqNodeNotAvail.*|.*DOWN.*")


class _SubmittedJob(NamedTuple):
    task: Task
    flags: list[str]
    at: float


class SlurmExecutor:
    def __init__(
        self, settings: ExecutorSettings, folder: str, warn: Callable[[str], None]
    ) -> None:
        if missing := next((name for name in _PROGRAMS if not shutil.which(name)), None):
            raise SamerunError(f"--executor slurm needs {missing}, which is not on the PATH")
        self._folder, self._warn = folder, warn
        self._chosen = slurm_requests.chosen_options(settings)
        listing = run_slurm("sinfo", "--all", "--noheader", "--exact", "--format=%P|%c|%l|%G")
        self._nodes = slurm_requests.parse_node_types(listing, self._chosen)
        #: The next `wait` submits them, as one array for each request.
        self._unsubmitted: dict[Resources, list[Task]] = {}
        self._array_size = _ARRAY_SIZE
        self._jobs: dict[str, _SubmittedJob] = {}
        self._is_submitting = False
        self._warned: set[str] = set()
        self._next_poll = self._last_answer = 0.0
        self._cancel_abandoned_jobs()

    def _cancel_abandoned_jobs(self) -> None:
        """The folder of a samerun that was killed has been removed by now, and tells its jobs."""
        jobs = _active_jobs(os.path.dirname(self._folder))
        left = [job.jobarrayid for job in jobs if not os.path.isdir(os.path.dirname(job.command))]
        if ids := _arrays_of(left):
            named = f"{plural(len(ids), 'job')} {', '.join(ids)}"
            self._warn(f"cancelling Slurm {named}, which a killed samerun left")
            run_slurm("scancel", "--quiet", *ids)

    def check(self, resources: Resources) -> None:
        slurm_requests.check_time(resources, self._chosen, self._nodes)
        flags = slurm_requests.as_flags(
            slurm_requests.options_for(resources, self._chosen, self._nodes)
        )
        try:
            run_slurm("sbatch", "--test-only", *flags, "--wrap=true")
        except ProbeError as error:
            raise _refused_error(flags, error) from None

    def submit(self, task: Task, resources: Resources) -> None:
        alike = self._unsubmitted.setdefault(slurm_requests.cut_to_fit(resources, self._nodes), [])
        alike.append(task._replace(variables=variables_for_node(task.variables)))

    def _submit_all(self) -> None:
        while self._unsubmitted:
            resources = next(iter(self._unsubmitted))
            tasks = self._unsubmitted.pop(resources)
            asked = slurm_requests.options_for(resources, self._chosen, self._nodes)
            flags = slurm_requests.as_flags(asked)
            while array := tasks[: self._array_size]:
                try:
                    ids = self._sbatch(array, resources.nodes, asked)
                except ProbeError as error:
                    if len(array) == 1 or _TOO_LARGE not in str(error):
                        raise _refused_error(flags, error) from None
                    self._array_size = len(array) // 2
                    continue
                self._last_answer = time.monotonic()
                for job, task in zip(ids, array, strict=True):
                    self._jobs[job] = _SubmittedJob(task, flags, self._last_answer)
                self._is_submitting = False
                del tasks[: len(array)]

    def _sbatch(
        self, tasks: list[Task], nodes: int, asked: slurm_requests.SbatchOptions
    ) -> list[str]:
        """Returns the id of each task's job."""
        names = zip(*(task.name.split() for task in tasks), strict=False)
        name = " ".join(("samerun", *(words[0] for words in names if len(set(words)) == 1)))
        options = {
            "job-name": re.sub(r"[^\w.-]+", "-", name).rstrip("-"),
            **asked,
            **slurm_requests.FIXED_OPTIONS,
            **({"array": f"0-{len(tasks) - 1}"} if len(tasks) > 1 else {}),
        }
        descriptor, script = tempfile.mkstemp(".sh", dir=self._folder)
        with open(descriptor, "wb") as file:
            file.write(os.fsencode(slurm_job.script_of(tasks, nodes)))
        self._is_submitting = True
        said = run_slurm(
            *("sbatch", "--parsable", *slurm_requests.as_flags(options), script),
            variables=slurm_job.variables_of(tasks),
        )
        if (job := _JOB_ID.search(said)) is None:
            raise ProbeError(f"sbatch gave no job id: {said}")
        return [f"{job[1]}_{index}" for index in range(len(tasks))] if tasks[1:] else [job[1]]

    def wait(self, limit_s: float) -> dict[str, TaskExit]:
        self._submit_all()
        time.sleep(max(0, min(limit_s, self._next_poll - time.monotonic())))
        if (now := time.monotonic()) < self._next_poll:
            return {}
        ended = {}
        try:
            rows, self._last_answer = queued_jobs(), now
        except ProbeError as error:
            if now > self._last_answer + _OUTAGE_S:
                raise SamerunError(f"Slurm has stopped answering: {error}") from None
            self._warn_once(
                f"Slurm does not answer, and is given {_OUTAGE_S // 60} minutes: {error}"
            )
        else:
            for job, submitted in list(self._jobs.items()):
                if end := self._exit_of(job, submitted, rows.get(job)):
                    ended[self._jobs.pop(job).task.folder] = end
        age_s = now - min((one.at for one in self._jobs.values()), default=now)
        self._next_poll = now + min(_MAX_PAUSE_S, max(_MIN_PAUSE_S, _PAUSE_PER_AGE * age_s))
        return ended

    def _exit_of(
        self, job: str, submitted: _SubmittedJob, row: QueuedJob | None
    ) -> TaskExit | None:
        task = submitted.task
        if row is None:
            return TaskExit(f"Slurm no longer knows job {job}")
        if row.state == "PENDING" and _NEVER_STARTS.fullmatch(row.reason):
            asked = shlex.join(submitted.flags)
            raise SamerunError(f"Slurm will never start a job with {asked}: {row.reason}")
        if row.state == "PENDING" and _STALLED.fullmatch(row.reason):
            self._warn_once(f"Slurm keeps a job waiting: {row.reason}")
        if row.state == "CANCELLED":
            raise SamerunError(f"Slurm job {job} ({task.name}) was cancelled from outside")
        if row.state in FINAL:
            return TaskExit(f"job {job} {FINAL[row.state]}", is_final=True)
        if row.state in LOST:
            return TaskExit(f"job {job} ended as {row.state}")
        return exited(task, row.returncode, row.nodelist) if row.has_ended else None

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)

    def cancel(self) -> None:
        jobs, self._jobs, self._unsubmitted = set(self._jobs), {}, {}
        try:
            if self._is_submitting:  # It was cut short, perhaps after Slurm had taken the job.
                self._is_submitting = False
                jobs.update(job.jobarrayid for job in _active_jobs(self._folder))
            if jobs:
                run_slurm("scancel", "--quiet", *_arrays_of(jobs))
                due = time.monotonic() + _KILL_WAIT_S
                while _active_jobs(self._folder) and time.monotonic() < due:
                    time.sleep(_MIN_PAUSE_S)
        except ProbeError as error:
            ids = " ".join(_arrays_of(jobs))
            self._warn(f"jobs may be left ({error}); end them with: scancel {ids}")

    def close(self) -> None:
        pass


def _active_jobs(folder: str) -> list[QueuedJob]:
    """Those whose scripts were submitted from within the folder."""
    jobs = queued_jobs().values()
    return [job for job in jobs if is_within(job.command, folder) and not job.has_ended]


def _arrays_of(jobs: Collection[str]) -> list[str]:
    """The ids with which `scancel` ends each array at once.

    Task by task, one that waits would take the place of each that is cancelled.
    """
    return sorted({job.partition("_")[0] for job in jobs})


def _refused_error(flags: list[str], error: Exception) -> SamerunError:
    message = f"Slurm refuses a job with {shlex.join(flags)}: {' '.join(str(error).split())}"
    if "MaxSubmit" in str(error):
        message += "; --jobs N submits fewer at once"
    return SamerunError(message)
