"""Finds the compiled library, and loads it into this process."""

import _imp
import contextlib
import functools
import os
import re
import subprocess
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, cast

from ...model.errors import reason
from ...probes.command import ProbeError, time_limit_s
from ...probes.python.stdlib_imports import standard_library_first
from ...store.cache.index import CacheIndex, cache_folder
from ...store.files import read_whole, write_atomically
from ..core.launch_context import FILE_LOG, LIBRARY_NAME


def find_library() -> str:
    """A path that LD_PRELOAD can hold. Raises a `ProbeError` that says why there is none."""
    if os.environ.get("SAMERUN_PRELOAD", "").lower() == "off":
        raise ProbeError("SAMERUN_PRELOAD is off")
    name = LIBRARY_NAME.format(os.uname().machine)
    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), name)
    if sys.platform != "linux" or not os.path.isfile(path):
        raise ProbeError(f"samerun has no library for {os.uname().sysname} on {os.uname().machine}")
    return path if _can_be_preloaded(path) else _copy_to_cache(path)


def _can_be_preloaded(path: str) -> bool:
    """LD_PRELOAD is split at spaces and colons, and `$` begins a token in it."""
    return not re.search(r"[\s:$]", path)


def _copy_to_cache(path: str) -> str:
    status, cache = os.stat(path), cache_folder()
    if not cache or not _can_be_preloaded(cache):
        raise ProbeError("the paths of samerun and of its cache both hold a space or a colon")
    copy = f"{cache}/libraries/{status.st_size}-{status.st_mtime_ns}/{os.path.basename(path)}"
    if not os.path.exists(copy):
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        write_atomically(copy, read_whole(path))
    return copy


def check_preloading(library: str) -> None:
    """Raises unless it works. If it did not, every program of the run would print an error."""
    statuses = [os.stat(path) for path in (library, "/bin/sh")]
    files = [(status.st_dev, status.st_ino, status.st_ctime_ns) for status in statuses]
    # A cache may be shared by containers, and by nodes that mount a disk with `noexec`.
    passed = CacheIndex("preloading-1", library)
    state = {"files": files, "mount": os.statvfs(library).f_flag, "kernel": os.uname().release}
    if passed.load() == state:
        return
    # Only a shell that has loaded the library lacks the variable.
    tried = subprocess.run(
        ["/bin/sh", "-c", f'test -z "${FILE_LOG}"'],
        env={"LD_PRELOAD": library, FILE_LOG: os.devnull},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=time_limit_s(),
    )
    if tried.returncode or tried.stderr:
        said = os.fsdecode(tried.stderr).strip() or "/bin/sh ignores LD_PRELOAD"
        raise ProbeError(f"its library cannot be loaded here ({said})")
    passed.save(state)


def is_loaded() -> bool:
    with contextlib.suppress(OSError):
        return LIBRARY_NAME.format(os.uname().machine).encode() in read_whole("/proc/self/maps")
    return False


def function(name: str, result: str, *arguments: str) -> Callable[..., Any]:
    """The library's `samerun_NAME`, whose types go by their names in `ctypes`, or are `void`.

    Raises a `ProbeError` if there is none. A call holds the GIL, so that no other thread frees the
    memory that it was given.
    """
    try:
        ctypes, library = _load(find_library())
        found: Any = library[f"samerun_{name}"]
    except (OSError, ImportError, AttributeError) as error:
        raise ProbeError(f"its library cannot be loaded here ({reason(error)})") from None
    found.restype = None if result == "void" else getattr(ctypes, result)
    found.argtypes = [getattr(ctypes, argument) for argument in arguments]
    return cast(Callable[..., Any], found)


@functools.cache
def _load(path: str) -> tuple[ModuleType, Any]:
    with standard_library_first():
        import ctypes

    return ctypes, ctypes.PyDLL(path)


def attach(log_folder: str) -> None:
    """Have this process, and the programs that it starts from now on, log to that folder."""
    _watch_new_extensions()
    function("attach", "void", "c_char_p")(os.fsencode(log_folder))
    if FILE_LOG in os.environ:  # That of an enclosing `samerun run`.
        os.environ[FILE_LOG] = log_folder


@functools.cache
def _watch_new_extensions() -> None:
    wrap_new_objects = function("wrap_new_objects", "void")
    exec_dynamic: Callable[[Any], int] = _imp.exec_dynamic

    def exec_extension(module: Any) -> int:
        wrap_new_objects()
        return exec_dynamic(module)

    _imp.exec_dynamic = exec_extension
