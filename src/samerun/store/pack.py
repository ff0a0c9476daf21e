"""A pack: one run and the objects that it needs, as a zip file that holds a small store.

A pack comes from someone else, so nothing in it is trusted until it has been checked.
"""

import contextlib
import hashlib
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterable, Iterator

from ..model.codec import FORMAT, decode, dumps, encode, loads
from ..model.errors import FormatError, NewerFormatError, SamerunError
from ..model.events import PackageFiles
from ..model.manifest import Manifest, hash_bytes, load_manifest
from ..model.named_tuple import NamedTuple
from ..model.paths import absolute, is_within, path_and_parents
from ..model.setup import Input, Source
from .cache import workspace
from .files import PARTIAL, write_atomically
from .journal import JOURNAL, read_journals
from .objects import ObjectStore
from .store import Store, attempt_folder, attempt_numbers

KIND: workspace.WorkspaceKind = "packs"
INDEX = "pack.json"
MAX_BYTES = 4 * 1024**3
MAX_FILES = 500_000
#: Of a file that readers hold in memory whole, which is any but a log or a file of rows.
MAX_WHOLE_BYTES = 128 * 1024**2
MAX_EVENTS = 500_000
_BLOCK_BYTES = 1 << 20

_OBJECT = re.compile(r"objects/([0-9a-f]{2})/([0-9a-f]{62})")
_RUN_FILE = re.compile(
    r"runs/(\w{1,64})/((run|labels)\.json|attempts/\d{1,9}/[\w-]{1,64}/\w[\w.-]{0,63})", re.A
)
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class PackIndex(NamedTuple):
    run: str
    #: The SHA-256 of each of the run's own files. An object's is its name.
    files: dict[str, str]


def write_pack(path: str, run_id: str, members: Iterable[tuple[str, Iterable[bytes]]]) -> None:
    """Write a pack atomically. Each member is a name within a store, and its content in blocks."""
    partial, hashes, total = f"{path}.{os.urandom(6).hex()}{PARTIAL}", {}, 0
    try:
        with zipfile.ZipFile(partial, "x", zipfile.ZIP_DEFLATED) as archive:
            for count, (name, blocks) in enumerate(members, 1):
                digest = hashlib.sha256()
                with archive.open(name, "w", force_zip64=not _OBJECT.fullmatch(name)) as member:
                    for block in _within_limits(name, blocks):
                        _check_size(total := total + len(block), count)
                        digest.update(block)
                        member.write(block)
                if not _OBJECT.fullmatch(name):
                    hashes[name] = digest.hexdigest()
            archive.writestr(INDEX, dumps({"format": FORMAT, **encode(PackIndex(run_id, hashes))}))
        os.replace(partial, path)
    except OSError as error:
        error.filename = path if error.filename == partial else error.filename
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def object_member(name: str) -> str:
    return f"objects/{name[:2]}/{name[2:]}"


def is_run_member(name: str) -> bool:
    return _RUN_FILE.fullmatch(name) is not None and not name.endswith((PARTIAL, "/heartbeat"))


def _check_size(size_bytes: int, files: int) -> None:
    if size_bytes > MAX_BYTES or files > MAX_FILES:
        raise FormatError(f"a pack may hold up to {MAX_BYTES >> 30} GiB in {MAX_FILES:,} files")


def _within_limits(name: str, blocks: Iterable[bytes]) -> Iterator[bytes]:
    is_journal = name.endswith(JOURNAL)
    is_held_whole = is_journal or not name.endswith((".log", ".jsonl"))
    size_bytes = events = 0
    for block in blocks:
        size_bytes += len(block)
        events += block.count(b"\n") + block.count(b"\r") if is_journal else 0
        if is_held_whole and size_bytes > MAX_WHOLE_BYTES:
            raise FormatError(f"{name} is larger than {MAX_WHOLE_BYTES >> 20} MiB")
        if events > MAX_EVENTS:
            raise FormatError(f"{name} has more than {MAX_EVENTS:,} events")
        yield block


