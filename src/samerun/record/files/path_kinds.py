"""What kind of place a path lies in, which decides what its use means for the record."""

import os
from typing import Literal

from ...model.library_files import is_library_scratch
from ...model.paths import ENVIRONMENT_MARKERS, is_site_folder, is_within, path_and_parents
from ...model.sandbox import SandboxSpec
from ...model.setup import Python
from ...store.cache.index import cache_folder
from ..core.launch_context import BOOT_FOLDER

#: `scratch` is where temporary files go, and where users also keep real data.
PathKind = Literal["source", "site", "scratch", "ignored", "elsewhere"]

_SYSTEM = (
    "/proc /sys /dev /etc /run /var/run /bin /sbin /lib /lib64 /usr/bin /usr/sbin /usr/lib "
    "/usr/lib64 /usr/include /usr/local/bin /usr/local/lib /usr/local/cuda /usr/share/zoneinfo "
    "/usr/share/fonts /usr/share/locale /usr/share/mime /usr/share/ca-certificates "
    "/usr/share/terminfo /var/cache/fontconfig /var/lib/dpkg /var/lib/rpm /System /Library"
)
#: Caches of compilers and tools, within the home folder.
HOME_CACHES = (
    ".cache/torch_extensions .cache/torch/kernels .cache/matplotlib .cache/fontconfig .cache/pip "
    ".cache/uv .cache/numba .cache/flashinfer .cache/vllm .triton .nv .cupy .config/matplotlib "
    ".cache/miopen .cache/mesa_shader_cache .cache/opencv .cache/pocl .cache/wandb/logs "
    ".pytensor .aesara .theano .cache/arviz .clearml/.session.json .clearml/cache/offline "
    ".ipython .jupyter .local/share/jupyter .python_history .pdbrc"
)
CACHE_VARIABLES = (
    "TORCHINDUCTOR_CACHE_DIR TRITON_CACHE_DIR TORCH_EXTENSIONS_DIR NUMBA_CACHE_DIR CUDA_CACHE_PATH "
    "CUPY_CACHE_DIR JAX_COMPILATION_CACHE_DIR MPLCONFIGDIR PYTHONPYCACHEPREFIX DVC_SITE_CACHE_DIR"
)
_SCRATCH = ("/tmp", "/var/tmp", "/dev/shm")
_IGNORED_PARTS = ("/__pycache__/", "/.git/", "/torchinductor_", ".egg-info/", ".dist-info/")


class PathClassifier:
    """The innermost known folder around a path decides, so a project can lie anywhere."""

    def __init__(self, store: str, sandbox: SandboxSpec | None) -> None:
        self._home = os.path.realpath(os.path.expanduser("~"))
        self._kinds: dict[str, PathKind] = dict.fromkeys(_SYSTEM.split(), "ignored")
        for folder in (*_SCRATCH, os.environ.get("TMPDIR")):
            self.add(folder, "scratch")
        self._kinds.update({f"{self._home}/{name}": "ignored" for name in HOME_CACHES.split()})
        for folder in (
            store,
            BOOT_FOLDER,
            cache_folder(),
            *map(os.environ.get, CACHE_VARIABLES.split()),
        ):
            self.add(folder, "ignored")
        if sandbox:
            self._kinds.update({sandbox.folder: "ignored", sandbox.root: "elsewhere"})
            self._kinds.update({sandbox.copy_of(folder): "scratch" for folder in _SCRATCH})

    def add(self, folder: str | None, kind: PathKind) -> None:
        if folder:
            self._kinds[os.path.abspath(folder)] = self._kinds[os.path.realpath(folder)] = kind

    def add_interpreter(self, python: Python) -> None:
        prefix = python.prefix or ""
        is_environment = any(os.path.exists(f"{prefix}/{n}") for n in ENVIRONMENT_MARKERS)
        self.add(f"{prefix}/bin", "ignored")
        if is_environment and self._kinds.get(os.path.realpath(prefix)) != "source":
            self.add(prefix, "ignored")
        for entry in python.path:
            if is_site_folder(entry):
                self.add(entry, "site")
            elif entry.endswith("/lib-dynload") or os.path.exists(f"{entry}/encodings/aliases.py"):
                self.add(entry, "ignored")

    def locate(self, path: str) -> tuple[PathKind, str]:
        """The kind of an absolute path's place, and the folder that makes it so."""
        inside = path + "/"
        if not any(part in inside for part in _IGNORED_PARTS) and not is_library_scratch(path):
            for folder in path_and_parents(path):
                if kind := self._kinds.get(folder):
                    return kind, folder
                if is_site_folder(folder):
                    return "site", folder
            return self._kinds.get("/", "elsewhere"), "/"
        return "ignored", path

    def kind_of(self, path: str) -> PathKind:
        return self.locate(path)[0]

    def is_too_wide(self, folder: str) -> bool:
        """Whether a folder holds far more than data: a source, the home or the temporary folder."""
        known = [path for path, kind in list(self._kinds.items()) if kind in ("source", "scratch")]
        return any(is_within(path, folder) for path in (self._home, *known))
