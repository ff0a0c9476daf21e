"""All that an interpreter has installed, and which package a file belongs to."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...model.errors import reason
from ...model.gap import Gap
from ...model.manifest import hash_bytes
from ...model.named_tuple import NamedTuple
from ...model.paths import is_site_folder, path_and_parents
from ...model.setup import Package, Python, canonical_name
from ...redaction.redactor import Redactor
from ...store.cache.index import CacheIndex
from ...store.files import read_whole
from ..system_files import names_in
from . import conda
from .distribution import installed_files, read_distribution, record_hash


class Installation(NamedTuple):
    package: Package
    #: Its `.dist-info` or `.egg-info`, which lies in its site folder.
    metadata: str
    roots: tuple[str, ...]
    installed_ns: int
    integrations: tuple[tuple[str, str], ...] = ()

    @property
    def site(self) -> str:
        return os.path.dirname(self.metadata)


class Inventory:
    """The packages on an interpreter's path, as they are now. Of two with one name, the first."""

    def __init__(self, python: Python, redactor: Redactor, *, cache: bool = True) -> None:
        self.gaps: list[Gap] = []
        self.installations: dict[str, Installation] = {}
        #: Who installed each root, by its absolute path. Packages can share one.
        self.owners: dict[str, list[Installation]] = {}
        self._redactor = redactor
        # By its last site folder, so that Trials share the index of the environment behind them.
        site = next(filter(is_site_folder, reversed(python.path)), python.prefix)
        self._index = CacheIndex("packages-2", str(site))
        self._cached = self._index.load()
        self._current: dict[str, Any] = {}
        self._touched: dict[str, dict[str, float]] = {}

        self._conda = self._read_conda(python.prefix or "")
        self._conda_by_metadata = {
            name: (package, path)
            for path, (package, names) in self._conda.items()
            for name in names
        }
        for folder in dict.fromkeys(map(os.path.realpath, python.path)):
            if not folder.endswith("/setuptools/_vendor"):  # It puts its own copies on the path.
                self._add_folder(folder)
        if cache and self._current != self._cached:
            self._index.save(self._current)

    @property
    def packages(self) -> tuple[Package, ...]:
        found = [installation.package for installation in self.installations.values()]
        names = {package.name for package in found}
        found += (package for package, _ in self._conda.values() if package.name not in names)
        return tuple(sorted(found, key=lambda package: canonical_name(package.name)))

    def owners_of(self, path: str) -> list[Installation]:
        return next(
            (self.owners[root] for root in path_and_parents(path) if root in self.owners), []
        )

    def edits_now(self, recorded: Package, moment: float) -> dict[str, str]:
        """A package's edited files today, among those edited in `recorded` or since `moment`."""
        name = canonical_name(recorded.name)
        if name not in self._touched:
            self._touched[name] = dict(self._written_since_installation(name))
        touched = (file for file, time in self._touched[name].items() if time > moment)
        return self.edits(recorded, [*recorded.edited, *touched])

    def _written_since_installation(self, name: str) -> Iterator[tuple[str, float]]:
        if installation := self.installations.get(name):
            for file in installed_files(installation.metadata):
                with contextlib.suppress(OSError):
                    status = os.stat(os.path.join(installation.site, file))
                    if status.st_mtime_ns > installation.installed_ns:
                        yield file, status.st_mtime

    def edits(self, package: Package, names: Iterable[str]) -> dict[str, str]:
        """Which of these files of a package, relative to its site folder, are not as installed.

        Packages such as `opencv-python` and its `-headless` twin install over each other's files.
        """
        installation = self.installations.get(canonical_name(package.name))
        if installation is None or not (names := list(names)):
            return {}
        files_of, edited = functools.cache(installed_files), {}
        for name in filter(files_of(installation.metadata).__contains__, names):
            with contextlib.suppress(OSError):
                content = read_whole(path := os.path.join(installation.site, name))
                owners = (installation, *self.owners_of(path))
                if record_hash(content) not in (files_of(one.metadata).get(name) for one in owners):
                    edited[name] = hash_bytes(content)
        return edited

    def _read(self, path: str, stamp: os.stat_result, read: Callable[[str], Any]) -> Any:
        """The fields of a package and the tuples about it, from the cache if they are there."""
        key = (stamp.st_ino, stamp.st_mtime_ns, stamp.st_size)
        entry = self._cached.get(path)
        if entry is None or entry[0] != key:
            fields, *extras = read(path)
            if fields.get("url") and fields["origin"] != "editable":
                fields["url"] = self._redactor.url(fields["url"])
            entry = (key, fields, *extras)
        self._current[path] = entry
        return Package(**entry[1]), *entry[2:]

    def _read_conda(self, prefix: str) -> dict[str, tuple[Package, tuple[str, ...]]]:
        found = {}
        for path in conda.record_paths(prefix):
            try:
                found[path] = self._read(path, os.stat(path), conda.read_record)
            except Exception as error:
                self.gaps.append(
                    Gap("package", f"conda package {os.path.basename(path)}", reason(error))
                )
        return found

    def _add_folder(self, folder: str) -> None:
        names = names_in(folder)
        # Elsewhere an `.egg-info` is what a build left in a checkout.
        kinds = (".dist-info", ".egg-info", ".egg-link") if is_site_folder(folder) else ".dist-info"
        by_name: dict[str, list[Installation]] = {}
        for name in (name for name in names if name.endswith(kinds) and name[0] != "~"):
            try:
                found = self._installation(os.path.join(folder, name))
                by_name.setdefault(canonical_name(found.package.name), []).append(found)
            except Exception as error:
                self.gaps.append(Gap("package", f"package {name}", reason(error)))
        for name, candidates in by_name.items():
            chosen = candidates[0] if len(candidates) == 1 else max(candidates, key=_intactness)
            for root in chosen.roots:
                self.owners.setdefault(os.path.join(folder, root), []).append(chosen)
            chosen = self.installations.setdefault(name, chosen)
            for other in candidates:
                if other.package.version != chosen.package.version:
                    self.gaps.append(_installed_twice(chosen, other))

    def _installation(self, path: str) -> Installation:
        if path.endswith(".egg-link"):
            return _read_egg_link(path)
        try:
            stamp = os.stat(f"{path}/RECORD")
        except OSError:
            stamp = os.stat(path)
        package, roots, integrations = self._read(path, stamp, read_distribution)
        by_conda = self._conda_by_metadata.get(os.path.basename(path))
        if by_conda and (package.origin == "conda" or not os.path.exists(f"{path}/INSTALLER")):
            package = by_conda[0]._replace(imported=package.imported)
            # Conda rewrites paths in some files after RECORD was made, and writes its record last.
            stamp = os.stat(by_conda[1])
        return Installation(package, path, roots, stamp.st_mtime_ns, integrations)


