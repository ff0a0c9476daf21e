"""How an attempt begins and ends: the work of a launcher, or of `samerun.start` without one."""

import contextlib
import os
import time
from collections.abc import Iterable

from ...model.errors import reason
from ...model.events import Ended
from ...model.gap import Gap
from ...model.paths import program_of
from ...model.rank import RankInfo, int_variable, rank_from_variables
from ...model.setup import Machine
from ...probes.host.machine import cpu_affinity, machine
from ...probes.process import liveness
from ...probes.process.job_identity import identify_job, slurm_start, torchrun_start
from ...probes.project import find_store, project_root
from ...store.integrity import write_sizes
from ...store.store import Store, new_attempt
from ..core.channel import warn
from ..core.event_writer import EventWriter
from ..core.launch_context import LaunchContext
from ..core.rendezvous import take_seat
from ..files.finalize import settle_files
from ..files.folders import survey
from ..files.router import Observer

#: How long the start of a run may spend on moving earlier runs out of the work tree.
_MOVING_S = 1.0


def create_attempt(
    name: str | None,
    tags: tuple[str, ...],
    command: tuple[str, ...],
    *,
    run: str | None = None,
    cwd: str | None = None,
    placed: RankInfo | None = None,
    start_number: int = 0,
) -> LaunchContext | None:
    """An attempt of a new run, of the one in the folder `run`, or of this process's job.

    On failure, a warning.
    """
    placed = placed or rank_from_variables(os.environ)
    job = identify_job(placed, os.environ)
    if placed and not job and placed.world_size != 1:
        warn("this rank gets a run of its own, since nothing tells its job from any other")
    try:
        cwd = cwd or os.getcwd()
        store = Store.of_run(run) if run else find_store(cwd, moving_s=_MOVING_S)
        lives = filter(None, (torchrun_start(os.environ), slurm_start(os.environ, command)))
        # A process can begin several runs, and so can a script between it and its launcher.
        turn = f" {start_number}"
        own = [one._replace(lineage=one.lineage + program_of(command) + turn) for one in lives]
        if job or own:
            store.create()
            attempt = take_seat(
                store, job and job._replace(key=job.key + turn), own, run=run
            ).attempt
            store.ensure_attempt(attempt, name=name, tags=tags)
        else:
            attempt = new_attempt(run or store.new_run(name=name, tags=tags))
        handover = LaunchContext(attempt, project_root(cwd), time.time(), liveness.pid_space())
        every = int_variable(os.environ, "SAMERUN_FINGERPRINT_EVERY")
        return handover._replace(
            fingerprint_every=every, job=job and job.key, slot=job.seat if job else 0
        )
    except OSError as error:
        warn(
            f"this run is not recorded: the store cannot be written ({reason(error)}); "
            "SAMERUN_DIR chooses another folder"
        )
        return None


def record_start(scribe: EventWriter, observer: Observer, born: float | None = None) -> None:
    """What appeared in the project since a script was `born` is the script's own work."""
    scribe.journal.open()
    scribe.journal.beat()
    record_machine(scribe, is_shared=scribe.handover.job is not None)
    observer.redirected()  # First, so that the snapshot leaves `> train.log` out.
    if stage := scribe.stage:  # Its copies were made from these, so they need no snapshot.
        for source in stage.sources:
            scribe.add(source._replace(path=stage.copy_of(source.path)))
        return
    snapshot = observer.sources.save(scribe.handover.project, "project", written_since=born)
    if snapshot:
        observer.blank_files = snapshot.blank_files
        with scribe.guarding("source", "empty and ignored folders"):
            for folders in survey(snapshot.source.path, os.getcwd(), snapshot.folders):
                scribe.add(folders)
        for path in snapshot.written:
            observer.wrote(path)


def record_machine(scribe: EventWriter, *, is_shared: bool) -> None:
    gaps: list[Gap] = []
    with scribe.guarding("machine", "the machine"):
        is_ours = not is_shared or scribe.is_first_to("describe the machine")
        scribe.add(machine(gaps) if is_ours else Machine(cpu_affinity=cpu_affinity()))
    scribe.gaps(gaps)


def declare_inputs(scribe: EventWriter, observer: Observer, paths: Iterable[str]) -> None:
    for path in map(os.path.abspath, paths):
        if os.path.isfile(path) or os.path.isdir(path):
            observer.data.describe(path, "declared", keep=True)
        else:
            scribe.gap("input", f"input {path}", "there is no such file or folder", loud=True)


def note_losses(scribe: EventWriter, what: str, count: int) -> None:
    if count:
        scribe.gap("damaged", what, f"the disk refused {count:,} writes, which are lost")


def end_attempt(scribe: EventWriter, observer: Observer, ended: Ended) -> None:
    scribe.journal.stop_beating()
    scribe.add(ended)  # First, in case a user who waits for the rest loses patience.
    if scribe.handover.slot == 0:
        with scribe.guarding("input", "outputs and folders of inputs"):
            settle_files(scribe, observer.places, observer.blank_files)
        with contextlib.suppress(OSError):  # Without the list, only less damage can be told.
            write_sizes(scribe.handover.attempt, scribe.journal.folder)
