"""Saves the installed files of a package that no index can give back.

A repository can be rewritten and a wheel deleted, and an editable install can be built again only
with its build tools. With these files a Trial needs none of them.
"""

import os

from ...model.manifest import File, Manifest, dump_manifest
from ...probes.python.distribution import listed_files, record_hash
from ...probes.python.packages import Installation
from ...redaction.redactor import Redactor
from ...snapshot.source import MIB
from ...store.cache.index import CacheIndex
from ...store.files import read_whole
from ...store.objects import ObjectStore
from ..core.event_writer import EventWriter

#: Of a larger package, only the address is on record.
MAX_BYTES = 32 * MIB
MAX_FILES = 5_000


def save_cached(installation: Installation, writer: EventWriter) -> str | None:
    """Save a package's files, unless they are saved already. Returns their manifest's hash."""
    package, objects = installation.package, writer.store.objects
    index = CacheIndex("installations-1", f"{package.name} {package.digest} {package.url}")
    known = index.load().get(package.commit or "") if package.digest else None
    if known and objects.reuse(known):
        return str(known)
    root = writer.sandbox.root if writer.sandbox else None
    kept, is_intact = save(installation, objects, writer.redactor, root)
    if kept and package.digest and is_intact:
        index.save({package.commit or "": kept})
    return kept


def save(
    installation: Installation, objects: ObjectStore, redactor: Redactor, root: str | None
) -> tuple[str | None, bool]:
    """Save a package's files. Returns their manifest's hash, and whether they are as installed.

    The hash is None if the package is too large. The manifest's paths begin with `site/` or `bin/`.
    A Trial's `root` is removed from any path in the files' content.
    """
    files = {
        name: (path, expected, os.stat(path))
        for listed, expected in listed_files(installation.metadata).items()
        if (name := _manifest_path(listed))
        and os.path.isfile(path := os.path.join(installation.site, listed))
    }
    if not 0 < len(files) <= MAX_FILES or sum(f[2].st_size for f in files.values()) > MAX_BYTES:
        return None, False
    manifest: Manifest = {}
    is_intact = True
    for name, (path, expected, status) in files.items():
        content = read_whole(path)
        is_intact &= expected in ("", record_hash(content))
        if name.endswith("/direct_url.json"):
            content = os.fsencode(redactor.url(os.fsdecode(content)))
        if root:
            content = content.replace(os.fsencode(root), b"")
        if not redactor.is_credential_file(path) or b"PRIVATE KEY" not in content:
            manifest[name] = File(status.st_mode, len(content), objects.put(content))
    return objects.put(dump_manifest(manifest)), is_intact


def _manifest_path(listed: str) -> str | None:
    if not listed.startswith(("../", "/")):
        return f"site/{listed}"
    folder, name = os.path.split(listed)
    return f"bin/{name}" if folder.endswith("/bin") else None
