"""Finds an interpreter of a version, such as 3.11.7 or any 3.11."""

import contextlib
import glob
import os
import sys
from collections.abc import Iterator

from ..model.errors import BuildError
from ..model.progress import Progress
from ..model.setup import Python
from ..probes.command import ProbeError
from ..probes.python.interpreter import find_program, other_python, this_python
from .uv import run_uv


def find_interpreter(wanted: Python, progress: Progress) -> Python:
    """Finds or downloads the wanted Python. Failing both, it takes another patch release."""
    minor = wanted.minor
    others = []
    for executable in _candidates(wanted, progress):
        with contextlib.suppress(ProbeError):
            found = _described(os.path.realpath(executable))
            is_that_version = wanted.version in (found.version, found.minor)
            if found.implementation == wanted.implementation and is_that_version:
                return found
            others.append(found)
    for found in others:
        if (found.implementation, found.minor) == (wanted.implementation, minor):
            return found
    raise BuildError(
        f"Python {wanted.version} is not on this machine, and uv could not download it",
        f"install Python {minor} and put it on the PATH, or use --current-env",
    )


def _described(executable: str) -> Python:
    """The interpreter alone, with no environment. It need not be asked if it runs samerun too."""
    with contextlib.suppress(OSError):
        if executable == os.readlink("/proc/self/exe"):
            return this_python()._replace(executable=executable, prefix=sys.base_prefix, path=())
    return other_python(executable, {}, flags=("-E", "-S"))._replace(path=())


def _candidates(wanted: Python, progress: Progress) -> Iterator[str]:
    """Paths of interpreters to try. The likeliest to be the very same build come first."""
    minor = wanted.minor
    name = f"{'python' if wanted.implementation == 'cpython' else wanted.implementation}{minor}"
    homes = [e.removesuffix(f"/lib/{name}") for e in wanted.path if e.endswith(f"/lib/{name}")]
    pyenv = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    homes += sys.base_prefix, f"{pyenv}/versions/{wanted.version}"
    homes += sorted(glob.glob(f"{glob.escape(pyenv)}/versions/{glob.escape(minor)}.*"))
    folders = [f"{home}/bin" for home in homes] + os.get_exec_path()
    found = (find_program(name, folder, "") for folder in dict.fromkeys(folders))
    yield from (program for program in found if program and "/shims/" not in program)

    request = f"{wanted.implementation}@{wanted.version}"
    find = ["python", "find", "--no-project", "--managed-python", "--", request]
    with contextlib.suppress(ProbeError):
        yield run_uv(find).strip()
    with contextlib.suppress(ProbeError):
        progress.update(f"Downloading Python {wanted.version}")
        run_uv(["python", "install", "--no-bin", "--", request])
        yield run_uv(find).strip()
