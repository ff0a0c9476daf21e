"""Watches a Trial's own code test for files, look for them, and hand them to other programs.

No audit event tells of `os.stat`, so it is wrapped. That is never done to a run of the user's.
"""

import functools
import glob
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from ....model.paths import absolute, is_python, path_candidates
from ...core.launch_context import RECORDER_FOLDER
from ...files.path_queries import PathQueryLog
from ...files.shell_scripts import find_reads, inline_script
from ...session.session import Session
from ..audit import WRITE_FLAGS, path_of
from ..dispatcher import Dispatcher, Handler, stack_frames
from . import os_functions

_SAMERUN = os.path.dirname(RECORDER_FOLDER) + "/"
_STANDARD = os.path.dirname(os.__file__) + "/"
_HOOK_FILES = (
    "/sandbox/path_queries.py",
    "/core/patching.py",
    "/sandbox/listings.py",
    "/hooks/dispatcher.py",
)
#: They read no data but what their arguments name, or start a Python that is recorded itself.
_PLAIN_PROGRAMS = (
    r"cat|zcat|head|tail|wc|e?grep|cut|sort|jq|ls|cp|mv|tar|g?unzip|gzip|ffmpeg|ffprobe|sox|"
    r"(md5|sha\d+)sum|torchrun|accelerate|uv"
)
#: What they read is the machine, or is on record in another way.
_WITHOUT_DATA = (
    r"git|pip[\d.]*|nvidia-smi|nvcc|uname|hostname|lscpu|nproc|free|df|ps|date|which|file|"
    r"ldconfig|echo|true|false|sleep|mkdir|rm|touch|kill|clear|stty"
)


def install(dispatcher: Dispatcher) -> None:
    def noting(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            dispatcher.dispatch(_on_stat, arguments[0] if arguments else options.get("path"))
        return original(*arguments, **options)

    for name in ("stat", "lstat", "access"):
        os_functions.wrap(name, noting)
    dispatcher.observe(_HANDLERS)


def _queries_if_user_code(
    session: Session, unless_through: tuple[str, ...] = ()
) -> PathQueryLog | None:
    """The query log if the user's code is the caller, directly or through the standard library."""
    files = (frame.f_code.co_filename for frame in stack_frames())
    has_left_the_hook = False
    for file in files:
        if file.startswith(_SAMERUN):
            if has_left_the_hook or not file.endswith(_HOOK_FILES):
                return None
            continue
        has_left_the_hook = True
        if file.startswith("<frozen importlib"):
            return None
        if file.startswith("<frozen") or (file.startswith(_STANDARD) and "-packages/" not in file):
            if any(part in file for part in unless_through):
                return None
            continue
        kind = session.router.classifier.kind_of(file)
        is_own = kind not in ("site", "ignored")
        return session.router.queries if is_own else None
    return None


def _on_stat(session: Session, file: object) -> None:
    if (queries := _queries_if_user_code(session)) and (path := path_of(file)):
        queries.note(path, "size")


def _on_open(session: Session, file: object, _mode: str | None, flags: int) -> None:
    """A missing file was as good as tested for. A file that exists becomes an input."""
    if flags & WRITE_FLAGS or (path := path_of(file)) is None:
        return
    if not os.path.exists(path):
        _on_stat(session, path)
    elif queries := session.router.queries:
        queries.note_read(path)


def _on_listdir(session: Session, folder: object) -> None:
    """A folder outside the copy becomes an input, if it is there."""
    if (path := path_of("." if folder is None else folder)) is None:
        return
    if _queries_if_user_code(session, ("/glob.py",)) and not _is_globbing():
        _note_pattern(session, f"{glob.escape(path)}/*")
    if not os.path.exists(path):
        _on_stat(session, path)


def _is_globbing() -> bool:
    return any(frame.f_code.co_name in ("glob", "rglob") for frame in stack_frames())


def _note_pattern(session: Session, pattern: object, *_: object) -> None:
    queries, path = _queries_if_user_code(session), path_of(pattern)
    if queries and path and queries.is_in_the_copy(path):
        queries.note(path, "matches")


def _on_glob(
    session: Session, pattern: str | bytes, _recursive: bool, folder: object, _descriptor: object
) -> None:
    start = path_of(folder) or os.getcwd()
    _note_pattern(session, os.path.join(glob.escape(start), os.fsdecode(pattern)))


def _on_pathlib_glob(between: str, session: Session, folder: object, pattern: object) -> None:
    _note_pattern(session, f"{glob.escape(path_of(folder) or '')}/{between}{pattern}")


def _on_popen(
    session: Session, _program: object, words: Any, cwd: object, variables: Mapping[Any, Any] | None
) -> None:
    if (queries := _queries_if_user_code(session, ("/ctypes/", "/platform.py"))) is None:
        return
    command, folder = tuple(map(os.fsdecode, words)), path_of(cwd) or os.getcwd()
    programs = [command[0]]
    if text := inline_script(command):
        given = {os.fsdecode(k): os.fsdecode(v) for k, v in (variables or os.environ).items()}
        programs = re.findall(r"(?:^|[;&|(`\n])\s*(?:\w+=\S*\s+)*([\w./-]{2,})", text)
        for read in find_reads(text, folder, given):
            session.router.note_shell_query(read, "a shell that the run started")
    for name in map(os.path.basename, programs):
        if is_python(name) or re.fullmatch(_WITHOUT_DATA, name):
            continue
        if not text:
            for word in path_candidates(command[1:]):
                queries.note(absolute(word, folder), "content")
        if not session.writer.sees_native_files and not re.fullmatch(_PLAIN_PROGRAMS, name):
            why = "no hook sees into a program that the run started"
            session.writer.add_gap("unseen-input", f"files read by {name}", why)


def _on_system(session: Session, text: str | bytes) -> None:
    _on_popen(session, None, ("sh", "-c", text), None, None)


_HANDLERS: dict[str, Handler] = {
    "open": _on_open,
    "os.listdir": _on_listdir,
    "os.scandir": _on_listdir,
    "glob.glob/2": _on_glob,
    "pathlib.Path.glob": functools.partial(_on_pathlib_glob, ""),
    "pathlib.Path.rglob": functools.partial(_on_pathlib_glob, "**/"),
    "subprocess.Popen": _on_popen,
    "os.system": _on_system,
}
