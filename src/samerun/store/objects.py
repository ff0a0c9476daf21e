"""File contents, each stored once under its SHA-256."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable

from ..model.errors import FormatError
from ..model.manifest import hash_bytes
from .files import REMOVED, make_folder, read_whole, write_atomically

_MANIFEST_START = b'{"format":'


class ObjectStore:
    """The `objects` folder of a store."""

    is_persistent = True

    def __init__(self, path: str) -> None:
        self.path = path

    def _path(self, name: str) -> str:
        return f"{self.path}/{name[:2]}/{name[2:]}"

    def reuse(self, name: str) -> bool:
        """Whether the object is there. It is touched, so that it counts as lately used."""
        try:
            os.utime(self._path(name))
        except FileNotFoundError:
            return False
        except OSError:  # A teammate's object can be used but not touched.
            return os.path.exists(self._path(name))
        return True

    def put(self, content: bytes) -> str:
        name = hash_bytes(content)
        if not self.reuse(name) or self._is_cut_short(name, len(content)):
            path = self._path(name)
            make_folder(os.path.dirname(path))
            write_atomically(path, content)
            if self._shared_mode:
                with contextlib.suppress(OSError):
                    os.chmod(path, self._shared_mode)
        return name

    def _is_cut_short(self, name: str, size_bytes: int) -> bool:
        """Whether an object is truncated, as it can be after its machine lost power."""
        with contextlib.suppress(OSError):
            return os.stat(self._path(name)).st_size != size_bytes
        return False

    @functools.cached_property
    def _shared_mode(self) -> int | None:
        """In a team's store, all must be able to touch an object, or `prune` misses their use."""
        mode = os.stat(self.path).st_mode
        return mode & 0o666 if mode & 0o022 else None

    def has(self, name: str) -> bool:
        return os.path.exists(self._path(name))

    def peek(self, name: str, size_bytes: int) -> bytes:
        """The start of the content; nothing if the object is not there."""
        try:
            with open(self._path(name), "rb") as file:
                return file.read(size_bytes)
        except FileNotFoundError:
            return b""

    def may_be_manifest(self, name: str) -> bool:
        return self.peek(name, len(_MANIFEST_START)) == _MANIFEST_START

    def discard(self, name: str, before: float) -> bool:
        """Delete an object unless it was touched since `before`. False if it stays.

        It is moved away before its time is read. A recorder's touch then either came first and is
        seen, or finds nothing, and the recorder stores the content again.
        """
        path, aside = self._path(name), self._path(name) + REMOVED
        try:
            if os.stat(path).st_mtime >= before:
                return False
            os.rename(path, aside)
            if os.stat(aside).st_mtime >= before:
                self.put_back([name])
                return False
            os.unlink(aside)
        except FileNotFoundError:  # Another prune is at it, and may have chosen to keep it.
            return not (self.has(name) or os.path.exists(aside))
        return True

    def put_back(self, names: Iterable[str]) -> None:
        """Undo the moves of a `discard`, also of one that was killed."""
        for path in map(self._path, names):
            with contextlib.suppress(FileNotFoundError):
                os.rename(path + REMOVED, path)

    def get(self, name: str) -> bytes:
        """The content, checked against its name."""
        if not re.fullmatch(r"[0-9a-f]{64}", name):
            raise FormatError(f"{name!r} is not the name of an object")
        try:
            content = read_whole(self._path(name))
        except OSError as error:
            raise FormatError(f"{self._path(name)} cannot be read: {error.strerror}") from None
        if hash_bytes(content) != name:
            raise FormatError(f"{self._path(name)} is damaged")
        return content


class NullObjectStore(ObjectStore):
    """Takes content and stores nothing, for a look at the present that must leave no trace."""

    is_persistent = False

    def __init__(self) -> None:
        super().__init__(os.devnull)

    def reuse(self, name: str) -> bool:
        return True