def _read_egg_link(link: str) -> Installation:
    """`setup.py develop` leaves a link to the code's folder, and the way from there to the root."""
    folder, *up = os.fsdecode(read_whole(link)).splitlines()
    metadata = next(name for name in sorted(os.listdir(folder)) if name.endswith(".egg-info"))
    fields = read_distribution(os.path.join(folder, metadata)).fields
    root = os.path.realpath(os.path.join(folder, *up[:1]))
    return Installation(
        Package(fields["name"], fields["version"], "editable", url=root), link, (), 0
    )


def _intactness(installation: Installation) -> tuple[float, int]:
    """How much of a distribution is still on disk as it was installed, then how new it is."""
    listed = installed_files(installation.metadata).items()
    files = [(path, digest) for path, digest in listed if path.endswith(".py")][:500]
    intact = 0
    for path, expected in files:
        with contextlib.suppress(OSError):
            if record_hash(read_whole(os.path.join(installation.site, path))) == expected:
                intact += 1
    return intact / max(len(files), 1), installation.installed_ns


def _installed_twice(chosen: Installation, other: Installation) -> Gap:
    return Gap(
        "package",
        f"package {chosen.package.name}",
        f"installed twice: {chosen.package.version} in {chosen.site} is the one that is imported, "
        f"and hides {other.package.version} in {other.site}",
    )