def is_pack(path: str) -> bool:
    """Whether it is meant to be one. A pipe is not looked into, and so loses nothing."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"PK" or path.lower().endswith(".zip")


def is_unpacked(run_folder: str) -> bool:
    with contextlib.suppress(SamerunError):
        return is_within(run_folder, workspace.workspace_root(KIND))
    return False


def open_pack(path: str) -> str:
    """The folder of the pack's run. It is checked and unpacked into the cache the first time."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive)
            index = _index(archive, members)
            status = os.stat(path)
            stamp = [encode(index), status.st_ino, status.st_size, status.st_ctime_ns]
            key = hash_bytes(dumps(stamp))[:24]
            folder = next(filter(workspace.is_stamped, workspace.workspaces(KIND, key)), None)
            if folder is None:
                with workspace.new_workspace(KIND, key) as folder:
                    _unpack(archive, members, index, folder)
                    _check_paths(os.path.join(folder, "runs", index.run))
                    write_atomically(os.path.join(folder, workspace.STAMP), dumps({}))
            return os.path.join(folder, "runs", index.run)
    except _UNREADABLE as error:
        raise FormatError(f"{path} is not a pack, or is damaged: {error}") from None
    except FormatError as error:
        raise FormatError(f"{path} is refused: {error}") from None
    except NewerFormatError as error:
        raise NewerFormatError(f"{path} was {error}") from None


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """A member never gives more bytes than its entry declares, so those can be added up first."""
    entries = archive.infolist()
    _check_size(sum(entry.file_size for entry in entries), len(entries))
    if INDEX not in archive.namelist():
        raise FormatError(f"it has no {INDEX}, so `samerun pack` did not make it")
    members = {}
    for entry in entries:
        name = entry.filename
        if name.startswith("/") or ".." in re.split(r"[/\\]", name):
            raise FormatError(f"the path {name!r} leaves its folder")
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise FormatError(f"{name!r} is a link")
        if not 0 <= entry.header_offset < archive.start_dir:
            raise zipfile.BadZipFile(f"{name!r} lies outside the file")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError(f"{name!r} is compressed in a way that samerun does not read")
        if name == INDEX or _OBJECT.fullmatch(name) or is_run_member(name):
            members[name] = entry
    return members


def _index(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> PackIndex:
    index = decode(PackIndex, loads(b"".join(_blocks(archive, members.pop(INDEX)))))
    for name in (*index.files, f"runs/{index.run}/run.json"):
        if name not in members:
            raise FormatError(f"{name!r} is missing")
    return index


def _blocks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(entry) as member:
        yield from _within_limits(entry.filename, iter(lambda: member.read(_BLOCK_BYTES), b""))


def _unpack(
    archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], index: PackIndex, folder: str
) -> None:
    for name, entry in members.items():
        path, digest = os.path.join(folder, name), hashlib.sha256()
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as file:
            for block in _blocks(archive, entry):
                digest.update(block)
                file.write(block)
        found = _OBJECT.fullmatch(name)
        if digest.hexdigest() != ("".join(found.groups()) if found else index.files.get(name)):
            raise FormatError(f"the hash of {name} does not match")


def manifests_of(run_folder: str) -> Iterator[tuple[Source | Input | PackageFiles, Manifest]]:
    """Each manifest that a run refers to and its store has, after the event that names it."""
    objects = Store.of_run(run_folder).objects
    for number in attempt_numbers(run_folder):
        for journal in read_journals(
            attempt_folder(run_folder, number), (Source, Input, PackageFiles)
        ):
            for _, event in journal.entries:
                if isinstance(event, Source | Input | PackageFiles) and event.manifest:
                    with contextlib.suppress(FormatError):
                        yield event, load_manifest(objects.get(event.manifest))


def escaping_links(run_folder: str) -> Iterator[tuple[str, str]]:
    """The name and the object of each saved link that leads out of the run's sources."""
    objects: ObjectStore = Store.of_run(run_folder).objects
    listed = [(of, files) for of, files in manifests_of(run_folder) if isinstance(of, Source)]
    roots = {source.path for source, _ in listed}
    for source, manifest in listed:
        for name, file in manifest.items():
            if file.kind == "link" and objects.has(file.hash):
                folder = os.path.dirname(absolute(name, source.path))
                target = absolute(os.fsdecode(objects.get(file.hash)), folder)
                if not any(is_within(target, root) for root in roots):
                    yield f"{source.name}/{name}", file.hash


def _check_paths(run_folder: str) -> None:
    for _, manifest in manifests_of(run_folder):
        for name, file in manifest.items():
            if not (0 <= file.mode < 2**16 and 0 <= file.size < 2**63):
                raise FormatError(f"{name!r} has a mode or a size that no file can have")
            if not {"", ".", ".."}.isdisjoint(name.split("/")) or "\0" in name:
                raise FormatError(f"the path {name!r} leaves its folder")
            if not manifest.keys().isdisjoint(path_and_parents(os.path.dirname(name))):
                raise FormatError(f"the path {name!r} leads through a link or a file")
    for name, _ in escaping_links(run_folder):
        raise FormatError(f"the link {name!r} leaves its folder")
