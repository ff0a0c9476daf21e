"""Opens stored runs."""

import contextlib
import functools
import time
from collections.abc import Iterable

from ..model.content import FileList, file_list_of_manifest, load_file_list
from ..model.errors import FormatError, NewerFormatError
from ..model.events import Joined
from ..model.gap import Gap
from ..model.journal import Journal, JournalEntry
from ..model.manifest import Manifest, load_manifest
from ..model.named_tuple import NamedTuple
from ..model.run import Attempt, RunRecord
from ..model.setup import Input, Output, Source
from ..probes.process import liveness
from ..probes.project import find_store
from ..store import catalog
from ..store.journal import (
    ALIVE_FOR_S,
    last_modified,
    read_journals,
    read_trial_journals,
)
from ..store.labels import read_labels
from ..store.metrics import has_metrics
from ..store.objects import ObjectStore
from ..store.store import Store, attempt_folder, attempt_numbers
from .assemble.attempt import assemble


class StoredRun(NamedTuple):
    """A run, and its folder in a store."""

    run: RunRecord
    folder: str

    @property
    def objects(self) -> ObjectStore:
        return Store.of_run(self.folder).objects

    def attempt_folder(self, attempt: Attempt) -> str:
        return attempt_folder(self.folder, attempt.number)


def open_run(reference: str) -> StoredRun:
    """The run that an id, id prefix, name, `last`, `last~N`, folder or pack means."""
    return read_run(catalog.find_run(find_store(), unpacked(reference)))


def unpacked(reference: str) -> str:
    """The folder of a pack's run, which is unpacked if need be. Other references are unchanged."""
    if "/" in reference or "." in reference:
        from ..store import pack  # It is slow to import, and most references are no packs.

        if pack.is_pack(reference):
            return pack.open_pack(reference)
    return reference


def read_run(folder: str, *, with_files: bool = True) -> StoredRun:
    """Read the run in a folder. `with_files=False` is quicker, and skips the sources' manifests."""
    info, objects = catalog.read_info(folder), Store.of_run(folder).objects
    attempts, joins = [], []
    for number in attempt_numbers(folder) or [1]:
        path = attempt_folder(folder, number)
        journals = read_trial_journals(path) if info.trial else read_journals(path)
        if not journals:
            gap = Gap("damaged", "the whole attempt", f"{path} is missing or empty")
            journals = [Journal("", [JournalEntry(0.0, gap)])]
        joins += [join for journal in journals for join in journal.all(Joined)]
        attempt = assemble(
            number,
            journals,
            logging={j.name for j in journals if has_metrics(f"{path}/{j.name}")},
            is_alive=functools.partial(_is_alive, path),
            load_manifest=functools.partial(_load_manifest, objects)
            if with_files
            else lambda *_: None,
        )
        attempts.append(_with_saved_files(attempt, objects) if with_files else attempt)
    gaps = list(attempts[-1].gaps)
    info = read_labels(folder, gaps).applied_to(catalog.with_joined(info, joins))
    attempts[-1] = attempts[-1]._replace(gaps=tuple(gaps))
    return StoredRun(RunRecord(info, tuple(attempts)), folder)


def _is_alive(attempt: str, journal: Journal) -> bool:
    if (began := journal.began) is None:
        return False
    if began.pid_space == liveness.pid_space():
        return liveness.is_alive(began.pid, began.pid_start)
    silence_s = time.time() - last_modified(f"{attempt}/{journal.name}")
    return silence_s < ALIVE_FOR_S


def _load_manifest(objects: ObjectStore, source: Source, gaps: list[Gap]) -> Manifest | None:
    if source.manifest is None:
        return None
    try:
        return load_manifest(objects.get(source.manifest))
    except (FormatError, NewerFormatError) as error:
        gaps.append(Gap("source", f"the list of {source.name}'s files", str(error)))
        return None


def _with_saved_files(attempt: Attempt, objects: ObjectStore) -> Attempt:
    """Fills in the files of the saved folders among the inputs. A lost list stays empty."""

    def filled(item: Input) -> Input:
        with contextlib.suppress(FormatError, NewerFormatError):
            if item.manifest:
                return item._replace(saved_files=load_manifest(objects.get(item.manifest)))
        return item

    inputs = tuple(map(filled, attempt.setup.inputs))
    return attempt._replace(setup=attempt.setup._replace(inputs=inputs))


def files_in(item: Input | Output, objects: ObjectStore) -> FileList:
    """The files of a folder that was read or written. Empty if no list of them is at hand."""
    with contextlib.suppress(FormatError, NewerFormatError):
        if item.file_list:
            return load_file_list(objects.get(item.file_list))
        if isinstance(item, Input) and item.manifest and not item.listed_files:
            return file_list_of_manifest(load_manifest(objects.get(item.manifest)))
    return item.listed_files if isinstance(item, Input) else {}


def missing_content(stored: StoredRun) -> Iterable[Gap]:
    """A gap for each source and input of the last attempt whose saved bytes are gone."""
    attempt, has = stored.run.last, stored.objects.has
    for source in attempt.setup.sources:
        files = attempt.setup.manifests.get(source.path, {})
        if lost := [name for name, file in files.items() if file.kept and not has(file.hash)]:
            more = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
            yield Gap(
                "damaged",
                f"{source.name}/{lost[0]}{more}",
                "the saved content is missing from the store",
            )
    for item in attempt.setup.inputs:
        if item.kept and not has(item.manifest or item.fingerprint or ""):
            yield Gap("input", f"input {item.path}", "the saved content is missing from the store")
