"""`samerun pack`: a run with all that the store has of it, in one file that holds no secret."""

import fnmatch
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...model.codec import FORMAT
from ...model.errors import FormatError, SamerunError
from ...model.events import PackageFiles
from ...model.gap import Gap
from ...model.paths import is_within, relative
from ...model.setup import Source
from ...runs.open import StoredRun, missing_content
from ...scanning.scanner import SecretScanner
from ...store import pack as archive
from ...store.files import read_blocks
from ...store.integrity import SIZES, sizes_without
from ...store.journal import JOURNAL, journal_line

_NAMED = 5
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
    #: What it does not hold.
    gaps: list[Gap]


def pack(stored: StoredRun, path: str, exclude: Iterable[str] = ()) -> PackResult:
    """`exclude` has patterns for the names of files to leave out."""
    if stored.run.last.ending.status == "running":
        raise SamerunError(f"run {stored.run.info.id} is still running")
    if os.path.lexists(path) and not (os.path.isfile(path) and _is_a_pack(path)):
        raise SamerunError(f"{path} exists, and is not a pack; choose another name")
    selection = _Selection(stored, list(exclude))
    objects = selection.objects()
    members = (
        *selection.run_files(),
        *((archive.object_member(name), _object(stored, name)) for name in sorted(objects)),
    )
    archive.write_pack(path, stored.run.info.id, members)
    gaps = [*selection.gaps, *missing_content(stored), *_not_held(stored)]
    return PackResult(stored, path, os.path.getsize(path), gaps)


def _is_a_pack(path: str) -> bool:
    try:
        return archive.is_pack(path) and bool(archive.open_pack(path))
    except SamerunError:
        return False


def _object(stored: StoredRun, name: str) -> Iterator[bytes]:
    yield stored.objects.get(name)


class _Selection:
    def __init__(self, stored: StoredRun, exclude: list[str]) -> None:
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
                yield member, self._checked(path)
        # A journal of its own tells the pack's readers that the logs are missing on purpose.
        for attempt in sorted({os.path.dirname(os.path.dirname(names[p])) for p in excluded}):
            journal = f"{prefix}/{attempt}/helper-0-{os.urandom(3).hex()}/{JOURNAL}"
            yield journal, [journal_line(_EXCLUDED_LOG, format=FORMAT)]

    def _checked(self, path: str) -> Iterator[bytes]:
        """It was redacted as it was written, but the scanner knows more than the recorder did."""
        for block in read_blocks(path):
            if self._scanner.finds_in_record(block):
                other_way = ", or leave the logs out with --exclude '*.log'" * path.endswith(_LOG)
                raise SamerunError(
                    f"{path} holds a secret, so nothing was packed; "
                    f"record again without it{other_way}"
                )
            yield block

    def _is_excluded(self, name: str) -> bool:
        patterns = (p for e in self._exclude for p in (e, f"*/{e}", f"{e}/*"))
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)

    def objects(self) -> set[str]:
        """Raises if a file that is not excluded holds a secret."""
        files, lists = self._named_files(), set[str]()
        for of, manifest in archive.manifests_of(self._stored.folder):
            held = {name: file.hash for name, file in manifest.items() if file.kept}
            if not isinstance(of, PackageFiles):
                owner = of.name if isinstance(of, Source) else self._shown(of.path)
                files += ((f"{owner}/{name}", saved) for name, saved in held.items())
                lists.add(str(of.manifest))
            elif any(
                self._holds_secret(*file)
                for file in held.items()
                if not file[0].endswith("/RECORD")
            ):
                why = "its files seem to hold a secret, so only its address is in the pack"
                self.gaps.append(Gap("package", f"package {of.package}", why))
            else:
                lists.update([of.manifest, *held.values()])

        left_out = {}
        for name, saved in archive.escaping_links(self._stored.folder):
            left_out[saved] = Gap(
                "source", name, "a link that leads out of the sources is left out"
            )
        for name, saved in files:
            if self._is_excluded(name):
                left_out[saved] = Gap("source", name, "excluded")
        self.gaps += left_out.values()
        wanted = {saved: name for name, saved in reversed(files) if saved not in left_out}
        leaking = []
        for saved, name in sorted(wanted.items(), key=lambda item: item[1]):
            if not self._holds_secret(name, saved):
                continue
            if name.startswith(self._idle_sources()):
                self.gaps.append(
                    Gap("source", name, "it seems to hold a secret, and its source was not used")
                )
                del wanted[saved]
            else:
                leaking.append(name)
        if leaking:
            more = f" and {len(leaking) - _NAMED} more" if len(leaking) > _NAMED else ""
            raise SamerunError(
                f"there seems to be a secret in {', '.join(leaking[:_NAMED])}{more}, so nothing "
                "was packed; take it out and record again, or leave the file out with --exclude"
            )
        return set(filter(self._stored.objects.has, {*wanted, *lists}))

    def _named_files(self) -> list[tuple[str, str]]:
        """Those that are in no manifest: code as it ran, single inputs, and edited packages."""
        files = []
        for attempt in self._stored.run.attempts:
            for source in attempt.setup.sources:
                manifest = attempt.setup.manifests.get(source.path, {})
                files += [(f"{source.name}/{n}", f.hash) for n, f in manifest.items() if f.kept]
            inputs = (item for item in attempt.setup.inputs if item.kept and item.files is None)
            files += [(item.path, str(item.fingerprint)) for item in inputs]
            files += [edit for package in attempt.setup.packages for edit in package.edited.items()]
        return files

    def _idle_sources(self) -> tuple[str, ...]:
        """Editable installs that merely shared the environment."""
        attempts = self._stored.run.attempts
        used = [path for attempt in attempts for path in attempt.setup.used]
        return tuple(
            f"{source.name}/"
            for source in attempts[-1].setup.sources
            if source.role == "editable"
            and all(attempt.setup.watched for attempt in attempts)
            and not any(is_within(path, source.path) for path in used)
        )

    def _shown(self, path: str) -> str:
        project = self._stored.run.last.setup.project
        return relative(path, project.path) if project else path

    def _holds_secret(self, name: str, saved: str) -> bool:
        try:
            content = self._stored.objects.get(saved)
        except FormatError:
            return False
        return self._scanner.finds_in_file(content, name)


def _not_held(stored: StoredRun) -> Iterator[Gap]:
    for item in stored.run.last.setup.inputs:
        if not item.kept:
            why = (
                "only its fingerprint is in the pack" if item.fingerprint else "it is a credential"
            )
            yield Gap("input", f"input {item.path}", why)
    attempt = stored.run.last
    for package in attempt.setup.packages:
        is_local = package.origin != "editable" and (package.url or "").startswith("file:")
        if (
            is_local
            and package.imported is not False
            and package.name not in attempt.setup.installations
        ):
            yield Gap("package", f"package {package.name}", f"it must be at {package.url}")
