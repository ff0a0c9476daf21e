"""Begins a run within a process, which then does what is otherwise a launcher's work."""

import sys

from ..model.errors import SamerunError, reason
from ..model.setup import JOB_START
from ..probes.process.rank import rank_from_torch
from ..probes.python.interpreter import launch_folder
from .core.launch_context import LaunchContext
from .core.sweep import SweepJob
from .files.whole_hashes import BackgroundHasher
from .hooks.dispatcher import Dispatcher
from .native import library, watcher
from .session.attempt import create_attempt
from .session.session import Session


def new_session(
    name: str | None,
    tags: tuple[str, ...],
    group: str | None,
    start_number: int,
    within_sweep: tuple[SweepJob, LaunchContext] | None,
    earlier_starts: int = 0,
) -> Session | None:
    """The job of a sweep is recorded as the command that launched it was to be.

    A notebook's run leaves the `earlier_starts`, those of earlier cells, out of its number.
    """
    job, sweep = within_sweep or (None, None)
    start_number = JOB_START if job else start_number
    context = create_attempt(
        name,
        tags,
        job.command if job else tuple(sys.orig_argv),
        group=group,
        cwd=job.cwd if job else launch_folder(),
        rank_info=rank_from_torch(),
        start_number=start_number,
    )
    if context is None:
        return None
    if sweep:
        context = context._replace(fingerprint_every=sweep.fingerprint_every, scrape=sweep.scrape)
    own_number = start_number if job else start_number - earlier_starts
    return Session(context, "process", start_number=own_number, job=job)


def watch_native_files(session: Session, dispatcher: Dispatcher) -> None:
    try:
        log = watcher.new_log(session.writer)
        session.closers.append(lambda: watcher.remove_log(log))
        library.attach(log.folder)
    except (SamerunError, OSError) as error:
        session.writer.sees_native_files = False
        watcher.note_unwatched(session.writer, reason(error))
        return
    session.writer.sees_native_files = True
    session.closers.append(watcher.NativeWatcher(log, session.writer, dispatcher.paused).close)


def hash_in_background(session: Session, dispatcher: Dispatcher) -> None:
    hasher = session.router.data.hasher
    session.closers.append(BackgroundHasher(session.writer, hasher, dispatcher.paused).close)
