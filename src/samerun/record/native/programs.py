"""Which programs' files are no data of a run, and which programs the library cannot see into."""

import contextlib
import functools
import os
import re
import struct

from ...model.paths import ENVIRONMENT_MARKERS, path_and_parents

#: Version control, installers, compilers, launchers and trackers. What they work on is recorded as
#: code, as packages or as the machine, or is their own bookkeeping.
_TOOLS = (
    r"git(-.*)?|uvx?|pixi|(micro)?mamba|conda|mise|ldconfig(\.real)?|ldd|lscpu|nvidia-.*|rocm.*|"
    r"([\w.]+-)*(gcc|g\+\+|cc|c\+\+|clang(\+\+)?|ld(\.\w+)?|as|ar)(-\d+)?|x86_64-.*|aarch64-.*|"
    r"cc1(plus)?|collect2|lto.*|nvcc|cicc|ptxas|cudafe\+\+|fatbinary|nvlink|ninja|cmake|ccache|"
    r"objdump|fc-list|srun|sbatch|scontrol|squeue|sinfo|mpirun.*|mpiexec.*|orted|prted?|hydra_.*|"
    r"ssh|lua[\d.]*|tclsh[\d.]*|wandb.*|gpu_stats|raylet|gcs_server"
)
#: Within the home folder: version managers, and what a shell reads as it starts.
_HOME_FILES = (
    ".pyenv .asdf .conda .nvm .nv .lmod.d .local/share/mise .local/share/uv .local/bin .cargo "
    ".bashrc .bash_profile .bash_logout .bash_history .profile .zshrc .zshenv .zprofile .inputrc"
)
_SYSTEM_FOLDERS = (
    "/usr/libexec /usr/share/terminfo /usr/share/lmod /usr/share/modules "
    "/usr/share/bash-completion /usr/share/misc /usr/share/libdrm /usr/share/nvidia "
    "/usr/share/perl /usr/share/perl5 /usr/share/openmpi /var/cache /var/lib/sss /opt/rocm "
    "/opt/amazon /opt/pyca /usr/local/ssl"
)
_VARIABLES = (
    "PYENV_ROOT ASDF_DATA_DIR LMOD_ROOT OPENSSL_CONF SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE"
)
_PT_INTERP, _PT_NOTE = 3, 4


def is_tool(program: str) -> bool:
    return re.fullmatch(_TOOLS, os.path.basename(program)) is not None


def tool_folders() -> list[str]:
    """Folders and files that only serve to start programs, or to check certificates."""
    in_home = (os.path.expanduser(f"~/{name}") for name in _HOME_FILES.split())
    named = filter(None, map(os.environ.get, _VARIABLES.split()))
    return [*in_home, *named, *_SYSTEM_FOLDERS.split()]


def environment_around(path: str) -> str | None:
    """The virtual or conda environment that holds a path, such as that of `activate`."""
    return next(filter(_is_environment, path_and_parents(os.path.dirname(path))), None)


@functools.lru_cache(maxsize=4096)
def _is_environment(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{marker}") for marker in ENVIRONMENT_MARKERS)


def why_unseen(program: str) -> str | None:
    """Why the library cannot see what a program opens, if it cannot."""
    with contextlib.suppress(OSError, struct.error), open(program, "rb") as file:
        header = file.read(4096)
        if not header.startswith(b"\x7fELF"):
            return None
        if header[4] != 2:
            return "it is a 32-bit program"
        start, size, count = struct.unpack_from("<Q14xHH", header, 32)
        segments = [struct.unpack_from("<I4xQ", header, start + n * size) for n in range(count)]
        if all(kind != _PT_INTERP for kind, _ in segments):
            return "it is statically linked"
        notes = (os.pread(file.fileno(), 256, at) for kind, at in segments if kind == _PT_NOTE)
        if any(b"\x04\0\0\0Go\0\0" in note for note in notes):
            return "it is a Go program, which opens files without the C library"
    return None
