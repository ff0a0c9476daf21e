"""Brings the processes of one job into one attempt, and a job's restarts into one run."""

import contextlib
import os
import time

from ...model.named_tuple import NamedTuple
from ...model.rank import RankInfo, rank_from_variables
from ...probes.process import liveness
from ...probes.process.job_identity import JobIdentity, JobStart, identify_job, torchrun_start
from ...store import rendezvous
from ...store.journal import ALIVE_FOR_S, HEARTBEAT, recorder_folders
from ...store.rendezvous import AttemptRef, JobOrigin, Rendezvous, SlotHolder
from ...store.store import Store, attempt_folder, attempt_numbers, new_run_id, run_folder_of
from .channel import send
from .launch_context import LAUNCH, LaunchContext

#: Time for a process that has taken its slot to begin its heartbeat.
_FIRST_BEAT_S = 5
#: How long a rank waits for its launcher to move to the job's attempt.
_MERGING_S = 3


class JobAttempt(NamedTuple):
    """The attempt that a process belongs to. Its folder may not exist yet."""

    attempt: str
    #: This process's job has been in an earlier attempt of that run.
    is_restart: bool


def join_job(
    store: Store,
    job: JobIdentity | None,
    starts: list[JobStart],
    own: str | None = None,
    run: str | None = None,
) -> JobAttempt:
    """Agree with the job's other processes on an attempt.

    If the job has none yet, it gets a new attempt of its earlier run; else this process's `own`
    attempt; else a new attempt of `run`, or of a new run.
    """
    origins = [(start, rendezvous.read_origin(store, start.job_key)) for start in starts]
    earlier = [origin.run for start, origin in origins if origin and origin.life != start.id]
    earlier = [run_id for run_id in earlier if os.path.isdir(os.path.join(store.runs, run_id))]
    if own and not earlier:
        proposal = AttemptRef(os.path.basename(run_folder_of(own)), int(os.path.basename(own)))
    else:
        run_id = os.path.basename(run) if run else earlier[0] if earlier else new_run_id()
        numbers = attempt_numbers(os.path.join(store.runs, run_id), merged=True)
        proposal = AttemptRef(run_id, max(numbers, default=0) + 1)
    attempt_ref = _agree_on_attempt(store, job, proposal) if job else proposal
    for start in starts:
        rendezvous.write_origin(store, start.job_key, JobOrigin(attempt_ref.run, start.id))
    return JobAttempt(_folder(store, attempt_ref), attempt_ref.run in earlier)


def _agree_on_attempt(store: Store, job: JobIdentity, proposal: AttemptRef) -> AttemptRef:
    pid = job.holder or os.getpid()
    holder = SlotHolder(liveness.pid_space(), pid, liveness.pid_start(pid))
    rounds, slot = Rendezvous(store, job.key), str(job.slot)
    while True:
        numbers = rounds.round_numbers()
        # Tasks that each record several commands meet for each of them in turn.
        for number in numbers if job.is_unique else numbers[-1:]:
            attempt_ref = rounds.read_attempt(number)
            is_open = attempt_ref and (
                job.is_unique or _is_live(rounds, number, _folder(store, attempt_ref))
            )
            if attempt_ref and is_open and rounds.take_slot(number, slot, holder):
                return attempt_ref
        if rounds.create_round(max(numbers, default=0) + 1, proposal, slot, holder):
            return proposal


def _is_live(rounds: Rendezvous, number: int, attempt: str) -> bool:
    here, is_elsewhere = liveness.pid_space(), False
    for holder in rounds.holders(number):
        if holder.pid_space == here and liveness.is_alive(holder.pid, holder.pid_start):
            return True
        is_elsewhere |= holder.pid_space != here
    beats = (
        _is_fresh(f"{folder}/{HEARTBEAT}", ALIVE_FOR_S) for folder in recorder_folders(attempt)
    )
    return is_elsewhere and (_is_fresh(rounds.path(number), _FIRST_BEAT_S) or any(beats))


def _is_fresh(path: str, within_s: float) -> bool:
    with contextlib.suppress(OSError):
        return time.time() - os.stat(path).st_mtime < within_s
    return False


def _folder(store: Store, attempt_ref: AttemptRef) -> str:
    return attempt_folder(os.path.join(store.runs, attempt_ref.run), attempt_ref.attempt)


def join_late(attempt: str, rank_info: RankInfo) -> None:
    """Merge a run into its job's, when its process turns out to be a rank after `start`."""
    if (job := identify_job(rank_info, os.environ)) and not os.path.islink(attempt):
        joined = join_job(Store.of_run(run_folder_of(attempt)), job, [], attempt)
        if joined.attempt != attempt:
            rendezvous.merge(attempt, joined.attempt)


def resolve_attempt(context: LaunchContext) -> LaunchContext:
    """The attempt of a process that a launcher has started, which may no longer be the launcher's.

    Only a rank shows that its launcher is one of several for a job, or that the job was restarted.
    """
    own = rendezvous.current_attempt(context.attempt)
    job = identify_job(rank_from_variables(os.environ), os.environ)
    if job is None or job.key == context.job:
        return context._replace(attempt=own)
    store, start = Store.of_run(run_folder_of(own)), torchrun_start(os.environ)
    # A script between torchrun and its ranks may start several programs in one start.
    start_key = f"{start.job_key} in {start.id}" if start else None
    if start_key and rendezvous.read_origin(store, start_key):
        joined = JobAttempt(own := rendezvous.current_attempt(context.attempt), is_restart=False)
    else:
        joined = join_job(store, job, [start] if start else [], own)
    if joined.attempt != own and joined.is_restart:
        store.ensure_attempt(joined.attempt)
        rendezvous.write_restart(os.path.realpath(context.attempt), joined.attempt)
        send("restarted", "")
    elif joined.attempt != own and context.job is None and send("merge", joined.attempt):
        deadline = time.monotonic() + _MERGING_S
        while not os.path.islink(context.attempt) and time.monotonic() < deadline:
            time.sleep(0.005)
    own = rendezvous.current_attempt(context.attempt)
    if start_key:
        rendezvous.write_origin(
            store, start_key, JobOrigin(os.path.basename(run_folder_of(own)), "")
        )
    # What an earlier attempt wrote is an input of this one.
    started = time.time() if own != os.path.realpath(context.attempt) else context.started
    context = context._replace(attempt=own, started=started, job=job.key)
    os.environ[LAUNCH] = context.dumps()  # The rank's own children take no slot.
    return context
