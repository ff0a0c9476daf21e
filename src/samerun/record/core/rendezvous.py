"""Brings the processes of one job into one attempt, and a job's restarts into one run."""

import contextlib
import os
import time
from typing import NamedTuple

from ...model.rank import RankInfo, rank_from_variables
from ...probes.process import liveness
from ...probes.process.job_identity import JobIdentity, JobStart, identify_job, torchrun_start
from ...store import rendezvous
from ...store.journal import ALIVE_FOR_S, HEARTBEAT, recorder_folders
from ...store.rendezvous import AttemptRef, JobOrigin, Rendezvous, SlotHolder
from ...store.store import Store, attempt_folder, attempt_numbers, new_run_id, run_folder_of
from .channel import send
from .launch_context import LAUNCH, LaunchContext

#: Time for a process that has taken its seat to begin its heartbeat.
_FIRST_BEAT_S = 5
#: How long a rank waits for its launcher to move to the job's attempt.
_MERGING_S = 3


class Seat(NamedTuple):
    """The attempt that a process belongs to. Its folder may not exist yet."""

    attempt: str
    #: This process's job has been in an earlier attempt of that run.
    is_restart: bool


def take_seat(
    store: Store,
    job: JobIdentity | None,
    lives: list[JobStart],
    own: str | None = None,
    run: str | None = None,
) -> Seat:
    """If the job has no attempt yet, it gets a new one of its earlier run; else the attempt that
    is this process's `own`; else a new one of `run`, or of a new run."""
    origins = [(life, rendezvous.read_origin(store, life.lineage)) for life in lives]
    earlier = [origin.run for life, origin in origins if origin and origin.life != life.life]
    earlier = [run_id for run_id in earlier if os.path.isdir(os.path.join(store.runs, run_id))]
    if own and not earlier:
        proposal = AttemptRef(os.path.basename(run_folder_of(own)), int(os.path.basename(own)))
    else:
        run_id = os.path.basename(run) if run else earlier[0] if earlier else new_run_id()
        numbers = attempt_numbers(os.path.join(store.runs, run_id), merged=True)
        proposal = AttemptRef(run_id, max(numbers, default=0) + 1)
    agreed = _agree(store, job, proposal) if job else proposal
    for life in lives:
        rendezvous.write_origin(store, life.lineage, JobOrigin(agreed.run, life.life))
    return Seat(_folder(store, agreed), agreed.run in earlier)


def _agree(store: Store, job: JobIdentity, proposal: AttemptRef) -> AttemptRef:
    pid = job.holder or os.getpid()
    holder = SlotHolder(liveness.pid_space(), pid, liveness.pid_start(pid))
    meetings, seat = Rendezvous(store, job.key), str(job.seat)
    while True:
        numbers = meetings.numbers()
        # Tasks that each record several commands meet for each of them in turn.
        for number in numbers if job.is_unique else numbers[-1:]:
            agreed = meetings.agreed(number)
            is_on = agreed and (job.is_unique or _goes_on(meetings, number, _folder(store, agreed)))
            if agreed and is_on and meetings.sit(number, seat, holder):
                return agreed
        if meetings.found(max(numbers, default=0) + 1, proposal, seat, holder):
            return proposal


def _goes_on(meetings: Rendezvous, number: int, attempt: str) -> bool:
    here, is_elsewhere = liveness.pid_space(), False
    for holder in meetings.holders(number):
        if holder.pid_space == here and liveness.is_alive(holder.pid, holder.pid_start):
            return True
        is_elsewhere |= holder.pid_space != here
    beats = (
        _is_fresh(f"{folder}/{HEARTBEAT}", ALIVE_FOR_S) for folder in recorder_folders(attempt)
    )
    return is_elsewhere and (_is_fresh(meetings.path(number), _FIRST_BEAT_S) or any(beats))


def _is_fresh(path: str, within_s: float) -> bool:
    with contextlib.suppress(OSError):
        return time.time() - os.stat(path).st_mtime < within_s
    return False


def _folder(store: Store, agreed: AttemptRef) -> str:
    return attempt_folder(os.path.join(store.runs, agreed.run), agreed.attempt)


def join_late(attempt: str, placed: RankInfo) -> None:
    """For a process that began a run of its own, and has only now turned out to be a rank."""
    if (job := identify_job(placed, os.environ)) and not os.path.islink(attempt):
        seat = take_seat(Store.of_run(run_folder_of(attempt)), job, [], attempt)
        if seat.attempt != attempt:
            rendezvous.merge(attempt, seat.attempt)


def settle_in(handover: LaunchContext) -> LaunchContext:
    """The attempt of a process that a launcher has started, which may no longer be the launcher's.

    Only a rank shows that its launcher is one of several for a job, or that the job was restarted.
    """
    own, job = (
        rendezvous.current_attempt(handover.attempt),
        identify_job(rank_from_variables(os.environ), os.environ),
    )
    if job is None or job.key == handover.job:
        return handover._replace(attempt=own)
    store, life = Store.of_run(run_folder_of(own)), torchrun_start(os.environ)
    # A script between torchrun and its ranks may start several programs in one life.
    this_life = life and f"{life.lineage} in {life.life}"
    if this_life and rendezvous.read_origin(store, this_life):
        seat = Seat(own := rendezvous.current_attempt(handover.attempt), is_restart=False)
    else:
        seat = take_seat(store, job, [life] if life else [], own)
    if seat.attempt != own and seat.is_restart:
        store.ensure_attempt(seat.attempt)
        rendezvous.write_restart(os.path.realpath(handover.attempt), seat.attempt)
        send("restarted", "")
    elif seat.attempt != own and handover.job is None and send("merge", seat.attempt):
        deadline = time.monotonic() + _MERGING_S
        while not os.path.islink(handover.attempt) and time.monotonic() < deadline:
            time.sleep(0.005)
    own = rendezvous.current_attempt(handover.attempt)
    if this_life:
        rendezvous.write_origin(
            store, this_life, JobOrigin(os.path.basename(run_folder_of(own)), "")
        )
    # What an earlier attempt wrote is an input of this one.
    started = time.time() if own != os.path.realpath(handover.attempt) else handover.started
    handover = handover._replace(attempt=own, started=started, job=job.key)
    os.environ[LAUNCH] = handover.dumps()  # The rank's own children take no seat.
    return handover
