"""Compiles the preloaded library into the wheel, for both architectures that it supports.

Zig's C compiler comes as a Python package, so an install from source needs no compiler and no root.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = "src/samerun/record/native"
ARCHITECTURES = ("x86_64", "aarch64")
OLDEST_GLIBC = "2.17"
FLAGS = ("-shared", "-fPIC", "-O2", "-s", "-Wall", "-fvisibility=hidden", "-Wl,-Bsymbolic", "-ldl")


class PreloadLibraryHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root, FOLDER)
        edited = max(source.stat().st_mtime for source in folder.glob("*.[ch]"))
        for architecture in ARCHITECTURES:
            library = folder / f"libsamerun-{architecture}.so"
            if not library.exists() or library.stat().st_mtime < edited:
                self._compile(folder, architecture, library)
            build_data["artifacts"].append(f"{FOLDER}/{library.name}")

    def _compile(self, folder: Path, architecture: str, library: Path) -> None:
        library.unlink(missing_ok=True)
        target = f"--target={architecture}-linux-gnu.{OLDEST_GLIBC}"
        compiler = (sys.executable, "-m", "ziglang", "cc", target)
        with tempfile.TemporaryDirectory() as cache:  # The home folder may be read-only.
            variables = {**os.environ, "ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
            command = [*compiler, *folder.glob("*.c"), *FLAGS, "-o", library]
            has_failed = subprocess.run(command, env=variables).returncode != 0
        if has_failed:
            self.app.display_warning(f"{library.name} was not built, so native reads will be a gap")
