"""Finds the very build of a recorded package among those that are installed on this machine.

That saves compiling it again, and is the only way to one that no index has, such as the torch of
a vendor's container. It is copied, so that nothing the user does later reaches a Trial.
"""

import contextlib
import functools
import os
import re
import shutil
import sys
from collections.abc import Iterator

from ..model.named_tuple import NamedTuple
from ..model.paths import is_within
from ..model.setup import Package, Python, canonical_name
from ..probes.command import ProbeError
from ..probes.python.distribution import installed_files, listed_files, record_hash_of_file
from ..probes.python.interpreter import find_program, other_python
from ..probes.python.packages import Installation, Inventory
from ..probes.system_files import read_text
from ..redaction.redactor import Redactor
from ..store.cache import workspace
from .venv import Venv


class Build(NamedTuple):
    installation: Installation
    #: Its files that have been changed or removed since it was installed.
    altered: tuple[str, ...]

    def is_exactly(self, recorded: Package) -> bool:
        """A Trial repeats the recorded edits, whatever those files hold now."""
        return recorded.edited.keys() >= set(self.altered)

    def copy_into(self, venv: Venv) -> None:
        """Times are kept, since a file that is newer than RECORD passes for an edited one."""
        site, own = self.installation.site, workspace.workspace_root("environments")
        for name in listed_files(self.installation.metadata):
            origin, copy = (os.path.normpath(os.path.join(s, name)) for s in (site, venv.site))
            if is_within(copy, venv.prefix) and os.path.isfile(origin):
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(copy)
                if not (is_within(origin, own) and _link(origin, copy)):
                    shutil.copy2(origin, copy)


def _link(origin: str, copy: str) -> bool:
    with contextlib.suppress(OSError):
        os.link(origin, copy)
        return True
    return False


class PackagesAtHand:
    """Those of samerun's cached environments, of the recorded one and of the active one."""

    def __init__(self, recorded: Python) -> None:
        self._recorded = recorded
        self._checked: dict[str, Build] = {}

    def find(self, package: Package | None) -> Build | None:
        """One with the package's digest, the least altered. This reads all its files."""
        builds = []
        for installation in self._with_digest_of(package):
            if installation.metadata not in self._checked:
                self._checked[installation.metadata] = Build(installation, _altered(installation))
            builds.append(self._checked[installation.metadata])
            if package and builds[-1].is_exactly(package):
                return builds[-1]
        return min(builds, key=lambda build: len(build.altered), default=None)

    def exact(self, package: Package | None) -> Build | None:
        build = self.find(package)
        return build if package and build and build.is_exactly(package) else None

    def is_custom_build(self, package: Package | None) -> bool:
        """Whether it is at hand, and PyPI cannot have its wheel, so that it may need compiling."""
        for installation in self._with_digest_of(package):
            is_for_one_system = re.search(
                r"(?m)^Tag: .*-linux_", read_text(f"{installation.metadata}/WHEEL")
            )
            return installation.package.origin != "index" or bool(is_for_one_system)
        return False

    def _with_digest_of(self, package: Package | None) -> list[Installation]:
        found = self._installations.get(_identity(package), []) if package else []
        return [one for one in found if one.package.digest or _is_metapackage(one)]

    @functools.cached_property
    def _installations(self) -> dict[tuple[str | None, ...], list[Installation]]:
        found: dict[tuple[str | None, ...], list[Installation]] = {}
        for python in dict.fromkeys(self._environments()):
            for one in Inventory(python, Redactor()).installations.values():
                found.setdefault(_identity(one.package), []).append(one)
        return found

    def _environments(self) -> Iterator[Python]:
        for folder in filter(workspace.is_stamped, workspace.workspaces("environments")):
            with contextlib.suppress(OSError):
                yield Python(self._recorded.version, path=(Venv(f"{folder}/venv").site,))
        yield self._recorded
        programs = (find_program(n, os.environ.get("PATH", ""), "") for n in ("python", "python3"))
        for program in {next(filter(None, programs), sys.executable), sys.executable}:
            with contextlib.suppress(ProbeError):
                yield other_python(program)


def _identity(package: Package) -> tuple[str | None, ...]:
    return canonical_name(package.name), package.version, package.commit, package.digest


def _is_metapackage(installation: Installation) -> bool:
    """Such as `cuda-toolkit`, which torch requires. It has no files to give it a digest."""
    listed = listed_files(installation.metadata)
    is_only_metadata = bool(listed) and all(".dist-info/" in name for name in listed)
    return installation.package.origin == "index" and is_only_metadata


def _altered(installation: Installation) -> tuple[str, ...]:
    def is_intact(name: str, expected: str) -> bool:
        with contextlib.suppress(OSError):
            return record_hash_of_file(os.path.join(installation.site, name)) == expected
        return False

    files = installed_files(installation.metadata).items()
    return tuple(name for name, expected in files if not is_intact(name, expected))
