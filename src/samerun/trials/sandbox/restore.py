"""Lays out a Setup's sources and inputs beneath a Trial's root.

What the store has is written from there. Other data is linked to where it lies, or copied if the
run writes to it. Links are made last, so that nothing is ever written through one.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterator

from ...model.change import Change
from ...model.content import DIFFERENT, UNPROVED, Match
from ...model.dotenv import format_dotenv
from ...model.errors import BuildError, SamerunError, reason
from ...model.gap import Gap
from ...model.manifest import File, Manifest, content_hash, dump_manifest
from ...model.paths import absolute, is_code, is_within, path_and_parents, relative
from ...model.progress import Progress
from ...model.setup import Input, Source
from ...probes.system_files import names_in
from ...redaction.redactor import Redactor
from ...snapshot.data import InputReader, added_since_listing, make_output_filter
from ...snapshot.file_hash import fingerprint_file, sample_file
from ...snapshot.hasher import current_version
from ...snapshot.source import SOURCE_SAMPLES
from ...store.files import read_whole
from ...store.objects import NullObjectStore
from ...store.store import Store
from ..trial import Trial
from .dotenv import restored_dotenv
from .file_times import date_restored_files
from .git_stub import add_repository
from .path_map import PathMap
from .saved_files import SavedFiles, write_file

_NEVER_LINKED = frozenset({".git", ".samerun", "__pycache__"})
_AS_FOR_THE_CACHE = "some have changed since, so the trial got them as they were then"


class FileRestorer:
    """Paths are the Setup's, unless a name says that they are a `copy`."""

    def __init__(
        self, trial: Trial, path_map: PathMap, contents: SavedFiles, redactor: Redactor
    ) -> None:
        self._trial, self._setup, self._path_map = trial, trial.setup, path_map
        self._contents, self._redactor = contents, redactor
        project = trial.setup.project
        self._project = project.path if project else "/"
        #: The files that are to be found outside the store, each with its name for messages.
        self._unsaved: dict[str, tuple[str, File]] = {}
        self.unrestored: list[Change] = []
        self.gaps: list[Gap] = []
        #: The links into the user's project that give way to a copy when they are written to.
        self.linked: list[str] = []
        #: The copies of folders that have been made, and have no link on the way to them.
        self._real_folders: set[str] = set()

    def build(self, progress: Progress) -> tuple[Source, ...]:
        """Returns the sources, with the lists of files that they have here."""
        path_map, sources = self._path_map, self._setup.sources
        total, done = sum(map(len, self._setup.manifests.values())), 0
        for source in sorted(sources, key=lambda source: source.path):  # An inner one wins.
            add_repository(source, path_map)
            for _ in self._write_source(source):
                progress.update("Restoring files", done := done + 1, total)
        progress.update("Putting inputs in place")
        for path, item in path_map.inputs.items():
            if path not in self._trial.inputs:
                self._write_input(path, item)
        for folder in (*path_map.output_folders, self._setup.cwd or self._project):
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                os.makedirs(path_map.copy_of(folder), exist_ok=True)
        self._link_all()
        date_restored_files(self._setup, path_map)
        if run_began := self._trial.unread_files_before:
            self._add_files_behind_inputs(run_began)
        # No hook saw what the cells read before their run began.
        if self._trial.sees_whole_project or (self._setup.cells and self._setup.start_number):
            self._link_the_rest(self._project)
        for folder in self._setup.folders:
            if (copy := self._make_parent(folder)) and not os.path.lexists(copy):
                os.mkdir(copy)
        for done, (path, item) in enumerate(path_map.inputs.items()):
            progress.update("Checking inputs", done, len(path_map.inputs))
            self._check_input(path, item)
        self._check_unsaved()
        return tuple(map(self._as_restored, sources))

    def _write_source(self, source: Source) -> Iterator[None]:
        if (manifest := self._setup.manifests.get(source.path)) is None:
            raise BuildError(f"the files of {source.name} are not in the store")
        os.makedirs(self._path_map.copy_of(source.path), exist_ok=True)
        for name, file in manifest.items():
            path = absolute(name, source.path)
            is_own = path not in self._trial.inputs
            if is_own and path not in self._path_map.links and not self._write_saved(path, file):
                self._unsaved[path] = f"{source.name}/{name}", file
            yield

    def _write_saved(self, path: str, file: File) -> bool:
        content = self._contents.get(file.hash) if file.kept and file.kind != "link" else None
        if content is not None and (copy := self._make_parent(path)):
            write_file(copy, content, file.mode)
        return content is not None

    def _write_input(self, path: str, item: Input) -> None:
        copy = self._path_map.copy_of(path)
        if item.files is not None:
            for name, file in (self._contents.manifest(item.manifest) or {}).items():
                inner = self._path_map.resolved(absolute(name, path))
                is_there = os.path.exists(self._path_map.copy_of(inner))
                if not is_there and not self._write_saved(inner, file):
                    self._unsaved[inner] = relative(inner, self._project), file
            return
        if item.settings:
            self._write_dotenv(path, item)
            return
        mode = os.stat(copy).st_mode if os.path.exists(copy) else 0o644
        if self._write_saved(path, File(mode, item.size, item.fingerprint or "", item.kept)):
            self._unsaved.pop(path, None)
        elif item.rewritten and not os.path.exists(copy):
            self._link_or_copy(path, self._where(path), by_copy=True)

    def _write_dotenv(self, path: str, item: Input) -> None:
        dotenv = restored_dotenv(item, self._where(path))
        if dotenv.must_be_written and (copy := self._make_parent(path)):
            write_file(copy, format_dotenv(dotenv.settings))
            self._unsaved.pop(path, None)

    def dotenv_secrets(self) -> dict[str, str]:
        """The variables that a `.env` file which has to be written anew no longer has."""
        secrets: dict[str, str] = {}
        for path, item in self._path_map.inputs.items():
            if item.settings and path not in self._trial.inputs:
                dotenv = restored_dotenv(item, self._where(path))
                secrets.update(dotenv.secrets if dotenv.must_be_written else {})
        return secrets

    def _link_all(self) -> None:
        path_map = self._path_map
        for path, place in sorted(self._trial.inputs.items()):
            is_rewritten = path in path_map.inputs and path_map.inputs[path].rewritten
            self._link_or_copy(path, place, by_copy=is_rewritten)
        for path, (_, file) in self._unsaved.items():  # Code must not run from the user's folder.
            is_run = is_code(path) or path.endswith(".so")
            if file.kind == "link" and os.path.islink(place := self._where(path)):
                path_map.links[path] = os.readlink(place)
            else:
                self._link_or_copy(path, self._where(path), by_copy=is_run)
        for path, item in sorted(path_map.inputs.items()):
            is_saved = item.kept and os.path.exists(path_map.copy_of(path))
            if is_saved or path in self._trial.inputs:
                continue
            if item.names_only:
                self._restore_listed_folder(path, item)
            else:
                self._link_or_copy(path, self._where(path))
        setup = self._setup
        program = absolute(setup.command[0], setup.cwd or "/")
        if "/" in setup.command[0] and path_map.is_in_a_source(program) and os.path.isfile(program):
            self._link_or_copy(
                program, program
            )  # A compiled one is not saved, unless git tracks it.
        for link in path_map.links:
            self._restore_link(link)
        for folder in sorted(path_map.moved):
            if any(is_within(path, folder) for path in (*path_map.sources, *path_map.inputs)):
                self._fill(folder, folder, self._setup.time)
            elif os.path.isdir(os.path.dirname(folder)):
                self._make_parent(folder)

    def _restore_listed_folder(self, folder: str, listing: Input) -> None:
        """Leaves out what came after the run had listed it, such as a checkpoint to resume from."""
        place = self._where(folder)
        added = added_since_listing(place, listing)
        is_link = folder in self._path_map.links
        if added is None or is_link or (listing.files and not added):
            self._link_or_copy(folder, place)
        elif copy := self._make_parent(folder):
            with contextlib.suppress(FileExistsError):
                os.mkdir(copy)
            self._fill(folder, place, without=added)

    def _add_files_behind_inputs(self, run_began: float) -> None:
        """A loader may look for them, or read them again since its cache counts for one path only.

        A file that was there before the run, and is there now, was most likely there in between.
        """
        behind = self._trial.files_behind_inputs
        for item in self._setup.inputs:
            for path, saved in behind.get(item.identity or "", ()):
                copy = self._path_map.copy_of(path)
                if is_code(path) or os.path.lexists(copy) or not os.path.isfile(path):
                    continue
                if os.stat(path).st_ctime < run_began:
                    self._link_or_copy(path, path)
                elif saved and self._write_saved(path, File(0o644, 0, saved)):
                    os.utime(copy, (0, 0))  # Older than what was made from it.
                    what = f"the files from which {item.path} was made"
                    if (gap := Gap("trial", what, _AS_FOR_THE_CACHE)) not in self.gaps:
                        self.gaps.append(gap)

    def _link_the_rest(self, folder: str) -> None:
        """What git ignores, or a snapshot leaves out. Code must not run from there."""
        for name in set(names_in(folder)) - _NEVER_LINKED:
            path, copy = os.path.join(folder, name), f"{self._path_map.copy_of(folder)}/{name}"
            if os.path.isdir(copy) and not os.path.islink(copy):
                if path != self._path_map.prefix:
                    self._link_the_rest(path)
            elif not os.path.lexists(copy):
                self._link_or_copy(path, path, by_copy=is_code(path) or path.endswith(".so"))
            if os.path.islink(copy) and path not in self._path_map.links:
                self.linked.append(copy)

    def _restore_link(self, link: str) -> None:
        path_map = self._path_map
        target, spelled = path_map.target_of(link), path_map.links[link]
        if path_map.is_in_a_source(target):
            spelled = path_map.copy_of(target) if os.path.isabs(spelled) else spelled
        elif os.path.isdir(path_map.copy_of(link)):  # It has become a folder, for what lies in it.
            if any(is_within(path, link) for path in path_map.inputs):
                self._fill(link, target, self._setup.time)
        elif os.path.lexists(target):
            spelled = target
        if (copy := self._make_parent(link)) and not os.path.lexists(copy):
            os.symlink(spelled, copy)

    def _where(self, path: str) -> str:
        """Where data lies today: in its old place, or in the same place of today's project."""
        now = self._trial.project_now
        moved = absolute(os.path.relpath(path, self._project), now) if now else path
        return path if os.path.lexists(path) or not os.path.lexists(moved) else moved

    def _make_parent(self, path: str) -> str | None:
        """A path's copy, with its folder made; None if a link on the way leads out."""
        copy = self._path_map.copy_of(path)
        if (folder := os.path.dirname(copy)) in self._real_folders:
            return copy
        if not is_within(real := os.path.realpath(folder), self._path_map.root):
            return None
        try:
            os.makedirs(folder, exist_ok=True)
        except (FileExistsError, NotADirectoryError):  # A file, or a link that leads nowhere.
            return None
        if real == folder:
            self._real_folders.add(folder)
        return copy

    def _link_or_copy(self, path: str, place: str, *, by_copy: bool = False) -> None:
        if not os.path.exists(place) or not (copy := self._make_parent(path)):
            return
        if os.path.lexists(copy):
            self._fill(path, place)
        elif by_copy and os.path.isfile(place):
            shutil.copy(place, copy)
        else:
            os.symlink(place, copy)

    def _fill(
        self, folder: str, place: str, as_of: float | None = None, without: Collection[str] = ()
    ) -> None:
        """Link what a folder's copy lacks to `place`, but for outputs and what is newer."""
        path_map, copy = self._path_map, self._path_map.copy_of(folder)
        is_own = folder == path_map.prefix or (folder in path_map.sources and as_of is not None)
        if is_own or not os.path.isdir(copy) or os.path.realpath(copy) != copy:
            return
        for name in set(names_in(place)).difference(without):
            path, origin = os.path.join(folder, name), os.path.join(place, name)
            if os.path.lexists(f"{copy}/{name}"):
                self._fill(path, origin, as_of)
            elif not any(is_within(output, path) for output in path_map.outputs):
                with contextlib.suppress(OSError):
                    if as_of is None or os.stat(origin).st_mtime < as_of:
                        os.symlink(origin, f"{copy}/{name}")

    def _check_input(self, path: str, item: Input) -> None:
        path_map, copy = self._path_map, self._path_map.copy_of(path)
        if not os.path.exists(copy):
            self.unrestored.append(_change("input", item.path, item.identity, None))
            return
        if item.fingerprint is None:
            return
        is_output = make_output_filter(path_map.outputs, Store(self._trial.store))
        reader = InputReader(
            NullObjectStore(),
            self._redactor,
            lambda copy: is_output(copy.removeprefix(path_map.root)),
        )
        try:
            found = reader.describe_again(item, copy, [])
        except (OSError, SamerunError) as error:
            self.gaps.append(Gap("input", f"input {item.path}", f"not checked: {reason(error)}"))
            return
        if (match := item.match(found)) in DIFFERENT:
            change = _change("input", item.path, item.identity, found.identity, match)
            self.unrestored.append(change)

    def _check_unsaved(self) -> None:
        for path, (name, file) in self._unsaved.items():
            copy = self._path_map.copy_of(path)
            is_told = not self._path_map.inputs.keys().isdisjoint(path_and_parents(path))
            if is_told or (match := self._match(path, file)) not in DIFFERENT:
                continue
            if file.kept and path in self._setup.used:
                raise BuildError(f"{name}, which ran, is missing from the store")
            found = "other" if os.path.lexists(copy) else None
            change = _change("file", name, file.hash, found, match)
            if self._setup.watched and path not in self._setup.used:
                change = change._replace(suspect=False, cleared="the run was not seen to use it")
            self.unrestored.append(change)

    def _match(self, path: str, file: File) -> Match:
        copy, recorded = self._path_map.copy_of(path), self._setup.large_files.get(path)
        if not os.path.lexists(copy) or not self._is_as_recorded(copy, file):
            return "changed"
        if recorded and os.path.isfile(copy):
            return recorded.match(current_version(copy, recorded))
        return "same"

    def _is_as_recorded(self, copy: str, file: File) -> bool:
        if not file.hash or not os.path.isfile(copy) or file.kind == "link":
            return True
        size = os.path.getsize(copy)
        if size == file.size and file.hash in (
            sample_file(copy, size, SOURCE_SAMPLES),
            fingerprint_file(copy, size),
        ):
            return True
        is_small = size < file.size + 2**20 < 2**24
        return is_small and file.hash == NullObjectStore().put(
            self._redactor.content(read_whole(copy))
        )

    def _as_restored(self, source: Source) -> Source:
        manifest: Manifest = {
            name: file
            for name, file in self._setup.manifests[source.path].items()
            if (path := absolute(name, source.path)) not in self._unsaved
            or os.path.lexists(self._path_map.copy_of(path))
        }
        stored = self._contents.own.put(dump_manifest(manifest))
        return source._replace(manifest=stored, content_hash=content_hash(manifest))


def _change(
    kind: str, name: str, recorded: str | None, found: str | None, match: Match = "changed"
) -> Change:
    detail = UNPROVED if match == "unproved" else "changed"
    return Change(kind, name, recorded, found, detail="missing" if found is None else detail)
