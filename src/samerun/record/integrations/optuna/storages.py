"""Notes the files that studies are kept in, and keeps a Trial from the user's own studies.

A Trial gets an empty storage in the place of a server, or of a file that is not its own copy. The
Trial of one job needs no other trial, so it always gets an empty one.
"""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ....model.manifest import hash_bytes
from ...core.patching import Patch, call_before, replace_everywhere, wraps
from ...hooks.dispatcher import Dispatcher

_REPLACED = "the trial was given an empty one, since it must not write to yours"


class StorageHooks:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._sandbox = dispatcher.session.writer.sandbox if dispatcher.session else None
        self.files: set[str] = set()
        self._in_memory: Any = None

    def patches(self) -> dict[str, Patch]:
        return {
            "optuna.storages._rdb.storage": self._patch_databases,
            "optuna.storages.journal._file": self._patch_files,
            "optuna.storages._journal.file": self._patch_files,  # Before Optuna 4.
            "optuna.storages": self._patch_servers,
        }

    def _patch_databases(self, module: ModuleType) -> None:
        init = module.RDBStorage.__init__

        @wraps(init)
        def with_own_database(storage: Any, url: Any, *arguments: Any, **options: Any) -> None:
            if own := self._stand_in(str(url), _sqlite_file(str(url))):
                url, arguments = f"sqlite:///{own}", ()
                options = {k: v for k, v in options.items() if k.startswith(("heartbeat", "grace"))}
            init(storage, url, *arguments, **options)

        module.RDBStorage.__init__ = with_own_database

    def _patch_files(self, module: ModuleType) -> None:
        cls = getattr(module, "JournalFileBackend", None) or module.JournalFileStorage
        init = cls.__init__

        @wraps(init)
        def with_own_file(backend: Any, file_path: Any, *arguments: Any, **options: Any) -> None:
            if own := self._stand_in(str(file_path), str(file_path)):
                file_path, arguments, options = own, (), {}
            init(backend, file_path, *arguments, **options)

        cls.__init__ = with_own_file

    def _stand_in(self, address: str, file: str | None) -> str | None:
        """In a Trial that may not use this storage, the file to use instead."""
        if file:
            self.files.add(os.path.abspath(file))
        if (sandbox := self._sandbox) is None or file == "":
            return None
        real = file and os.path.realpath(file)
        if not sandbox.job and real and real.startswith(sandbox.root) and sandbox.may_write(real):
            return None
        self._note_replaced()
        own = os.path.join(sandbox.folder, f"study-{hash_bytes(os.fsencode(address))[:16]}")
        self.files.add(own)
        return own

    def _note_replaced(self) -> None:
        if self._sandbox and not self._sandbox.job:
            self._dispatcher.dispatch(
                lambda session: session.writer.add_gap("trial", "Optuna's storage", _REPLACED)
            )

    def _patch_servers(self, module: ModuleType) -> None:
        if self._sandbox is None:
            return
        get_storage: Callable[[Any], Any] = module.get_storage
        self._in_memory = module.InMemoryStorage()

        @wraps(get_storage)
        def get_own_storage(storage: Any) -> Any:
            if self._is_safe(module, found := get_storage(storage)):
                return found
            self._note_replaced()
            return self._in_memory

        replace_everywhere(module, "get_storage", get_own_storage)
        if self._sandbox.job:
            study = sys.modules["optuna"].Study
            study.__init__ = call_before(study.__init__, self._create_if_missing)

    @staticmethod
    def _is_safe(storages: ModuleType, storage: Any) -> bool:
        """Whether it is in memory, or of a kind that the patches above have seen to."""
        if isinstance(storage, storages.JournalStorage):
            return hasattr(storage._backend, "_file_path")
        return isinstance(storage, storages.InMemoryStorage | storages._CachedStorage)

    def _create_if_missing(
        self, _study: Any, study_name: str, storage: Any, *_: Any, **__: Any
    ) -> None:
        """`load_study` must find its study in the empty storage."""
        assert self._sandbox is not None
        assert self._sandbox.job is not None
        optuna = sys.modules["optuna"]
        storage = optuna.storages.get_storage(storage)
        if study_name not in {study.study_name for study in storage.get_all_studies()}:
            directions = [
                optuna.study.StudyDirection[name] for name in self._sandbox.job.directions
            ]
            storage.create_new_study(directions, study_name)


def _sqlite_file(url: str) -> str | None:
    """Empty for a database in memory, and None for a server."""
    scheme, _, path = url.partition("://")
    if scheme.partition("+")[0] != "sqlite":
        return None
    path = path[1:].partition("?")[0].removeprefix("file:")
    return "" if path == ":memory:" else path
