"""How this Python was started, and whether it has started others."""

import re
import sys

_LOKY = re.compile(r"(from )?(joblib\.externals\.)?loky\.backend\.")


def is_spawned() -> bool:
    """Whether `multiprocessing` or joblib spawned this process, as a worker or a server."""
    return any(
        argument.startswith("from multiprocessing.") or _LOKY.match(argument)
        for argument in sys.orig_argv[1:]
    )


def has_spawned() -> bool:
    starters = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")
    return any(name in sys.modules for name in starters)


def is_interactive() -> bool:
    """A prompt or a notebook. IPython's shells set `sys.ps1` too."""
    return hasattr(sys, "ps1") or "ipykernel_launcher" in sys.orig_argv
