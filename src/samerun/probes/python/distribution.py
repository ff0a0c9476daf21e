"""One installed distribution, read straight from its metadata folder.

`importlib.metadata` takes some fifty times as long, and could not read another interpreter's.
"""

import binascii
import contextlib
import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from ...model.manifest import hash_bytes
from ...model.named_tuple import NamedTuple
from ...store.files import read_whole
from ..command import ProbeError

_MODULE_SUFFIXES = (".py", ".so", ".pyd")
_INTEGRATIONS = "samerun.integrations"


class Distribution(NamedTuple):
    """Plain values only, so that it can be cached."""

    #: The fields of its `Package`.
    fields: dict[str, Any]
    #: The files and folders, relative to the site folder, that hold its modules.
    roots: tuple[str, ...]
    #: The entry points that it offers to samerun: each one's library, and its `module:function`.
    integrations: tuple[tuple[str, str], ...]


def read_distribution(folder: str) -> Distribution:
    """Read a `.dist-info` folder, or an `.egg-info` folder or file."""
    name, version = _name_and_version(folder)
    files = installed_files(folder)
    modules = {path for path in files if path.endswith(_MODULE_SUFFIXES) or ".so." in path}
    declared = tuple(_text(f"{folder}/top_level.txt").split())
    roots = _roots(modules) or declared
    fields: dict[str, Any] = {"name": name, "version": version, **_origin(folder)}
    if fields["origin"] == "editable":  # What it installed only points to its modules.
        roots = tuple({*roots, *(declared or [name.lower().replace("-", "_")])})
    else:
        fields["digest"] = _digest(files)
        if not roots or _holds_only_libraries(modules):
            fields["imported"] = None
    return Distribution(fields, roots, tuple(_entry_points(folder, _INTEGRATIONS)))


def _entry_points(folder: str, group: str) -> Iterator[tuple[str, str]]:
    section = _text(f"{folder}/entry_points.txt").partition(f"[{group}]")[2].partition("\n[")[0]
    for name, equals, target in (line.partition("=") for line in section.splitlines()):
        if equals and not name.startswith(("#", ";")):
            yield name.strip(), target.strip()


def listed_files(folder: str) -> dict[str, str]:
    """Path and hash of each file in RECORD but bytecode. A hash may be empty."""
    text = _text(f"{folder}/RECORD")
    rows = [line.rsplit(",", 2) for line in text.splitlines() if ".pyc," not in line]
    files = {row[0]: row[1] for row in rows if len(row) == 3}
    if '"' in text:
        return {p[1:-1].replace('""', '"') if p[:1] == '"' else p: h for p, h in files.items()}
    return files


def installed_files(folder: str) -> dict[str, str]:
    """The listed files, less those that differ from installer to installer."""
    return {
        path: digest
        for path, digest in listed_files(folder).items()
        if digest and ".dist-info/" not in path and not path.startswith(("/", "../"))
    }


def record_hash(content: bytes) -> str:
    """A file's hash as RECORD spells it."""
    return _spelled(hashlib.sha256(content).digest())


def record_hash_of_file(path: str) -> str:
    """The same, read in pieces, since a CUDA library can have a gigabyte."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return _spelled(digest.digest())


def _spelled(digest: bytes) -> str:
    encoded = binascii.b2a_base64(digest).decode()
    return "sha256=" + encoded.rstrip("=\n").replace("+", "-").replace("/", "_")


def path_of_url(url: str) -> str | None:
    """The path that a `file:` URL names."""
    if match := re.match(r"file://(?:localhost)?(/.*)", url):
        path = re.sub(
            rb"%([0-9a-fA-F]{2})", lambda m: binascii.unhexlify(m[1]), os.fsencode(match[1])
        )
        return os.fsdecode(path)
    return None


def _text(path: str) -> str:
    try:
        return read_whole(path).decode("utf-8", "replace")
    except OSError:
        return ""


def _name_and_version(folder: str) -> tuple[str, str]:
    for path in (f"{folder}/METADATA", f"{folder}/PKG-INFO", folder):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            headers = {}
            for line in file:
                key, _, value = line.decode("utf-8", "replace").partition(":")
                headers[key.lstrip("\ufeff").lower()] = value.strip()
                if "name" in headers and "version" in headers:
                    return headers["name"], headers["version"]
    raise ProbeError("its metadata gives no name and version")


def _origin(folder: str) -> dict[str, Any]:
    """From `direct_url.json`, which installers leave for what came from no index (PEP 610)."""
    if _text(f"{folder}/INSTALLER").strip() == "conda":
        return {"origin": "conda"}  # Its URL, if any, is a folder on the machine that built it.
    if not (text := _text(f"{folder}/direct_url.json")):
        return {"origin": "index"}
    direct = json.loads(text)
    url, subdirectory = str(direct["url"]), direct.get("subdirectory")
    if vcs := direct.get("vcs_info"):
        commit = {"commit": vcs.get("commit_id"), "revision": vcs.get("requested_revision")}
        return {"origin": "vcs", "url": url, "subdirectory": subdirectory, **commit}
    if direct.get("dir_info", {}).get("editable") and (path := path_of_url(url)):
        return {"origin": "editable", "url": os.path.realpath(f"{path}/{subdirectory or ''}")}
    return {"origin": "local", "url": url, "subdirectory": subdirectory}


def _digest(files: dict[str, str]) -> str | None:
    lines = sorted(map(",".join, files.items()))
    return hash_bytes("\n".join([*lines, ""]).encode())[:32] if lines else None


def _roots(modules: set[str]) -> tuple[str, ...]:
    """For each module, the outermost regular package around it, else the module itself.

    A namespace such as `google` has no `__init__.py`, so each distribution gets its own part.
    """
    roots = set()
    for path in modules:
        end = path.find("/")
        while end != -1 and f"{path[:end]}/__init__.py" not in modules:
            end = path.find("/", end + 1)
        roots.add(path if end == -1 else path[:end])
    return tuple(sorted(roots))


def _holds_only_libraries(modules: set[str]) -> bool:
    """The loader opens such a package's files, as with cuBLAS, with no import to show for it."""
    names = (path.rpartition("/")[2] for path in modules)
    are_libraries = (n.startswith("lib") and ".so" in n for n in names if n != "__init__.py")
    return next(are_libraries, False) and all(are_libraries)


def requirements_of(folder: str) -> list[str]:
    """The `Requires-Dist` headers of a `.dist-info`."""
    found = []
    with contextlib.suppress(OSError), open(f"{folder}/METADATA", "rb") as file:
        for line in itertools.takewhile(lambda line: line.strip(b"\r\n"), file):
            if line.lower().startswith(b"requires-dist:"):
                found.append(line.partition(b":")[2].decode("utf-8", "replace").strip())
    return found
