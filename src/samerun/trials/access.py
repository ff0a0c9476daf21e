"""Where a Trial may write."""

import contextlib
import os
from collections.abc import Iterable, Mapping

from ..model.paths import lineage
from ..record import places
from ..store.cache import cache_folder, index_folder

_SYSTEM = ("/dev", "/proc")
_HOME_CACHES = (".cache", "Library/Caches", ".keras", *places.HOME_CACHES.split())
CACHE_VARIABLES = (
    *places.CACHE_VARIABLES.split(),
    *("XDG_CACHE_HOME", "UV_CACHE_DIR", "TORCH_HOME", "KERAS_HOME", "TIKTOKEN_CACHE_DIR"),
    *("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE", "TRANSFORMERS_CACHE"),
)


def _cache_folders(variables: Mapping[str, str]) -> set[str]:
    """Those of compilers, hubs and the like, for a process with these variables."""
    home = variables.get("HOME")
    folders = [f"{home}/{name}" for name in _HOME_CACHES] if home else []
    folders += (variables.get(name, "") for name in CACHE_VARIABLES)
    return {os.path.normpath(folder) for folder in folders if folder.startswith("/")}


def access_rules(
    variables: Mapping[str, str], protected: Iterable[str], writable: Iterable[str]
) -> dict[str, bool]:
    """`Stage.access`. What is `protected` stays so even if it lies within a cache."""
    own = cache_folder()
    if "HOME" in variables:  # Landlock can only allow a folder that exists.
        with contextlib.suppress(OSError):
            os.mkdir(variables.get("XDG_CACHE_HOME") or f"{variables['HOME']}/.cache", 0o700)
    groups = (
        ((*_SYSTEM, *_cache_folders(variables)), True),
        ((*protected, *([own] if own else [])), False),
    )
    rules = {os.path.realpath(path): may for paths, may in groups for path in paths}
    allowed = {os.path.realpath(path) for path in (*writable, *filter(None, [index_folder()]))}
    rules = {path: may for path, may in rules.items() if allowed.isdisjoint(lineage(path))}
    return {**rules, **dict.fromkeys(allowed, True)}
