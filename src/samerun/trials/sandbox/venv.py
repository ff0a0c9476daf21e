"""A Trial's own environment: a thin one, which sees a shared environment's packages behind its own.

Its own are the editable installs, which point to the Trial's copies, and whatever else is
restored from saved files. What the run installs or edits lands here too, and goes with the Trial.
"""

import contextlib
import json
import os
import pathlib
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Mapping

from ...environments.venv import Venv
from ...model.paths import is_site_folder, is_within
from ...model.setup import Package, Python, canonical_name
from ...probes.python.distribution import listed_files
from ...probes.python.packages import Inventory
from ...probes.system_files import names_in
from ...store.files import read_whole
from .saved_files import write_file

#: It lets the recorder in even where a script resets PYTHONPATH, as `samerun.pth` does.
_BOOT_LINE = (
    "import os, sys; sys.path[:0] = {os.environ.get('SAMERUN_BOOT')} - {None, ''} - set(sys.path)"
)
#: A script's `#!` line for Python, or the three lines that installers write for a long path.
_PYTHON_HEADER = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!.*(python|pypy).*\n")
_MAX_HEADER_BYTES = 127


class TrialVenv:
    def __init__(self, prefix: str, base: Python, inventory: Inventory) -> None:
        """Creates the environment on top of `base`, whose packages `inventory` lists."""
        Venv(prefix).create(str(base.executable))
        self.prefix, self.bin, self.python = prefix, Venv(prefix).bin, Venv(prefix).executable
        self._site = Venv(prefix).site
        self._inventory = inventory
        self._base_sites = list(dict.fromkeys(filter(is_site_folder, base.path)))

    def add_files(self, files: Mapping[str, tuple[int, bytes]]) -> None:
        """Install a package from its saved files, whose names begin with `site/` or `bin/`."""
        # RECORD goes last, since a file that is newer than it passes for an edited one.
        for name in sorted(files, key=lambda name: name.endswith("/RECORD")):
            place, _, inner = name.partition("/")
            mode, content = files[name]
            if place == "bin":
                self._add_script(os.path.basename(inner), content)
            else:
                self._add_file(inner, content, mode)

    def add_module(self, name: str, content: bytes) -> None:
        self._add_file(f"{name}.py", content)

    def add_path_entries(self, package: Package, root: str, folders: Iterable[str]) -> None:
        """Stand in for an editable install whose files are not on record."""
        name = re.sub(r"\W", "_", package.name)
        self._add_file(f"{name}.pth", os.fsencode("".join(f"{folder}\n" for folder in folders)))
        metadata = f"Metadata-Version: 2.1\nName: {package.name}\nVersion: {package.version}\n"
        origin = {"url": pathlib.Path(root).as_uri(), "dir_info": {"editable": True}}
        for file, text in (("METADATA", metadata), ("direct_url.json", json.dumps(origin))):
            self._add_file(f"{name}-{package.version}.dist-info/{file}", text.encode())

    def apply_edits(self, package: Package, edits: Mapping[str, bytes]) -> None:
        """Repeat edits that were made in `site-packages`, in a copy of the package."""
        if shared := self._inventory.installations.get(canonical_name(package.name)):
            for name in listed_files(shared.metadata):
                origin, copy = (os.path.join(site, name) for site in (shared.site, self._site))
                if not name.startswith(("/", "../")) and not os.path.exists(copy):
                    os.makedirs(os.path.dirname(copy), exist_ok=True)
                    with contextlib.suppress(FileNotFoundError):
                        shutil.copy2(origin, copy)
        for name, content in edits.items():
            self._add_file(name, content)

    def link_base_environment(self, is_replaced: Callable[[Package], bool]) -> None:
        """Put the shared packages on the path, less the editable ones that `is_replaced`."""
        hidden: set[str] = set()
        for one in self._inventory.installations.values():
            if one.package.origin == "editable" and is_replaced(one.package):
                names = listed_files(one.metadata) or ["easy-install.pth"]
                hidden.update(os.path.join(one.site, name) for name in names)
        lines = [_BOOT_LINE]
        for site in self._base_sites:
            lines.append(site)
            for name in names_in(site):
                is_hidden = os.path.join(os.path.realpath(site), name) in hidden
                if name.endswith(".pth") and name != "_virtualenv.pth" and not is_hidden:
                    lines.append(f"import site; site.addpackage({site!a}, {name!a}, None)")
        self._add_file("00-samerun.pth", os.fsencode("".join(f"{line}\n" for line in lines)))
        for site in self._base_sites:
            self._link_prefix(os.path.normpath(os.path.join(site, "../../..")))

    def _link_prefix(self, prefix: str) -> None:
        """Copies a shared environment's scripts, to run in this one, and links its other files."""
        for name in names_in(f"{prefix}/bin"):
            script = f"{prefix}/bin/{name}"
            with contextlib.suppress(OSError), open(script, "rb") as file:
                is_python = _PYTHON_HEADER.match(file.read(2048))
                if is_python and not os.path.lexists(f"{self.bin}/{name}"):
                    self._add_script(name, read_whole(script))
        if any(os.path.exists(f"{prefix}/{mark}") for mark in ("pyvenv.cfg", "conda-meta")):
            for folder in ("", "bin", "lib"):
                for name in names_in(os.path.join(prefix, folder)):
                    inner = os.path.join(folder, name)
                    if not name.startswith(("python", "pypy", "activate", ".")):
                        with contextlib.suppress(FileExistsError):
                            os.symlink(f"{prefix}/{inner}", f"{self.prefix}/{inner}")

    def _add_script(self, name: str, content: bytes) -> None:
        if found := _PYTHON_HEADER.match(content):
            header = f"#!{self.python}\n"
            if len(os.fsencode(header)) > _MAX_HEADER_BYTES or " " in header:
                header = f"#!/bin/sh\n'''exec' {shlex.quote(self.python)} \"$0\" \"$@\"\n' '''\n"
            content = os.fsencode(header) + content[found.end() :]
        write_file(os.path.join(self.bin, name), content, 0o755)

    def _add_file(self, name: str, content: bytes, mode: int = 0o644) -> None:
        path = os.path.normpath(os.path.join(self._site, name))
        if is_within(path, self._site):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            write_file(path, content, mode)
