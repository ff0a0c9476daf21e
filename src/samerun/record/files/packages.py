"""Notes which installed packages a process uses, and where they are not what they seem."""

import os
import stat
import sys
from collections.abc import Iterable
from typing import Any

from ...model.events import Event, Imported, InstalledPackages, PackageFiles
from ...model.paths import is_site_folder, is_within, relative
from ...model.setup import Package, Python
from ...probes.python.packages import Installation, Inventory
from ...store.files import read_whole
from ..core.event_writer import EventWriter
from . import installed_files, loaded_versions
from .sources import module_name

#: Libraries that open data files in native code, where no hook sees it.
_NATIVE_READERS = frozenset({"cv2", "duckdb", "h5py", "lmdb", "netCDF4", "polars", "tensorflow"})


class PackageTracker:
    """Maps each file that is imported or read to its package, and records that use once."""

    def __init__(self, writer: EventWriter, python: Python) -> None:
        self._writer, self._python = writer, python
        self._noted: set[Imported] = set()
        self._kept: set[str] = set()
        self._amended: dict[str, Package] = {}
        #: Those in memory that may or may not be what is installed.
        self._unknown: list[str] = []
        self._read_inventory()
        self._at_start = {package.name: package for package in self.inventory.packages}

    def _read_inventory(self) -> None:
        self._stamps = self._site_stamps()
        self.inventory = Inventory(self._python, self._writer.redactor)
        #: The owners of each folder from which a module has been imported.
        self._imported_from: dict[str, list[Installation]] = {}
        self._by_module = {
            module_name(root): installation
            for installation in self.inventory.installations.values()
            for root in installation.roots
        }

    def _site_stamps(self) -> list[int]:
        sites = [entry for entry in self._python.path if is_site_folder(entry)]
        return [os.stat(site).st_mtime_ns for site in sites if os.path.isdir(site)]

    def note_read(self, path: str) -> bool:
        """Note the use of a file. False if no package owns it."""
        owners = self.inventory.owners_of(path)
        if owners:
            self._note(None, owners)
        return bool(owners)

    def note_import(self, path: str, site: str | None) -> bool:
        """Note the import of a file, perhaps in a `site` folder. False if it is a source's."""
        owners = self.inventory.owners_of(path)
        if not owners and site is None:
            return False
        is_stale = not owners or not os.path.exists(owners[0].metadata)
        if is_stale and self._site_stamps() != self._stamps:
            self._read_inventory()
            owners = self.inventory.owners_of(path)
        module = module_name(relative(path, owners[0].site if owners else str(site))).partition(
            "."
        )[0]
        if owners:
            self._notice_install(owners[0])
            self._notice_edit(path, owners)
        self._note(module, owners)
        if owners and path not in self.inventory.owners:
            self._imported_from[os.path.dirname(path)] = owners
        return True

    def is_nothing_new(self, folder: str, name: str) -> bool:
        """Whether a module is as it was installed, beside one whose import is on record.

        That is so for all but a few of the thousands that a script imports.
        """
        path = f"{folder}/{name}"
        if (owners := self._imported_from.get(folder)) is None or path in self.inventory.owners:
            return False
        try:
            status = os.lstat(path)
        except OSError:
            return False
        is_as_installed = status.st_mtime_ns <= owners[0].installed_ns
        is_still_installed = os.access(owners[0].metadata, os.F_OK)
        return stat.S_ISREG(status.st_mode) and is_as_installed and is_still_installed

    def _note(self, module: str | None, owners: list[Installation]) -> None:
        event = Imported(module, tuple(owner.package.name for owner in owners))
        if event not in self._noted:
            self._noted.add(event)
            self._writer.add(event)
            if module and owners and owners[0].package.name not in self._unknown:
                loaded_versions.remember(owners[0])
            self._keep(owner for owner in owners if owner.package.origin in ("vcs", "local"))
            if module in _NATIVE_READERS and not self._writer.sees_native_files:
                self._writer.add_gap(
                    "unseen-input",
                    f"files read by {module}",
                    "it opens them unseen, in native code; name them with --input",
                )

    def keep_editables(self) -> None:
        found = self.inventory.installations.values()
        self._keep(one for one in found if one.package.origin == "editable")

    def _keep(self, chosen: Iterable[Installation]) -> None:
        for installation in chosen:
            if (name := installation.package.name) not in self._kept:
                self._kept.add(name)
                with self._writer.gap_on_error("package", f"the installed files of {name}"):
                    if manifest := installed_files.save_cached(installation, self._writer):
                        self._writer.add(PackageFiles(name, manifest))

    def _notice_install(self, installation: Installation) -> None:
        """Flag a package that an installer changed between the start and this import."""
        now = installation.package
        before = self._at_start.get(now.name)
        if before is now or before == now:
            return
        self._at_start[now.name] = now
        what = f"package {now.name}"
        if any(now.name in event.packages for event in list(self._noted)) and before:
            why = f"replaced by {now.version} during the run, which imported parts of both"
            self._writer.add_gap("package", what, f"{before.version} was {why}", loud=True)
        else:
            self._writer.add(InstalledPackages((now,)))
            self._writer.add_gap(
                "package", what, f"{now.version} was installed during the run, and then imported"
            )

    def notice_replaced(self, process_started: float) -> None:
        """Name what is in memory of each package that was installed since the process started."""
        for installation in self.inventory.installations.values():
            now = installation.package
            if installation.installed_ns < process_started * 1e9 or now.origin == "editable":
                continue
            if (loaded := loaded_versions.loaded_package(installation)) is None:
                self._unknown.append(now.name)
            elif (loaded.version, loaded.commit) != (now.version, now.commit):
                self._amend(loaded)
                self._kept.add(now.name)  # Its files are those of the new version.
                why = (
                    f"{loaded.version} is loaded, and is on record; "
                    f"{now.version} was installed since, and needs a restart"
                )
                self._writer.add_gap("package", f"package {now.name}", why, loud=True)
        if self._unknown:
            why = "installed after the process started; if imported before that, another one ran"
            self._writer.add_gap("package", f"the version of {', '.join(self._unknown)}", why)

    def _notice_edit(self, path: str, owners: list[Installation]) -> None:
        """RECORD is written last, so only a file that is newer than it needs checking."""
        if os.stat(path).st_mtime_ns <= max(owner.installed_ns for owner in owners):
            return
        package = self._amended.get(owners[0].package.name, owners[0].package)
        if edits := self.inventory.edits(package, [relative(path, owners[0].site)]):
            self._writer.store.objects.put(read_whole(path))
            self._amend(package, edited={**package.edited, **edits})

    def notice_shadowing(self, module: str, path: str) -> None:
        """Flag an installed package whose name a source's module has taken."""
        installation = self._by_module.get(module)
        if installation and module in sys.modules:
            package = installation.package
            if package.origin == "editable" and is_within(path, package.url or ""):
                return
            where = path.removesuffix("/__init__.py")
            self._amend(package, shadowed_by=where)
            why = f"{where} was imported in place of the installed {package.version}"
            self._writer.add_gap("package", f"package {package.name}", why, loud=True)

    def _amend(self, package: Package, **changes: Any) -> None:
        package = self._amended.get(package.name, package)._replace(**changes)
        self._amended[package.name] = package
        self._writer.add(InstalledPackages((package,)))

    def learn(self, event: Event) -> None:
        """Take in what another process of the attempt has noted already."""
        if isinstance(event, Imported):
            self._noted.add(event)
            self._kept.update(event.packages)
