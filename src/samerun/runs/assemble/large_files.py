"""Joins each large file with its whole hash, which was made later than the file was met."""

from ...model.content import Version
from ...model.events import Event, LargeFiles
from ...model.manifest import Manifest
from ...model.paths import innermost, relative
from ...model.setup import Input


class WholeHashes:
    def __init__(self, events: list[Event]) -> None:
        self._versions = [
            entry for e in events if isinstance(e, LargeFiles) for entry in e.versions.items()
        ]
        self._hashes = {(path, one.stamp): one.hash for path, one in self._versions if one.hash}

    def completed(self, item: Input) -> Input:
        return item._replace(version=item.version and self._with_hash(item.path, item.version))

    def of_sources(self, manifests: dict[str, Manifest]) -> dict[str, Version]:
        """The files that the manifests have only samples of, as each was first seen."""
        found = {}
        for path, version in reversed(self._versions):
            root = innermost(path, manifests)
            file = manifests[root].get(relative(path, root)) if root else None
            if file and not file.kept:
                found[path] = self._with_hash(path, version)
        return found

    def _with_hash(self, path: str, version: Version) -> Version:
        return version._replace(hash=version.hash or self._hashes.get((path, version.stamp)))
