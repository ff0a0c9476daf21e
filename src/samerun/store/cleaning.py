"""Removes runs, and what no run needs. It is safe beside recorders, and safe to kill.

Everything is renamed before it is deleted, so that no reader ever sees part of it.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator

from ..model.codec import loads
from ..model.errors import FormatError, NewerFormatError
from ..model.manifest import load_manifest
from ..model.named_tuple import NamedTuple
from . import trial_index
from .files import PARTIAL, REMOVED, list_folder, read_whole
from .journal import JOURNAL
from .rendezvous import orphans
from .store import RUN_FILE, Store, attempt_folder, is_merged


class Garbage(NamedTuple):
    #: Objects that no run refers to. Manifests are first, since their presence vouches for files.
    objects: list[str]
    #: What a killed writer or a killed removal left.
    leftovers: list[str]
    size_bytes: int
    #: Objects that no run refers to either, but that were used too lately to be sure.
    spared_bytes: int


def size_of(path: str) -> int:
    """The size of a file, or of a folder's files, in bytes. Links are not followed."""
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    total = 0
    for file in _files_in(path) if is_folder else [path]:
        with contextlib.suppress(OSError):
            total += os.lstat(file).st_size
    return total


def remove(path: str) -> None:
    """Remove a run's folder, or a leftover. Of a link, only the link goes."""
    renamed = os.path.join(os.path.dirname(path), f".{os.urandom(6).hex()}{REMOVED}")
    with contextlib.suppress(FileNotFoundError):
        os.rename(path, renamed)
        if os.path.isdir(renamed) and not os.path.islink(renamed):
            shutil.rmtree(renamed)
        else:
            os.unlink(renamed)


def find_garbage(store: Store, before: float) -> Garbage:
    """The objects and leftovers that no run needs, and that were last touched before `before`."""
    stamps, aside, leftovers = {}, set(), []
    for path in _files_in(store.objects.path):
        with contextlib.suppress(FileNotFoundError):
            status, name = os.lstat(path), "".join(path.split("/")[-2:])
            if re.fullmatch(r"[0-9a-f]{64}", name):
                stamps[name] = status
            elif status.st_mtime < before and path.endswith((PARTIAL, REMOVED)):
                leftovers.append(path)
            aside.update(re.findall(rf"^([0-9a-f]{{64}}){REMOVED}$", name))
    referred = set()
    for folder in _folders_in(store.runs):
        is_unfinished = (folder.endswith(PARTIAL) or not list_folder(folder)) and _is_older(
            folder, before
        )
        is_orphan = is_merged(folder) and not os.path.exists(attempt_folder(folder, 1))
        if folder.endswith(REMOVED) or is_unfinished or is_orphan:
            leftovers.append(folder)
        else:
            referred.update(_hashes_in(store, folder))
    stale_jobs = orphans(store, lambda run_id: not os.path.isdir(os.path.join(store.runs, run_id)))
    leftovers += (p for p in (*stale_jobs, *trial_index.orphans(store)) if _is_older(p, before))
    store.objects.put_back(aside & referred)  # First the manifests, which name the rest.
    needed = _with_manifest_files(store, referred)
    store.objects.put_back(aside & needed)
    recent = _with_manifest_files(
        store, {n for n, s in stamps.items() if s.st_mtime >= before} - needed
    )
    unused = sorted(
        stamps.keys() - needed - recent, key=lambda n: not store.objects.may_be_manifest(n)
    )
    size = sum(stamps[name].st_size for name in unused) + sum(map(size_of, leftovers))
    return Garbage(
        unused, leftovers, size, sum(stamps[n].st_size for n in (recent - needed) & stamps.keys())
    )


def collect(store: Store, garbage: Garbage, before: float) -> None:
    """Delete the garbage, except an object that was reused since, and the files that it lists."""
    reused: set[str] = set()
    for name in garbage.objects:
        if name not in reused and not store.objects.discard(name, before):
            reused |= _with_manifest_files(store, {name})
    for path in garbage.leftovers:
        remove(path)


def _is_older(path: str, before: float) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return os.lstat(path).st_mtime < before
    return False


def _files_in(folder: str) -> Iterator[str]:
    return (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _folders_in(folder: str) -> list[str]:
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        return [entry.path for entry in entries if entry.is_dir()]
    return []


def _hashes_in(store: Store, run: str) -> set[str]:
    """Read as plain text, so that a damaged line or an unknown event still keeps its objects."""

    def refuse(error: OSError) -> None:  # What a run that cannot be read needs is not known.
        if not isinstance(error, FileNotFoundError):
            raise error

    found = set()
    for parent, _, names in os.walk(run, onerror=refuse):
        for path in (os.path.join(parent, name) for name in names if name in (RUN_FILE, JOURNAL)):
            try:
                content = read_whole(path)
                loads(content.partition(b"\n")[0])
            except FileNotFoundError:  # The run is being removed.
                continue
            except FormatError:
                pass
            except NewerFormatError as error:
                raise NewerFormatError(f"{path} was {error}") from None
            text = content.decode("ascii", "replace")
            found.update(re.findall(r"[0-9a-f]{64}", text))
            for manifest in re.findall(r'"manifest":"([0-9a-f]{64})"', text):
                _check_manifest(store, manifest, os.path.basename(run))
    return found


def _check_manifest(store: Store, name: str, run_id: str) -> None:
    try:
        if store.objects.has(name):
            store.objects.get(name)
    except FormatError as error:
        problem = f"{error}, so what run {run_id} needs is not known"
        raise FormatError(f"{problem}; restore that file, or remove the run") from None


def _with_manifest_files(store: Store, names: set[str]) -> set[str]:
    found = set(names)
    for name in (name for name in names if store.objects.may_be_manifest(name)):
        with contextlib.suppress(FormatError, NewerFormatError):  # A user's own JSON, then.
            found.update(file.hash for file in load_manifest(store.objects.get(name)).values())
    return found
