"""A Python interpreter: this one, or another."""

import os
import sys
from collections.abc import Mapping

from ..model.paths import is_within
from ..model.setup import Python
from ..store.files import read_whole
from . import git
from .child import ProbeError, ask
from .standalone import describe


def _python(fields: list[str]) -> Python:
    version, implementation, executable, prefix, build, *path = fields
    return Python(version, implementation, executable, prefix, build, tuple(path))


def this_python() -> Python:
    return _python(describe.describe())


def other_python(
    executable: str,
    variables: Mapping[str, str] | None = None,
    cwd: str | None = None,
    flags: tuple[str, ...] = (),
) -> Python:
    """Start an interpreter as a command with these variables would, and ask it about itself."""
    script = read_whole(describe.__file__).decode()
    printed = ask([executable, "-B", *flags, "-c", script], variables=variables, cwd=cwd)
    # Its `sitecustomize` may have printed something too.
    _, mark, answer = os.fsdecode(printed).rpartition(f"{describe.MARK}\0")
    if not mark or answer.count("\0") < 5:
        raise ProbeError(f"{executable} is not a Python interpreter")
    return _python(answer.split("\0")[:-1])


def find_program(name: str, search_path: str, cwd: str) -> str | None:
    """The file that a shell would run for `name`."""
    folders = [""] if "/" in name else search_path.split(os.pathsep)
    candidates = (os.path.join(cwd, folder, name) for folder in folders)
    return next((p for p in candidates if os.path.isfile(p) and os.access(p, os.X_OK)), None)


def launch_folder() -> str | None:
    """Where this script was started, if it still works there or beneath, as Hydra's jobs do."""
    main = sys.modules.get("__main__")
    script, given = getattr(main, "__file__", None), "".join(sys.argv[:1])
    if getattr(main, "__spec__", None):  # `python -m` puts that folder first on the path.
        folder = sys.path[0]
    elif script and not os.path.isabs(given) and script.endswith(f"/{given}"):
        folder = script.removesuffix(given)
    else:
        return None
    folder = os.path.realpath(folder)
    is_same_project = git.top_level(folder) == git.top_level(os.getcwd())
    return folder if is_same_project and is_within(os.getcwd(), folder) and folder != "/" else None
