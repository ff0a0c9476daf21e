"""Which runs a store holds, and which one a user means."""

import contextlib
import os
import re

from ..model.codec import decode, loads
from ..model.errors import FormatError, NewerFormatError, SamerunError, reason
from ..model.events import Began, Joined, RunInfo
from ..model.gap import Gap
from ..model.named_tuple import NamedTuple
from .files import read_whole
from .journal import read_journals
from .labels import read_labels
from .store import (
    RUN_FILE,
    Store,
    attempt_folder,
    attempt_numbers,
    current_user,
    is_merged,
    run_folder_of,
)

_LAST = re.compile(r"last(?:~(\d{1,9}))?")
_STRICT_PREFIX_LENGTH = 4


class ListedRun(NamedTuple):
    folder: str
    info: RunInfo
    #: When its latest attempt began.
    started: float


def read_info(folder: str) -> RunInfo:
    path = os.path.join(folder, RUN_FILE)
    try:
        return decode(RunInfo, loads(read_whole(path)))
    except OSError as error:
        raise FormatError(f"{path} cannot be read: {error.strerror}") from None
    except FormatError as error:
        raise FormatError(f"{path} is damaged: {error}") from None
    except NewerFormatError as error:
        raise NewerFormatError(f"{path} was {error}") from None


def with_joined(info: RunInfo, joins: list[Joined]) -> RunInfo:
    """Add what scripts gave to `start`. A name from the command line wins."""
    name = info.name or next((join.name for join in joins if join.name), None)
    tags = dict.fromkeys([*info.tags, *(tag for join in joins for tag in join.tags)])
    group = info.group or next((join.group for join in joins if join.group), None)
    return info._replace(name=name, tags=tuple(tags), group=group)


def list_runs(store: Store, gaps: list[Gap], *, trials: bool = False) -> list[ListedRun]:
    """The runs that can be read, most recently started first. The others are added to `gaps`."""
    found = (listed_run(folder, gaps) for folder in run_folders(store).values())
    runs = (run for run in found if run and (trials or not run.info.trial))
    return sorted(runs, key=lambda run: run.started, reverse=True)


def listed_run(folder: str, gaps: list[Gap]) -> ListedRun | None:
    """None if the run has become part of another, or cannot be read, which is a gap."""
    try:
        info = read_info(folder)
        return ListedRun(folder, info, _resume_time(folder) or info.created)
    except SamerunError as error:
        if not is_merged(folder):
            gaps.append(Gap("damaged", f"run {os.path.basename(folder)}", str(error)))
        return None


def run_folders(store: Store) -> dict[str, str]:
    """Each run's folder by its id. `others` are listed first, so a moving run is not missed."""
    stores = (*store.others, store)
    return {name: os.path.join(one.runs, name) for one in stores for name in _run_ids(one)}


def _run_ids(store: Store) -> list[str]:
    try:
        with os.scandir(store.runs) as entries:
            return sorted(e.name for e in entries if e.is_dir() and not e.name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise SamerunError(f"the store cannot be read: {reason(error)}") from None


def _resume_time(folder: str) -> float | None:
    numbers = attempt_numbers(folder)
    if len(numbers) < 2:
        return None
    journals = read_journals(attempt_folder(folder, numbers[-1]), [Began])
    return min((journal.began.time for journal in journals if journal.began), default=None)


def name_of(run: ListedRun) -> str | None:
    if name := read_labels(run.folder, []).name or run.info.name:
        return name
    for number in attempt_numbers(run.folder):
        journals = read_journals(attempt_folder(run.folder, number), [Joined], "process")
        joins = [join for journal in journals for join in journal.all(Joined)]
        if name := with_joined(run.info, joins).name:
            return name
    return None


def newest_named(store: Store, name: str) -> str | None:
    """The folder of the newest run that has this very name."""
    return next((run.folder for run in list_runs(store, []) if name_of(run) == name), None)


def find_run(store: Store, reference: str, *, strict: bool = False) -> str:
    """The folder of the run that an id, name, `last`, `last~N`, id prefix or path means.

    A name that several runs have means the newest. `strict` refuses that, and a prefix so short
    that it may have been meant as a name.
    """
    ids = run_folders(store)
    if reference in ids and is_merged(folder := ids[reference]):
        return run_folder_of(os.path.realpath(attempt_folder(folder, 1)))
    if reference in ids:
        return ids[reference]
    is_run_folder = os.path.isfile(os.path.join(reference, RUN_FILE))
    if is_run_folder and "/" in reference:
        return os.path.realpath(reference)
    unreadable: list[Gap] = []
    runs = list_runs(store, unreadable)
    if match := _LAST.fullmatch(reference):
        return _nth_last(store, runs, int(match[1] or 0), unreadable)
    named = (run for run in runs if name_of(run) == reference)
    if newest := next(named, None):
        if strict and (others := [run.info.id for run in named]):
            shown = ", ".join([newest.info.id, *others][:10])
            raise SamerunError(f"{len(others) + 1} runs are named {reference!r}; give ids: {shown}")
        return newest.folder
    is_long_enough = len(reference) >= (_STRICT_PREFIX_LENGTH if strict else 1)
    prefixed = [name for name in ids if is_long_enough and name.startswith(reference)]
    if len(prefixed) > 1:
        shown = ", ".join(prefixed[:5]) + (", …" if len(prefixed) > 5 else "")
        raise SamerunError(f"{reference!r} is ambiguous: it begins {shown}; give more of the id")
    if prefixed:
        return ids[prefixed[0]]
    if is_run_folder and reference:
        return os.path.realpath(reference)
    if "/" in reference and os.path.exists(reference):
        raise SamerunError(f"{reference} is not a run's folder: it has no {RUN_FILE}")
    if "/" in reference or reference.lower().endswith((".json", ".zip")):
        raise SamerunError(f"no run or file {reference!r}; `samerun ls` lists the runs")
    raise SamerunError(
        f"no run {reference!r} in {store.path}; `samerun ls` lists the runs"
        + _unreadable_note(unreadable)
    )


def _nth_last(store: Store, runs: list[ListedRun], back: int, unreadable: list[Gap]) -> str:
    user = current_user()
    mine = [run for run in runs if run.info.user == user]
    if back < len(mine):
        _refuse_newer_formats(store, {run.folder for run in runs}, mine[back].started)
        return mine[back].folder
    if mine:
        problem = f"last~{back} needs {back + 1} runs, and {store.path} has {len(mine)} of yours"
    elif runs:
        problem = f"none of the runs in {store.path} is yours, so there is no `last`; give an id"
    else:
        problem = f"no runs in {store.path}; record one with `samerun run -- COMMAND`"
    raise SamerunError(problem + _unreadable_note(unreadable))


def _refuse_newer_formats(store: Store, readable: set[str], since: float) -> None:
    """Counting past a later run that only a newer samerun reads would answer for the wrong run."""
    for folder in {*run_folders(store).values()} - readable:
        with contextlib.suppress(OSError, FormatError):
            if os.stat(os.path.join(folder, RUN_FILE)).st_mtime > since:
                read_info(folder)


def _unreadable_note(unreadable: list[Gap]) -> str:
    return f" ({len(unreadable)} cannot be read: {unreadable[0].why})" if unreadable else ""
