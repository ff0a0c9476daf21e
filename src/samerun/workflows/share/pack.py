"""`samerun pack`: a run with all that the store has of it, in one file that holds no secret."""

import fnmatch
import os
import time
from collections.abc import Iterable, Iterator

from ...model.codec import FORMAT
from ...model.errors import FormatError, SamerunError
from ...model.events import PackageFiles
from ...model.gap import Gap
from ...model.named_tuple import NamedTuple
from ...model.paths import is_within, relative
from ...model.progress import Progress
from ...model.setup import Source
from ...runs.open import StoredRun, missing_content
from ...scanning.scanner import SecretScanner
from ...store import pack as archive
from ...store.files import read_blocks
from ...store.integrity import SIZES, sizes_without
from ...store.journal import JOURNAL, journal_line
from ...text.plural import abbreviated_list

_MAX_NAMED_FILES = 5
_LOG = ".log"
_EXCLUDED_LOG = Gap(
    "excluded-log",
    "the run's printed output",
    "it was left out of the pack with --exclude, so metrics that were only printed are unknown",
)


class PackResult(NamedTuple):
    stored: StoredRun
    path: str
    size_bytes: int
    #: What is not in the pack.
    gaps: list[Gap]


def pack(stored: StoredRun, path: str, exclude: Iterable[str], progress: Progress) -> PackResult:
    """Write a pack to `path`. `exclude` has glob patterns for the files to leave out."""
    if stored.run.last.ending.status == "running":
        raise SamerunError(f"run {stored.run.info.id} is still running; pack it once it ends")
    if os.path.lexists(path) and not (os.path.isfile(path) and _is_a_pack(path)):
        raise SamerunError(f"{path} exists, and is not a pack; choose another name")
    contents = _PackContents(stored, list(exclude), progress)
    objects = contents.objects()
    members = (
        *contents.run_files(),
        *((archive.object_member(name), _object(stored, name)) for name in sorted(objects)),
    )
    archive.write_pack(path, stored.run.info.id, progress.each("Packing files", members))
    gaps = [*contents.gaps, *missing_content(stored), *_unsaved_parts(stored)]
    return PackResult(stored, path, os.path.getsize(path), gaps)


def _is_a_pack(path: str) -> bool:
    try:
        return archive.is_pack(path) and bool(archive.open_pack(path))
    except SamerunError:
        return False


def _object(stored: StoredRun, name: str) -> Iterator[bytes]:
    yield stored.objects.get(name)


