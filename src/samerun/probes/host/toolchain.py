"""The versions of the compilers and GPU libraries that training code builds with or loads."""

import os
import re
from collections.abc import Iterable

from ...model.gap import Gap
from ...model.setup import Package, versions_by_name
from ..command import ProbeError, run_command
from ..python.interpreter import find_program
from ..system_files import names_in

#: Each program, with the pattern of its version in what `--version` prints.
_PROGRAMS = {
    "gcc": r"\A\S+ (.*)",
    "clang": r"clang version (.*)",
    "cmake": r"cmake\S* version (.*)",
    "nvcc": r"release .+ V(.*)",
}
#: Each library, with the pattern of the packages that bring it and its file's name.
_LIBRARIES = {
    "cudnn": (r"(nvidia-)?cudnn(-cu\d+)?", "libcudnn.so"),
    "nccl": (r"(nvidia-)?nccl(-cu\d+)?", "libnccl.so"),
    "hip": (r"rocm-sdk-core|hip-runtime-amd", "libamdhip64.so"),
    "miopen": (r"miopen(-hip)?", "libMIOpen.so"),
}
_SYSTEM_FOLDERS = ("/usr/local/cuda/lib64", "/opt/rocm/lib")


def tools(packages: Iterable[Package], torch: str | None, gaps: list[Gap]) -> dict[str, str | None]:
    """The version of each tool and library. Those in the folder `torch` win over the system's."""
    found: dict[str, str | None] = {}
    for name, pattern in _PROGRAMS.items():
        printed = output_of([name, "--version"], gaps)
        match = re.search(pattern, printed or "")
        found[name] = match[1].strip() if match else None
    files = _library_files(torch, gaps)
    versions = versions_by_name(packages)
    for name, (pattern, file_name) in _LIBRARIES.items():
        packaged = (f"{v} ({n})" for n, v in versions.items() if re.fullmatch(pattern, n))
        on_disk = (_library(p, file_name) for p in files if file_name in p.rpartition("/")[2])
        found[name] = next(packaged, None) or next(on_disk, None)
    return found


def output_of(command: list[str], gaps: list[Gap]) -> str | None:
    """A program's output, in English. None, with no gap, if the program is not installed."""
    folders = (os.environ.get("PATH", os.defpath), "/sbin", "/usr/local/cuda/bin")
    if program := find_program(command[0], os.pathsep.join(folders), "/"):
        try:
            printed = run_command([program, *command[1:]], variables={**os.environ, "LC_ALL": "C"})
            return printed.decode(errors="replace").strip()
        except ProbeError as error:
            gaps.append(Gap("machine", command[0], str(error)))
    return None


def _library_files(torch: str | None, gaps: list[Gap]) -> list[str]:
    """Shared libraries, roughly in the order in which the loader would meet them."""

    def within(folders: Iterable[str]) -> list[str]:
        return [f"{folder}/{name}" for folder in folders if folder for name in names_in(folder)]

    first = f"{torch}/lib" if torch else "", *os.environ.get("LD_LIBRARY_PATH", "").split(":")
    cached = re.findall(r"=> (\S+)", output_of(["ldconfig", "-p"], gaps) or "")
    return [*within(first), *cached, *within(_SYSTEM_FOLDERS)]


def _library(path: str, file_name: str) -> str:
    """A library's real name ends in its version."""
    real = os.path.realpath(path)
    version = os.path.basename(real).partition(f"{file_name}.")[2]
    return f"{version or 'unknown version'} ({real})"
