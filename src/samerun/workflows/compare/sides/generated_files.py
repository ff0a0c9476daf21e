"""What a build or a `prepare` command has left in a copy of a source, for all Trials to have."""

import itertools
import os
import stat
from collections.abc import Callable, Container, Iterator

from ....model.manifest import File, Manifest, hash_bytes
from ....model.named_tuple import NamedTuple
from ....model.paths import path_and_parents
from ....probes.system_files import names_in
from ....redaction.redactor import Redactor
from ....snapshot.data import KEEP_BYTES, KEEP_FOLDER_FILES, KEEP_TOTAL_BYTES
from ....snapshot.file_hash import walk_files
from ....store.files import read_whole
from ....store.objects import ObjectStore


class SourceTree(NamedTuple):
    """A source as Trials get it. Paths are relative to it."""

    manifest: Manifest
    #: What is too large to save, with where it lies; and folders, which may be empty.
    linked: dict[str, str] = {}
    folders: tuple[str, ...] = ()


class GeneratedFiles:
    """Small files are saved, so that each Trial's record can be replayed by itself."""

    def __init__(self, objects: ObjectStore, redactor: Redactor) -> None:
        self._objects, self._redactor, self._room_bytes = objects, redactor, KEEP_TOTAL_BYTES

    def added_to(
        self, tree: SourceTree, copy: str, is_passed_over: Callable[[str], object]
    ) -> SourceTree:
        """The tree as it has become in `copy`, apart from the paths that it `is_passed_over`."""
        known = {
            folder for name in tree.manifest for folder in path_and_parents(os.path.dirname(name))
        }
        manifest = {n: f for n, f in tree.manifest.items() if not f.kept or is_passed_over(n)}
        linked, folders = dict(tree.linked), list(tree.folders)
        for name, status in _walk(copy, "", known, lambda n: is_passed_over(n) or n in tree.linked):
            path = os.path.join(copy, name)
            if status is not None and stat.S_ISDIR(status.st_mode):
                folders.append(name)
            elif status and (file := self._saved(path, status, tree.manifest.get(name))):
                manifest[name] = file
            else:
                linked[name] = path
        return SourceTree(manifest, linked, tuple(folders))

    def _saved(self, path: str, status: os.stat_result, before: File | None) -> File | None:
        size = status.st_size
        if size > min(KEEP_BYTES, self._room_bytes) and not (before and before.size == size):
            return None
        is_link = stat.S_ISLNK(status.st_mode)
        content = os.fsencode(os.readlink(path)) if is_link else read_whole(path)
        if before and before.kept and hash_bytes(content) == before.hash:
            return before._replace(mode=status.st_mode)
        if (
            self._redactor.is_credential_file(path)
            or self._redactor.content(content, path) != content
        ):
            return None
        self._room_bytes -= size
        return File(status.st_mode, size, self._objects.put(content))


def _walk(
    top: str, folder: str, known: Container[str], is_passed_over: Callable[[str], object]
) -> Iterator[tuple[str, os.stat_result | None]]:
    """Each file, link and new folder. A new folder of very many files comes whole, with None."""
    for entry in names_in(os.path.join(top, folder)):
        name = os.path.join(folder, entry)
        if entry in (".git", "__pycache__") or is_passed_over(name):
            continue
        status = os.lstat(path := os.path.join(top, name))
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield name, status
        elif name in known:
            yield from _walk(top, name, known, is_passed_over)
        elif next(itertools.islice(walk_files(path), KEEP_FOLDER_FILES, None), None):
            yield name, None
        elif stat.S_ISDIR(status.st_mode):
            yield name, status
            yield from _walk(top, name, known, is_passed_over)
