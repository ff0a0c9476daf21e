"""Files that libraries keep for themselves, as far as the spelling of a path tells."""

import re
from collections.abc import Mapping, Set

from .paths import SETTINGS_SUFFIXES, is_within, path_and_parents, relative

#: A larger file is taken for data, whatever its name.
MAX_SETTINGS_BYTES = 16 * 1024

_MAP_RESULT = re.compile(r"/cache-[0-9a-f]{16,32}(_\d+_of_\d+)?\.arrow$")
#: The tables of readers that LMDB and SQLite write even when they only read.
_LOCK_SUFFIXES = ("/lock.mdb", "mdb-lock", ".db-shm", ".sqlite-shm", ".sqlite3-shm")
#: The hub client's logs, chunks and notes of what it has downloaded, and DVC's locks and hashes.
_SCRATCH_PARTS = (
    *("/huggingface/xet/", "/.cache/huggingface/download/"),
    *("/.dvc/tmp/", "/var/tmp/dvc/repo/"),
)
_DATASET_INFO = re.compile(r"/\d+\.\d+\.\d+(/[0-9a-f]{16,64})?/dataset_info\.json$")

_SETTINGS_VARIABLE = re.compile(r"\w+_(HOME|CONFIG_?DIR|CONFIG)")
_CACHE = re.compile(r"(?i)cache|/(hub|datasets|checkpoints|runs|outputs?)/")
#: Accelerate keeps its settings within a cache.
_ACCELERATE_SETTINGS = "/accelerate/default_config.yaml"


def is_map_result(path: str) -> bool:
    """Whether `datasets` named the file, for the result of `map` or its like."""
    return path.endswith(".arrow") and _MAP_RESULT.search(path) is not None


def is_library_scratch(path: str) -> bool:
    """Whether a file is no data, though it may well lie among data."""
    return (
        path.endswith(_LOCK_SUFFIXES)
        or is_map_result(path)
        or any(part in path for part in _SCRATCH_PARTS)
    )


def is_trackers_own(path: str, stores: Set[str]) -> bool:
    """Whether it is in one of these stores of trackers, and is no artifact."""
    is_stored = bool(stores) and not stores.isdisjoint(path_and_parents(path))
    return is_stored and "/artifacts/" not in path


def is_dataset_info(path: str) -> bool:
    """Whether a file describes an entry in the cache of `datasets`."""
    return _DATASET_INFO.search(path) is not None


def is_settings_file(path: str, variables: Mapping[str, str]) -> bool:
    """Whether a file is named like settings, and lies where programs keep theirs.

    That is in a hidden entry of the home folder, or where a variable such as `KERAS_HOME` says.
    A result that a script caches lies elsewhere.
    """
    if not path.endswith(SETTINGS_SUFFIXES) or not path.startswith("/"):
        return False
    folders = (v for name, v in variables.items() if v and _SETTINGS_VARIABLE.fullmatch(name))
    places = [relative(path, folder) for folder in folders if is_within(path, folder)]
    if (in_home := relative(path, variables.get("HOME") or "\0")).startswith("."):
        places.append(in_home)
    if not places:
        return False
    return path.endswith(_ACCELERATE_SETTINGS) or not _CACHE.search(f"/{places[0]}")
