"""Where programs keep their caches, and what in them a Trial must make afresh.

A download is the same whatever code asked for it. Anything else may have been derived from other
code than the Trial's, and is hidden. Of an unknown program's cache, only an experiment can tell
which it is: it is hidden first, and shown if the Trial cannot start without it.
"""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from ....analysis.default_settings import default_settings
from ....model.hf_cache import is_in_hub_cache
from ....model.paths import is_within, path_and_parents
from ....model.setup import Setup
from ....probes.system_files import names_in
from ....record.files import path_kinds

SHARED_MEMORY = "/dev/shm"
CACHE_VARIABLES = (
    *path_kinds.CACHE_VARIABLES.split(),
    *("XDG_CACHE_HOME", "UV_CACHE_DIR", "TORCH_HOME", "KERAS_HOME", "TRITON_HOME"),
    *("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE", "HF_ASSETS_CACHE"),
    *("HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE", "TIKTOKEN_CACHE_DIR"),
)
_CACHE_VARIABLE_NAME = re.compile(r"(?!SAMERUN_)(\w+_)?CACHE(_(DIR|HOME|PATH|ROOT|FOLDER))?")
_GENERAL = (".cache", "Library/Caches")
_IN_HOME = (*_GENERAL, ".keras", *path_kinds.HOME_CACHES.split())
#: Entries of `~/.cache` that hold downloads, and those whose keys are a hash of what they cache.
_DOWNLOADS = ("huggingface", "torch", "clip", "whisper", "kagglehub", "modelscope", "pip", "uv")
_KEYED_BY_CONTENT = ("matplotlib", "fontconfig", "ccache", "flashinfer", "vllm", "pocl", "samerun")
#: What `datasets` makes with the user's functions: by `map` and its like, and `from_generator`.
_DERIVED_DATASET_FILE = re.compile(r"cache-[\w-]+\.arrow|generator")
_DATASETS_DEPTH = 5


class CacheFolders:
    """The cache folders of a process with these variables. Links in paths are not resolved."""

    def __init__(self, variables: Mapping[str, str], trial_folder: str) -> None:
        given = {
            name: os.path.normpath(value)
            for name, value in variables.items()
            if value.startswith("/") and value.strip("/") and not is_within(value, trial_folder)
        }
        self.home = given.get("HOME")
        #: The folders that variables name, by the variable.
        self.named = {
            name: path
            for name, path in given.items()
            if name in CACHE_VARIABLES
            or (_CACHE_VARIABLE_NAME.fullmatch(name) and os.path.isdir(path))
        }
        self.in_home = [f"{self.home}/{name}" for name in _IN_HOME if self.home]
        self._general = {*self.in_home[: len(_GENERAL)], *self._named("XDG_CACHE_HOME")}
        hubs = {*self._named("HF_HOME"), *(f"{folder}/huggingface" for folder in self._general)}
        #: The folders of the `datasets` library.
        self.datasets = {*self._named("HF_DATASETS_CACHE"), *(f"{hub}/datasets" for hub in hubs)}
        self.downloads = {
            *(f"{folder}/{name}" for folder in self._general for name in _DOWNLOADS),
            *(f"{self.home}/.keras/{name}" for name in ("datasets", "models") if self.home),
            *(f"{folder}/downloads" for folder in self.datasets),
            *(f"{folder}/hub" for folder in self._named("HF_HOME", "TORCH_HOME")),
            *self._named("HF_HUB_CACHE", "KERAS_HOME", "TIKTOKEN_CACHE_DIR", "TRANSFORMERS_CACHE"),
        }

    def _named(self, *names: str) -> list[str]:
        return [self.named[name] for name in names if name in self.named]

    def contains(self, path: str) -> bool:
        """Any hidden folder in the home folder may be some program's cache."""
        folders = {*self._general, *self.named.values()}
        return path.startswith(f"{self.home}/.") or not folders.isdisjoint(path_and_parents(path))

    def with_locks(self) -> list[str]:
        """The folders in which `datasets` takes a lock even to read. It resolves their links."""
        patterns = (f"{glob.escape(folder)}/*/*/[0-9]*.*.*/" for folder in self.datasets)
        return [*self.datasets, *(found[:-1] for one in patterns for found in glob.iglob(one))]

    def derived_entries(self, needed: Collection[str]) -> set[str]:
        """The cache entries known to be made by the user's code, except the `needed` ones."""
        found = (
            path
            for folder in self.datasets
            for path in _derived_dataset_files(folder, _DATASETS_DEPTH)
        )
        return set(found).difference(needed)

    def unknown_entries(self, setup: Setup, needed: Collection[str]) -> set[str]:
        """The cache entries that may be derived or downloaded, except the `needed` ones."""
        known = (*_DOWNLOADS, *_KEYED_BY_CONTENT)
        entries = {
            f"{folder}/{name}"
            for folder in self._general
            for name in names_in(folder)
            if name not in known
        }
        entries.update(path for name, path in self.named.items() if name not in CACHE_VARIABLES)
        entries.update([SHARED_MEMORY], self._folders_named_cache(), self._files_written_by(setup))
        entries.update(_other_revisions(setup))
        return entries.difference(needed)

    def _folders_named_cache(self) -> Iterator[str]:
        """Folders that are named like a cache, such as `~/joblib_cache` and `~/.tool/cache`."""
        known = {*self.in_home, *self.named.values(), *self._general}
        for name in names_in(self.home) if self.home else ():
            folder = f"{self.home}/{name}"
            path = folder if "cache" in name.lower() else f"{folder}/cache"
            is_users_folder = path != folder and not name.startswith(".")  # A project, or data.
            if folder not in known and not is_users_folder and os.path.isdir(path):
                yield path

    def _files_written_by(self, setup: Setup) -> Iterator[str]:
        """The cached files and default settings that the run wrote. The Trial starts without."""
        settings = default_settings(setup)
        for item in setup.outputs:
            path = setup.absolute(item.path)
            is_download = is_in_hub_cache(path) or not self.downloads.isdisjoint(
                path_and_parents(path)
            )
            is_derived = self.contains(path) and not is_download
            if (is_derived or item.path in settings) and os.path.isfile(path):
                yield path


def _other_revisions(setup: Setup) -> Iterator[str]:
    """Those of the hub's data sets. Offline, `datasets` would load whichever is the newest."""
    folders = {
        folder
        for item in setup.inputs
        if item.revision and not is_in_hub_cache(item.path)
        for folder in path_and_parents(setup.absolute(item.path))
        if os.path.basename(folder) == item.revision.commit
    }
    for parent in map(os.path.dirname, folders):
        yield from filter(os.path.isdir, (f"{parent}/{name}" for name in names_in(parent)))


def _derived_dataset_files(folder: str, depth: int) -> Iterator[str]:
    """The files that `datasets` derived. A data set's lie in NAME/CONFIG/VERSION/HASH."""
    try:
        names = os.listdir(folder)
    except OSError:
        return
    yield from (f"{folder}/{name}" for name in filter(_DERIVED_DATASET_FILE.fullmatch, names))
    for name in names if depth > 1 else ():
        if name not in ("downloads", "generator") and not name.endswith(".lock"):
            yield from _derived_dataset_files(f"{folder}/{name}", depth - 1)


def needed_paths(paths: Iterable[str], words: Iterable[str]) -> set[str]:
    """These paths and those in these words, with the folders above, also through any link."""
    named = {*paths, *(path for word in words for path in re.findall(r"/[^:,;\s'\"]+", word))}
    spelled = {spell(path) for path in named for spell in (os.path.normpath, os.path.realpath)}
    return {folder for path in spelled for folder in path_and_parents(path)}
