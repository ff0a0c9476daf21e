"""Runs each task as a Slurm job. submitit submits it, and `squeue` follows it.

submitit's own watcher needs Slurm's accounting, which not every cluster has.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from ...model.errors import SamerunError
from ...model.resources import ExecutorSettings, Resources
from ...probes.command import ProbeError, run_command
from . import node, slurm_requests
from .base import TaskExit, exited, variables_for_node
from .node import Task

_PROGRAMS = ("sbatch", "scancel", "sinfo", "squeue", "srun")
#: A job is over when its shell is, so that must outlast a cancellation until the worker has gone.
_SETUP = ("trap : TERM", "export SUBMITIT_LOG_LEVEL=ERROR")
_COMMAND_LIMIT_S = 120
#: The controller is shared by all users, so it is polled less often as the jobs grow older.
_MIN_PAUSE_S, _MAX_PAUSE_S, _PAUSE_PER_AGE = 0.5, 30, 0.03
#: For how long the controller may be down, and how long a cancelled job may take to go.
_OUTAGE_S, _KILL_WAIT_S = 900, 45
_LOST = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_FINAL = {
    "TIMEOUT": "reached Slurm's time limit; --executor-option time=MINUTES sets it",
    "DEADLINE": "missed its deadline",
    "OUT_OF_MEMORY": "ran out of memory; --executor-option mem=SIZE asks for more",
}
_ENDED = ("COMPLETED", "FAILED", "CANCELLED", *_LOST, *_FINAL)
#: Reasons for which a job stays pending, in squeue(1): for ever, and until someone intervenes.
_NEVER_STARTS = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|.*NotAllowed|MaxMemPerLimit|"
    r"DependencyNeverSatisfied|(QOS|Assoc)(Min.*|Max.*Per(Job|Node)(Limit)?)"
)
_STALLED = re.compile(r"(?i).*held.*|Invalid.*|PartitionInactive|ReqNodeNotAvail.*|.*DOWN.*")


class _QueueRow(NamedTuple):
    """A job's line in `squeue`. The fields are named as its `--Format` names them."""

    jobid: str
    state: str
    exit_code: str
    nodelist: str
    reason: str
    command: str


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
        listing = _run("sinfo", "--all", "--noheader", "--exact", "--format=%P|%c|%l|%G")
        self._nodes = slurm_requests.parse_node_types(listing, self._chosen)
        self._jobs: dict[str, _SubmittedJob] = {}
        self._is_submitting = False
        self._warned: set[str] = set()
        self._next_poll = self._last_answer = 0.0

    def check(self, resources: Resources) -> None:
        slurm_requests.check_time(resources, self._chosen, self._nodes)
        flags = slurm_requests.as_flags(
            slurm_requests.options_for(resources, self._chosen, self._nodes)
        )
        try:
            _run("sbatch", "--test-only", *flags, "--wrap=true")
        except ProbeError as error:
            raise _refused_error(flags, error) from None

    def submit(self, task: Task, resources: Resources) -> None:
        resources = slurm_requests.cut_to_fit(resources, self._nodes)
        asked = slurm_requests.options_for(resources, self._chosen, self._nodes)
        flags = slurm_requests.as_flags(asked)
        # Slurm says nothing of an output file that a node cannot open, so the script checks first.
        checks = [
            f"test -e {shlex.quote(path)} || exit {code}"
            for code, path in enumerate(task.shared.values(), node.MISSING_PATH_EXIT_CODE)
        ]
        name = re.sub(r"[^\w.-]+", "-", f"samerun {task.name}")
        options = {"job-name": name, **asked, **slurm_requests.FIXED_OPTIONS}
        submitter = submitit.SlurmExecutor(task.folder)
        submitter.update_parameters(
            job_name=None,
            time=None,
            wckey=None,
            use_srun=False,
            setup=[*checks, *_SETUP, f"exec 2>>{shlex.quote(task.log)}"],
            additional_parameters=options,
        )
        variables = slurm_requests.without_overrides(variables_for_node(task.variables), options)
        self._is_submitting = True
        try:
            # submitit pickles its arguments to a file, so the variables go as sbatch's own.
            with (
                _environment(variables),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                job = submitter.submit(_run_in_job, task._replace(variables={}))
        except (FailedJobError, FailedSubmissionError) as error:
            raise _refused_error(flags, error) from None
        self._last_answer = time.monotonic()
        self._jobs[job.job_id] = _SubmittedJob(task, flags, self._last_answer)
        self._is_submitting = False

    def wait(self, limit_s: float) -> dict[str, TaskExit]:
        time.sleep(max(0, min(limit_s, self._next_poll - time.monotonic())))
        if (now := time.monotonic()) < self._next_poll:
            return {}
        ended = {}
        try:
            rows, self._last_answer = _queue(), now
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
        self, job: str, submitted: _SubmittedJob, row: _QueueRow | None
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
        if row.state in _FINAL:
            return TaskExit(f"job {job} {_FINAL[row.state]}", is_final=True)
        if row.state in _LOST:
            return TaskExit(f"job {job} ended as {row.state}")
        if row.state in _ENDED:
            code, signal = divmod(int(row.exit_code), 256)  # It is a status of wait(2).
            return exited(task, -(signal % 128) or code, row.nodelist)
        return None

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)

    def cancel(self) -> None:
        jobs, self._jobs = set(self._jobs), {}
        try:
            if self._is_submitting:  # It was cut short, perhaps after Slurm had taken the job.
                self._is_submitting = False
                jobs.update(self._active_jobs())
            if jobs:
                _run("scancel", "--quiet", *jobs)
                due = time.monotonic() + _KILL_WAIT_S
                while self._active_jobs() and time.monotonic() < due:
                    time.sleep(_MIN_PAUSE_S)
        except ProbeError as error:
            self._warn(f"jobs may be left ({error}); end them with: scancel {' '.join(jobs)}")

    def _active_jobs(self) -> list[str]:
        own = (row for row in _queue().values() if row.command.startswith(self._folder))
        return [row.jobid for row in own if row.state not in _ENDED]

    def close(self) -> None:
        pass


def _run_in_job(task: Task) -> None:
    code = node.run(task._replace(variables=dict(os.environ)), os.environ.get(node.GPU_VARIABLE))
    sys.exit(code if code >= 0 else 128 - code)


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    try:
        os.environ.clear()
        os.environ.update(variables)
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _run(*command: str) -> str:
    answer = run_command(
        command, variables=variables_for_node(os.environ), limit_s=_COMMAND_LIMIT_S
    )
    return os.fsdecode(answer)


def _queue() -> dict[str, _QueueRow]:
    """This user's jobs. Slurm keeps those that have ended for some minutes."""
    fields = f"--Format={':|,'.join(_QueueRow._fields)}:"
    listing = _run("squeue", "--me", "--all", "--states=all", "--noheader", fields)
    lines = (line.split("|", len(_QueueRow._fields) - 1) for line in listing.splitlines())
    return {line[0]: _QueueRow(*line) for line in lines if len(line) == len(_QueueRow._fields)}


def _refused_error(flags: list[str], error: Exception) -> SamerunError:
    message = f"Slurm refuses a job with {shlex.join(flags)}: {' '.join(str(error).split())}"
    if "MaxSubmit" in str(error):
        message += "; --jobs N submits fewer at once"
    return SamerunError(message)
