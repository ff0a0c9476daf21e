"""How an attempt begins and ends: the work of a launcher, or of `samerun.start` without one."""

import contextlib
import os
import time

from ...model.errors import reason
from ...model.events import Ended
from ...model.gap import Gap
from ...model.paths import program_of
from ...model.rank import RankInfo, int_variable, rank_from_variables
from ...model.setup import Machine
from ...probes.host.machine import machine
from ...probes.process import liveness
from ...probes.process.cores import cpu_affinity
from ...probes.process.job_identity import (
    identify_job,
    slurm_array_task,
    slurm_start,
    torchrun_start,
)
from ...probes.project import find_store, project_root
from ...store.integrity import write_sizes
from ...store.store import Store, new_attempt
from ..core.channel import warn
from ..core.event_writer import EventWriter
from ..core.launch_context import LaunchContext
from ..core.rendezvous import join_job
from ..core.status_line import status_line
from ..files.finalize import finalize_files
from ..files.folders import list_subfolders
from ..files.router import FileRouter

#: How long the start of a run may spend on moving earlier runs out of the work tree.
_MOVING_S = 1.0


def create_attempt(
    name: str | None,
    tags: tuple[str, ...],
    command: tuple[str, ...],
    *,
    group: str | None = None,
    run: str | None = None,
    cwd: str | None = None,
    rank_info: RankInfo | None = None,
    start_number: int = 0,
) -> LaunchContext | None:
    """Create an attempt of a new run, of the run in the folder `run`, or of this process's job.

    If the store cannot be written, it warns and returns None.
    """
    rank_info = rank_info or rank_from_variables(os.environ)
    if array := slurm_array_task(os.environ):
        name, group = name or array.name, group or array.group
    job = identify_job(rank_info, os.environ)
    if rank_info and not job and rank_info.world_size != 1:
        warn("this rank gets a run of its own, since nothing tells its job from any other")
    try:
        cwd = cwd or os.getcwd()
        store = Store.of_run(run) if run else find_store(cwd, moving_s=_MOVING_S)
        # A process can begin several runs, and so can a script between it and its launcher.
        suffix = f" {start_number}"
        starts = [
            start._replace(job_key=start.job_key + program_of(command) + suffix)
            for start in (torchrun_start(os.environ), slurm_start(os.environ, command))
            if start
        ]
        if job or starts:
            store.create()
            this_job = job._replace(key=job.key + suffix) if job else None
            attempt = join_job(store, this_job, starts, run=run).attempt
            store.ensure_attempt(attempt, name=name, tags=tags, group=group)
        else:
            attempt = new_attempt(run or store.new_run(name=name, tags=tags, group=group))
        return LaunchContext(
            attempt=attempt,
            project=project_root(cwd),
            started=time.time(),
            pid_space=liveness.pid_space(),
            fingerprint_every=int_variable(os.environ, "SAMERUN_FINGERPRINT_EVERY"),
            job=job.key if job else None,
            slot=job.slot if job else 0,
        )
    except OSError as error:
        warn(
            f"this run is not recorded: the store cannot be written ({reason(error)}); "
            "SAMERUN_DIR chooses another folder"
        )
        return None


def record_start(
    writer: EventWriter, router: FileRouter, process_started: float | None = None
) -> None:
    """Record the machine and the project. Files newer than `process_started` are outputs."""
    writer.journal.open()
    writer.journal.beat()
    record_machine(writer, is_shared=writer.context.job is not None)
    router.note_redirections()  # First, so that the snapshot leaves `> train.log` out.
    if sandbox := writer.sandbox:  # Its copies were made from these, so they need no snapshot.
        for source in sandbox.sources:
            writer.add(source._replace(path=sandbox.copy_of(source.path)))
        return
    with status_line() as progress:
        snapshot = router.sources.save(
            writer.context.project, "project", written_since=process_started, progress=progress
        )
    if snapshot:
        router.empty_files = snapshot.empty_files
        with writer.gap_on_error("source", "empty and ignored folders"):
            for folders in list_subfolders(snapshot.source.path, os.getcwd(), snapshot.folders):
                writer.add(folders)
        for path in snapshot.written:
            router.note_write(path)


def record_machine(writer: EventWriter, *, is_shared: bool) -> None:
    gaps: list[Gap] = []
    with writer.gap_on_error("machine", "the machine"):
        is_ours = not is_shared or writer.claim_task("describe the machine")
        writer.add(machine(gaps) if is_ours else Machine(cpu_affinity=cpu_affinity()))
    writer.add_gaps(gaps)


def end_attempt(
    writer: EventWriter, router: FileRouter, ended: Ended, *, is_in_a_hurry: bool = False
) -> None:
    writer.journal.stop_beating()
    writer.add(ended)  # First, in case a user who waits for the rest loses patience.
    if writer.context.slot == 0:
        with (
            writer.gap_on_error("input", "outputs and folders of inputs"),
            status_line() as progress,
        ):
            finalize_files(writer, router, progress, is_in_a_hurry=is_in_a_hurry or ended.restarted)
        with contextlib.suppress(OSError):  # Without the list, only less damage can be told.
            write_sizes(writer.context.attempt, writer.journal.folder)
