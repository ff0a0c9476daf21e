"""Compiles the C libraries into the wheel, for both architectures that they support.

Zig's C compiler comes as a Python package, so an install from source needs no compiler and no root.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

#: By the start of its name: the folder of each library and its sources, and its own flags.
LIBRARIES = {
    "libsamerun": ("src/samerun/record/native", ("-fvisibility=hidden", "-Wl,-Bsymbolic", "-ldl")),
    "librows": ("src/samerun/store", ("-lm",)),
    "libstamps": ("src/samerun/snapshot", ()),
}
ARCHITECTURES = ("x86_64", "aarch64")
OLDEST_GLIBC = "2.17"
FLAGS = ("-shared", "-fPIC", "-O2", "-s", "-Wall")


class LibrariesHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as cache:  # The home folder may be read-only.
            for name, architecture in itertools.product(LIBRARIES, ARCHITECTURES):
                folder, flags = LIBRARIES[name]
                library = Path(self.root, folder, f"{name}-{architecture}.so")
                edited = max(source.stat().st_mtime for source in library.parent.glob("*.[ch]"))
                if not library.exists() or library.stat().st_mtime < edited:
                    self._compile(library, architecture, flags, cache)
                build_data["artifacts"].append(f"{folder}/{library.name}")

    def _compile(self, library: Path, architecture: str, flags: Sequence[str], cache: str) -> None:
        library.unlink(missing_ok=True)
        target = f"--target={architecture}-linux-gnu.{OLDEST_GLIBC}"
        compiler = (sys.executable, "-m", "ziglang", "cc", target)
        variables = {**os.environ, "ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
        command = [*compiler, *library.parent.glob("*.c"), *FLAGS, *flags, "-o", library]
        if subprocess.run(command, env=variables).returncode:
            self.app.display_warning(f"{library.name} was not built, so samerun must do without it")
