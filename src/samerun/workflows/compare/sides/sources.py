"""One side's files: its ref's, and those of the user's other folders that it depends on."""

import contextlib
import functools
import os
import shutil
from collections.abc import Sequence
from typing import Any

from ....config.suite_file import PYPROJECT_FILE
from ....config.toml import load_toml
from ....git.checkout import SharedClone, check_out, missing_submodules, repository_urls
from ....git.refs import WORKING_TREE, Ref
from ....model.errors import SamerunError
from ....model.gap import Gap
from ....model.manifest import content_hash, hash_bytes
from ....model.named_tuple import NamedTuple
from ....model.paths import is_within
from ....model.progress import SILENT, OnceItIsSlow, Progress
from ....model.setup import Source
from ....probes.command import ProbeError
from ....probes.system_files import file_behind
from ....redaction.redactor import Redactor
from ....snapshot.data import KEEP_BYTES
from ....snapshot.hasher import COMMAND_LIMIT_S, Deadline, FileStatus, Hasher, hash_limit_s
from ....snapshot.source import Snapshot
from ....store.files import read_whole
from ....store.objects import ObjectStore
from ....store.store import Store
from ..cache.key import split_content, without_suite
from .generated_files import SourceTree


class Project(NamedTuple):
    """The user's checkout, and what both sides share."""

    root: str
    store: Store
    #: Where files are saved: the store's own, or none for a plan.
    objects: ObjectStore
    variables: dict[str, str]
    redactor: Redactor
    progress: Progress = SILENT


class _Unindexed(ObjectStore):
    """For a checkout that is made anew each time, of which an index would only be litter."""

    is_persistent = False


class SideSources:
    """Its sources keep the user's paths, so that runs of either side diff like any others.

    The side's own copy of the path `P` is `copy_root + P`.
    """

    def __init__(self, text: str, ref: Ref, project: Project, folder: str) -> None:
        self.ref, self.project, self.folder = ref, project, folder
        self.label = project.redactor.url(text)
        self.name = "the working tree" if ref == Ref(WORKING_TREE) else self.label
        self.copy_root = f"{folder}/root"
        self.sources: dict[str, Source] = {}
        self.trees: dict[str, SourceTree] = {}
        self.gaps: list[Gap] = []
        root = project.root
        #: Where its files can be read.
        self.checkout = root if ref == Ref(WORKING_TREE) else self.copy_root + root
        source, gaps = Source(os.path.basename(root), "project", root), list[Gap]()
        try:
            if self.checkout == root:
                self.add_source(source)
                self._add_missing_submodules(gaps)
            else:
                clone = check_out(root, ref, self.checkout, OnceItIsSlow(project.progress))
                clone.add_submodules(repository_urls(root, ref), gaps)
                self.add_source(source, self.checkout)
        except ProbeError as error:
            problem = project.redactor.text(str(error))
            raise SamerunError(f"{self.name} cannot be checked out: {problem}") from None
        self.gaps += (gap._replace(why=project.redactor.text(gap.why)) for gap in gaps)
        #: The project's files, before any build or `prepare`.
        self.manifest = self.trees[root].manifest

    @property
    def source(self) -> Source:
        return self.sources[self.project.root]

    @property
    def generated_paths(self) -> tuple[str, ...]:
        """The files and folders that a build or `prepare` has made or changed in the project."""
        tree, before = self.trees[self.project.root], self.manifest
        saved = (
            n for n, file in tree.manifest.items() if n not in before or before[n].hash != file.hash
        )
        return *saved, *(name for name in tree.linked if name not in before or before[name].kept)

    def add_source(self, source: Source, place: str | None = None) -> None:
        """Take a folder in as it is now, unless it lies within one that is."""
        if not any(is_within(source.path, path) for path in self.sources):
            found, self.trees[source.path] = self._snapshot(source, place or source.path)
            self.sources[source.path] = found._replace(path=source.path)

    def _snapshot(self, source: Source, place: str) -> tuple[Source, SourceTree]:
        project, objects = self.project, self.project.objects
        if objects.is_persistent and place != source.path:
            objects = _Unindexed(objects.path)
        source_there, progress = source._replace(path=place), OnceItIsSlow(project.progress)
        snapshot = Snapshot(
            source_there, project.store, objects, project.redactor, progress=progress
        )
        if snapshot.source.manifest is None:
            raise SamerunError(f"the files of {source.name} were {snapshot.gaps[-1].why}")
        answers = {file_behind(descriptor) for descriptor in (1, 2)}  # `compare > answer.json`
        manifest = {n: f for n, f in snapshot.manifest.items() if f"{place}/{n}" not in answers}
        self.gaps += snapshot.gaps
        unsaved = {name: f"{place}/{name}" for name, file in manifest.items() if not file.kept}
        return snapshot.source, SourceTree(manifest, unsaved)

    def _add_missing_submodules(self, gaps: list[Gap]) -> None:
        """A ref gets its submodules, and so must a working tree that was cloned without."""
        root = self.project.root
        if not missing_submodules(root):
            return
        copy, tree = self.copy_of(root), self.trees[root]
        clone = SharedClone(copy, root, OnceItIsSlow(self.project.progress))
        for path in clone.add_submodules(repository_urls(root, self.ref), gaps):
            inner = self._snapshot(Source(path, "project", root), f"{copy}/{path}")[1]
            tree.manifest.update((f"{path}/{name}", file) for name, file in inner.manifest.items())
            tree.linked.update((f"{path}/{name}", place) for name, place in inner.linked.items())

    def copy_of(self, path: str) -> str:
        """A source's copy, for an installer to build in."""
        source, copy = self.sources[path], self.copy_root + path
        if os.path.exists(copy):
            return copy
        os.makedirs(copy)
        if source.commit and not source.subdirectory:
            SharedClone(copy, path).set_head(source.commit)
        for name, file in self.trees[path].manifest.items():
            os.makedirs(os.path.dirname(f"{copy}/{name}"), exist_ok=True)
            if file.kept:
                shutil.copy(f"{path}/{name}", f"{copy}/{name}", follow_symlinks=False)
            else:
                os.symlink(f"{path}/{name}", f"{copy}/{name}")
        return copy

    @functools.cached_property
    def pyproject(self) -> dict[str, Any]:
        return _pyproject(self.checkout)

    def content_hash(self, path: str, ignore: Sequence[str]) -> str:
        """Of a source, less the files that the suite ignores and the suite itself."""
        tree = self.trees[path]
        counted, _ = split_content(tree.manifest, ignore)
        for name in counted.keys() & tree.linked.keys():
            counted[name] = counted[name]._replace(hash=self._hash_of_unsaved(tree.linked[name]))
        settings = without_suite(self.pyproject if path == self.project.root else _pyproject(path))
        return hash_bytes((content_hash(counted) + settings).encode())

    def _hash_of_unsaved(self, path: str) -> str:
        """A snapshot has only samples of a large file, and nothing of one such as `.env`."""
        with contextlib.suppress(OSError):
            if (status := FileStatus.of(os.stat(path))).size <= KEEP_BYTES:
                return hash_bytes(self.project.redactor.content(read_whole(path)))
            whole = Hasher().hash_file(path, status, Deadline(hash_limit_s(COMMAND_LIMIT_S)))
            return whole or status.stamp
        return ""


def _pyproject(folder: str) -> dict[str, Any]:
    if not os.path.isfile(path := os.path.join(folder, PYPROJECT_FILE)):
        return {}
    try:
        return load_toml(read_whole(path), PYPROJECT_FILE)
    except SamerunError:  # Whatever needs the file will say so.
        return {"unreadable": hash_bytes(read_whole(path))}
