"""What can be worked out again, kept outside the store to save time.

The cache may be missing, read-only or damaged; that only costs time.
"""

import contextlib
import marshal
import os
import sys
from typing import Any

from ...model.manifest import hash_bytes
from ..files import read_whole, write_atomically


def cache_folder() -> str | None:
    """`$SAMERUN_CACHE_DIR`, else the platform's place for caches; None for a user with no home."""
    if chosen := os.environ.get("SAMERUN_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(chosen))
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(default)
    return os.path.join(base, "samerun") if os.path.isdir(os.path.dirname(base)) else None


def index_folder() -> str | None:
    return os.path.join(folder, "indexes") if (folder := cache_folder()) else None


class CacheIndex:
    """A dictionary of plain values, cached under a key.

    `kind` ends in a version, to be raised when the meaning of the entries changes.
    """

    def __init__(self, kind: str, key: str) -> None:
        folder = index_folder()
        name = hash_bytes(os.fsencode(f"{marshal.version} {key}"))[:32]
        self._path = os.path.join(folder, kind, name) if folder else None

    def load(self) -> dict[str, Any]:
        if self._path:
            with contextlib.suppress(OSError):
                stored = read_whole(self._path)
                # marshal is the quickest reader there is, but must not be given damaged data.
                if hash_bytes(stored[64:]).encode() == stored[:64]:
                    return dict(marshal.loads(stored[64:]))
        return {}

    def save(self, entries: dict[str, Any]) -> None:
        if self._path:
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
                content = marshal.dumps(entries)
                write_atomically(self._path, hash_bytes(content).encode() + content)
