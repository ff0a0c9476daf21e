"""Records the data behind the cache of Hugging Face `datasets`. A hit opens no source file."""

import os
from types import ModuleType
from typing import Any

from ...model.events import LibraryCache
from ...model.hf_cache import Revision
from ...model.library_files import is_map_result
from ...model.manifest import hash_bytes
from ...model.setup import DerivedData
from ...snapshot.file_hash import sample_file
from ..core.patching import Patch, call_before
from ..files.collapse import COLLAPSE_ABOVE
from ..session.session import Session
from . import RecorderApi

#: Derived data can be huge, and the script waits. So many files of it are sampled, each so often.
_SAMPLED_FILES = _SAMPLES = 16


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def on_load(self: Any, *_: Any, **__: Any) -> None:
        recorder.dispatcher.dispatch(_note_builder, self)

    def on_open(filename: Any = None, *_: Any, **__: Any) -> None:
        recorder.dispatcher.dispatch(_note_map_result, filename)

    def patch_builder(module: ModuleType) -> None:
        module.DatasetBuilder.as_dataset = call_before(module.DatasetBuilder.as_dataset, on_load)

    def patch_dataset(module: ModuleType) -> None:
        module.Dataset.from_file = staticmethod(call_before(module.Dataset.from_file, on_open))

    return {"datasets.builder": patch_builder, "datasets.arrow_dataset": patch_dataset}


def _note_builder(session: Session, builder: Any) -> None:
    """A builder's files lie in ROOT/NAME/CONFIG/VERSION/HASH, whether or not this run made them."""
    root, folder = os.path.abspath(builder._cache_dir_root), os.path.abspath(builder.cache_dir)
    if not os.path.isdir(folder):  # The library is about to say so.
        return
    name, config, *_ = os.path.relpath(folder, root).split("/")
    paths = (f"{folder}/{file}" for file in sorted(os.listdir(folder)))
    prepared = [
        path for path in paths if path.endswith((".arrow", ".json")) and not is_map_result(path)
    ]
    data_files = builder.config.data_files or {}
    sources = [_local_path(file) for files in data_files.values() for file in files]

    # An archive stands for what was unpacked from it.
    _note_cache(session, os.path.abspath(f"{builder._cache_downloaded_dir}/extracted"), [])
    if builder.repo_id:  # Offline, the library looks through all configs and revisions.
        revision = Revision(f"hf://datasets/{builder.repo_id}", builder.hash)
        _note_download(session, f"{root}/{name}", prepared, revision)
    elif None in sources:
        _note_download(session, f"{root}/{name}/{config}", prepared)
    else:
        _note_local(session, f"{root}/{name}/{config}", prepared, list(filter(None, sources)))


def _local_path(data_file: object) -> str | None:
    """None for a remote file. One within an archive is spelled `zip://FILE::ARCHIVE`."""
    path = str(data_file).rpartition("::")[2].removeprefix("file://")
    return None if "://" in path else os.path.abspath(path)


def _note_download(
    session: Session, cache: str, prepared: list[str], revision: Revision | None = None
) -> None:
    """Of remote data, the prepared files are all that a later run has, so they are the inputs."""
    _note_cache(session, cache, prepared, revision)
    for path in prepared:
        session.router.data.note_read(path, "elsewhere", is_download=True)


def _note_local(session: Session, cache: str, prepared: list[str], sources: list[str]) -> None:
    _note_cache(session, cache, sources)
    for path in sources:
        session.router.note_read(path)
    name = "/".join(cache.split("/")[-2:])
    is_reused = _note_derived(session, name, [path for path in prepared if path.endswith(".arrow")])
    if is_reused and not sources:  # A generator or a query made it.
        why = "it did not run, since `datasets` had its result; name its data with --input"
        session.writer.add_gap("unseen-input", f"files read by the code that made {name}", why)


def _note_cache(
    session: Session, cache: str, sources: list[str], revision: Revision | None = None
) -> None:
    listed = sources if len(sources) <= COLLAPSE_ABOVE else [os.path.commonpath(sources)]
    session.router.classifier.add(cache, "ignored")
    session.writer.add(LibraryCache(cache, tuple(listed), revision))


def _note_map_result(session: Session, file: object) -> None:
    if isinstance(file, str) and is_map_result(file) and os.path.isfile(file):
        _note_derived(session, os.path.basename(file), [file])


def _note_derived(session: Session, name: str, files: list[str]) -> bool:
    """Returns whether an earlier run made them."""
    sampled = {path: os.stat(path) for path in files[:: len(files) // _SAMPLED_FILES + 1]}
    hashes = (sample_file(path, status.st_size, _SAMPLES) for path, status in sampled.items())
    is_reused = any(status.st_mtime < session.writer.context.started for status in sampled.values())
    session.writer.add(DerivedData(name, hash_bytes(" ".join(hashes).encode()), is_reused))
    return is_reused
