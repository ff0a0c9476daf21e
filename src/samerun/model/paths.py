"""What can be said of a path from its spelling alone. Paths are normalised POSIX text."""

import itertools
import posixpath
import re
from collections.abc import Container, Iterator

PYTHON_SUFFIXES = (".py", ".pyi", ".pyx", ".ipynb")
SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".sbatch", ".slurm")
CODE_SUFFIXES = (*PYTHON_SUFFIXES, *SHELL_SUFFIXES, ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".rs")
#: Those of the files in which programs keep their settings.
SETTINGS_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", "rc", "settings")
#: A folder that holds one of these is a virtual or conda environment.
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
SUITE_FILE = "samerun.toml"
_MAX_LOCK_BYTES = 64


def is_code(path: str) -> bool:
    return path.endswith(CODE_SUFFIXES)


def without_numbers(path: str) -> str:
    """A file's name, alike for `step-100.pt` and `step-2000.pt`."""
    return re.sub(r"\d+", "0", posixpath.basename(path))


def is_lock_file(path: str, size: int = 0) -> bool:
    """Whether a file is a mutex between processes. That holds a pid at most, unlike `uv.lock`.

    Its size is unknown when it is opened for writing, and a run of DVC writes its `dvc.lock`.
    """
    name = path.rpartition("/")[2]
    is_named_so = name.endswith((".lock", ".lck")) or name.startswith((".lock_", ".lock-"))
    return is_named_so and name != "dvc.lock" and size <= _MAX_LOCK_BYTES


def is_python(program: str) -> bool:
    return re.fullmatch(r"(python|pypy)[\d.]*t?", posixpath.basename(program)) is not None


def is_site_folder(path: str) -> bool:
    return path.endswith(("/site-packages", "/dist-packages"))


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies beneath it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def relative(path: str, folder: str) -> str:
    """`path` as seen from `folder` if it lies within, else unchanged."""
    if not is_within(path, folder):
        return path
    return path[len(folder) :].lstrip("/") or "."


def absolute(path: str, folder: str) -> str:
    """`path` as a process working in `folder` means it."""
    return posixpath.normpath(posixpath.join(folder, path))


def path_and_parents(path: str) -> Iterator[str]:
    """The path, then each folder above it, nearest first. The root itself is left out."""
    while path and path != "/":
        yield path
        path = path.rpartition("/")[0]


def innermost(path: str, folders: Container[str]) -> str | None:
    """The nearest of `folders` that holds the path."""
    return next((folder for folder in (*path_and_parents(path), "/") if folder in folders), None)


def path_candidates(arguments: tuple[str, ...]) -> Iterator[str]:
    """Each part of a command line that could be a path: `x`, `--data=x` and `data=x` give `x`."""
    for argument in arguments:
        if not argument.startswith("-"):
            yield argument
        if value := argument.partition("=")[2]:
            yield value


def module_of(command: tuple[str, ...]) -> str | None:
    """The module that a command runs with Python's own `-m`, if any."""
    if not command or not is_python(command[0]):
        return None
    options = [*itertools.takewhile(lambda word: word.startswith("-"), command[1:])]
    return program_of(command) if options[-1:] == ["-m"] else None


def program_of(command: tuple[str, ...]) -> str:
    """The script or module that a Python's command line runs, wherever that lies."""
    return posixpath.basename(next((word for word in command[1:] if word[:1] != "-"), ""))
