"""How this Python was started, and whether it has started others."""

import re
import sys

_LOKY = re.compile(r"(from )?(joblib\.externals\.)?loky\.backend\.")
_FOLDERS_OF_RAY = ("_private", "autoscaler", "dashboard")


def is_spawned() -> bool:
    """Whether `multiprocessing` or joblib spawned this process, as a worker or a server."""
    return any(
        argument.startswith("from multiprocessing.") or _LOKY.match(argument)
        for argument in sys.orig_argv[1:]
    )


def is_of_ray() -> bool:
    """Whether this is one of the workers or servers that Ray starts."""
    script = next((word for word in sys.orig_argv[1:] if not word.startswith("-")), "")
    return any(f"-packages/ray/{folder}/" in script for folder in _FOLDERS_OF_RAY)


def has_spawned() -> bool:
    starters = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
    return any(name in sys.modules for name in starters)


def is_interactive() -> bool:
    """A prompt or a notebook. IPython's shells set `sys.ps1` too."""
    return hasattr(sys, "ps1") or "ipykernel_launcher" in sys.orig_argv