class _PackContents:
    """Chooses the files of a pack, and collects a gap for each one that is left out."""

    def __init__(self, stored: StoredRun, exclude: list[str], progress: Progress) -> None:
        self._progress = progress
        self._stored, self._exclude, self._scanner = stored, exclude, SecretScanner()
        self._scanner.learn_from_run(stored)
        self.gaps: list[Gap] = []

    def run_files(self) -> Iterator[tuple[str, Iterable[bytes]]]:
        """The name and content of each file of the run's own folder. Only logs can be excluded."""
        folder, prefix = self._stored.folder, f"runs/{self._stored.run.info.id}"
        names = {
            (path := os.path.join(parent, name)): relative(path, folder)
            for parent, _, files in sorted(os.walk(folder))
            for name in sorted(files)
        }
        excluded = {p for p, name in names.items() if p.endswith(_LOG) and self._is_excluded(name)}
        for path, name in names.items():
            member = f"{prefix}/{name}"
            if path in excluded:
                self.gaps.append(Gap("other", name, "excluded"))
            elif excluded and os.path.basename(path) == SIZES:
                yield member, [sizes_without(path, excluded)]
            elif archive.is_run_member(member):
                yield member, self._scanned_blocks(path)
        # A journal of its own tells the pack's readers that the logs are missing on purpose.
        for attempt in sorted({os.path.dirname(os.path.dirname(names[p])) for p in excluded}):
            journal = f"{prefix}/{attempt}/helper-0-{os.urandom(3).hex()}/{JOURNAL}"
            yield journal, [journal_line(_EXCLUDED_LOG, time.time(), format=FORMAT)]

    def _scanned_blocks(self, path: str) -> Iterator[bytes]:
        """A file's content. Raises for a secret that the recorder's redaction did not know."""
        what, total_mib = f"Packing {os.path.basename(path)}, in MiB:", os.path.getsize(path) >> 20
        for done_mib, block in enumerate(read_blocks(path, size_bytes=1 << 20)):
            if total_mib:
                self._progress.update(what, done_mib, total_mib)
            if self._scanner.finds_in_record(block):
                way_out = "record again without it"
                if path.endswith(_LOG):
                    way_out += ", or leave the logs out with --exclude '*.log'"
                raise SamerunError(f"{path} holds a secret, so nothing was packed; {way_out}")
            yield block

    def _is_excluded(self, name: str) -> bool:
        patterns = (p for e in self._exclude for p in (e, f"*/{e}", f"{e}/*"))
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)

    def objects(self) -> set[str]:
        """The hashes of the saved files to pack. Raises if one of them holds a secret."""
        files, objects = self._named_files(), set[str]()
        for owner, manifest in archive.manifests_of(self._stored.folder):
            saved = {name: file.hash for name, file in manifest.items() if file.kept}
            if isinstance(owner, PackageFiles):
                objects |= self._package_objects(owner, saved)
            else:
                root = (
                    owner.name if isinstance(owner, Source) else self._project_relative(owner.path)
                )
                files += ((f"{root}/{name}", content_hash) for name, content_hash in saved.items())
                objects.add(str(owner.manifest))
        objects |= self._without_secrets(self._without_excluded(files))
        return set(filter(self._stored.objects.has, objects))

    def _package_objects(self, package: PackageFiles, files: dict[str, str]) -> set[str]:
        """The manifest and the files of an installed package, or nothing if they hold a secret."""
        if any(
            self._holds_secret(*file) for file in files.items() if not file[0].endswith("/RECORD")
        ):
            why = "its files seem to hold a secret, so only its address is in the pack"
            self.gaps.append(Gap("package", f"package {package.package}", why))
            return set()
        return {package.manifest, *files.values()}

    def _without_excluded(self, files: list[tuple[str, str]]) -> dict[str, str]:
        """The name of each file by its hash, less those that are excluded or are unsafe links."""
        left_out = {
            content_hash: Gap("source", name, "a link that leads out of the sources is left out")
            for name, content_hash in archive.escaping_links(self._stored.folder)
        }
        for name, content_hash in files:
            if self._is_excluded(name):
                left_out[content_hash] = Gap("source", name, "excluded")
        self.gaps += left_out.values()
        return {hash_: name for name, hash_ in reversed(files) if hash_ not in left_out}

    def _without_secrets(self, names: dict[str, str]) -> set[str]:
        """The hashes of the files with no secret. Raises for a secret in one that the run needs."""
        clean, leaking = set(), []
        by_name = sorted(names.items(), key=lambda item: item[1])
        for content_hash, name in self._progress.each("Searching files for secrets", by_name):
            if not self._holds_secret(name, content_hash):
                clean.add(content_hash)
            elif name.startswith(self._unused_sources()):
                why = "it seems to hold a secret, and its source was not used"
                self.gaps.append(Gap("source", name, why))
            else:
                leaking.append(name)
        if leaking:
            shown = abbreviated_list(leaking, _MAX_NAMED_FILES)
            raise SamerunError(
                f"there seems to be a secret in {shown}, so nothing was packed; take it out and "
                "record again, or leave the file out with --exclude"
            )
        return clean

    def _named_files(self) -> list[tuple[str, str]]:
        """The name and hash of the code as it ran, single input files and edited package files."""
        files = []
        for attempt in self._stored.run.attempts:
            for source in attempt.setup.sources:
                manifest = attempt.setup.manifests.get(source.path, {})
                files += [(f"{source.name}/{n}", f.hash) for n, f in manifest.items() if f.kept]
            inputs = (item for item in attempt.setup.inputs if item.kept and item.files is None)
            files += [(item.path, str(item.fingerprint)) for item in inputs]
            files += [edit for package in attempt.setup.packages for edit in package.edited.items()]
        return files

    def _unused_sources(self) -> tuple[str, ...]:
        """The name prefixes of the editable installs that the run never used."""
        attempts = self._stored.run.attempts
        used = [path for attempt in attempts for path in attempt.setup.used]
        return tuple(
            f"{source.name}/"
            for source in attempts[-1].setup.sources
            if source.role == "editable"
            and all(attempt.setup.watched for attempt in attempts)
            and not any(is_within(path, source.path) for path in used)
        )

    def _project_relative(self, path: str) -> str:
        project = self._stored.run.last.setup.project
        return relative(path, project.path) if project else path

    def _holds_secret(self, name: str, content_hash: str) -> bool:
        try:
            content = self._stored.objects.get(content_hash)
        except FormatError:
            return False
        return self._scanner.finds_in_file(content, name)


def _unsaved_parts(stored: StoredRun) -> Iterator[Gap]:
    """A gap for each input and local package whose content the store never had."""
    setup = stored.run.last.setup
    for item in setup.inputs:
        if not item.kept:
            why = (
                "only its fingerprint is in the pack" if item.fingerprint else "it is a credential"
            )
            yield Gap("input", f"input {item.path}", why)
    for package in setup.packages:
        is_local = package.origin != "editable" and (package.url or "").startswith("file:")
        if is_local and package.imported is not False and package.name not in setup.installations:
            why = f"its files were not saved, so a replay needs it at {package.url}"
            yield Gap("package", f"package {package.name}", why)
