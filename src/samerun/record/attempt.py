"""How an attempt begins and ends: the work of a launcher, or of `samerun.start` without one."""

import os
import time
from collections.abc import Iterable

from ..model.errors import reason
from ..model.events import Ended
from ..model.setup import Gap
from ..probes import liveness
from ..probes.machine import machine
from ..probes.project import find_store, project_root
from ..store.store import new_attempt
from .channel import warn
from .closing import settle_files
from .handover import Handover
from .observer import Observer
from .scribe import Scribe


def create_attempt(
    name: str | None, tags: tuple[str, ...], run: str | None = None, cwd: str | None = None
) -> Handover | None:
    """An attempt of a new run, or of the one in the folder `run`. On failure, a warning."""
    try:
        cwd = cwd or os.getcwd()
        attempt = new_attempt(run or find_store(cwd).new_run(name=name, tags=tags))
        return Handover(attempt, project_root(cwd), time.time(), liveness.pid_space())
    except OSError as error:
        warn(
            f"this run is not recorded: the store cannot be written ({reason(error)}); "
            "SAMERUN_DIR chooses another folder"
        )
        return None


def record_start(scribe: Scribe, observer: Observer, born: float | None = None) -> None:
    """What appeared in the project since a script was `born` is the script's own work."""
    scribe.journal.open()
    scribe.journal.beat()
    record_machine(scribe)
    observer.redirected()  # First, so that the snapshot leaves `> train.log` out.
    if stage := scribe.stage:  # Its copies were made from these, so they need no snapshot.
        for source in stage.sources:
            scribe.add(source._replace(path=stage.copy_of(source.path)))
        return
    snapshot = observer.sources.save(scribe.handover.project, "project", written_since=born)
    if snapshot:
        observer.blank_files = snapshot.blank_files
        for path in snapshot.written:
            observer.wrote(path)


def record_machine(scribe: Scribe) -> None:
    gaps: list[Gap] = []
    with scribe.guarding("the machine"):
        scribe.add(machine(gaps))
    scribe.gaps(gaps)


def declare_inputs(scribe: Scribe, observer: Observer, paths: Iterable[str]) -> None:
    for path in map(os.path.abspath, paths):
        if os.path.isfile(path) or os.path.isdir(path):
            observer.data.describe(path, "declared", keep=True)
        else:
            scribe.gap(f"input {path}", "there is no such file or folder", loud=True)


def note_losses(scribe: Scribe, what: str, count: int) -> None:
    if count:
        scribe.gap(what, f"the disk refused {count:,} writes, which are lost")


def end_attempt(scribe: Scribe, observer: Observer, ended: Ended) -> None:
    scribe.journal.stop_beating()
    scribe.add(ended)  # First, in case a user who waits for the rest loses patience.
    with scribe.guarding("outputs and folders of inputs"):
        settle_files(scribe, observer.places, observer.blank_files)
