"""How an attempt begins and ends: the work of a launcher, or of `samerun.start` without one."""

import os
import time
from collections.abc import Iterable

from ..model.errors import reason
from ..model.events import Ended
from ..model.setup import Gap
from ..probes import git, liveness
from ..probes.machine import machine
from ..store.store import Store, new_attempt
from .channel import warn
from .closing import settle_files
from .handover import Handover
from .observer import Observer
from .scribe import Scribe


def find_store() -> Store:
    """The store for the working directory."""
    return Store.of_project(git.main_checkout(git.project_root(os.getcwd())))


def create_attempt(
    name: str | None, tags: tuple[str, ...], run: str | None = None
) -> Handover | None:
    """An attempt of a new run, or of the one in the folder `run`. On failure, a warning."""
    try:
        attempt = new_attempt(run or find_store().new_run(name, tags))
        return Handover(attempt, git.project_root(os.getcwd()), time.time(), liveness.pid_space())
    except OSError as error:
        warn(
            f"this run is not recorded: the store cannot be written ({reason(error)}); "
            "SAMERUN_DIR chooses another folder"
        )
        return None


def record_start(scribe: Scribe, observer: Observer) -> None:
    scribe.journal.open()
    scribe.journal.beat()
    record_machine(scribe)
    observer.redirected()  # First, so that the snapshot leaves `> train.log` out.
    observer.sources.save(scribe.handover.project, "project")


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
        settle_files(scribe, observer.places)
