"""The list of a folder's files, and the hash that stands for its content."""

import hashlib
import stat
from typing import Any

from .codec import FORMAT, dumps, loads
from .errors import FormatError
from .named_tuple import NamedTuple


class File(NamedTuple):
    """A file or symbolic link; a link's content is its target.

    If `kept`, the store holds the content under `hash`. If not, `hash` only tells whether it
    changed, and is empty for a credential file.
    """

    mode: int
    size: int
    hash: str
    kept: bool = True

    @property
    def kind(self) -> str:
        """The part of the mode that git tracks, which does not vary with a user's umask."""
        if stat.S_ISLNK(self.mode):
            return "link"
        return "executable" if self.mode & stat.S_IXUSR else "file"

    def has_content_of(self, other: "File") -> bool:
        return (self.hash, self.kind) == (other.hash, other.kind)


#: Files by their path within the folder.
Manifest = dict[str, File]


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def content_hash(manifest: Manifest) -> str:
    """Equal for two folders that hold the same files, wherever and whenever they were made."""
    lines = [f"{file.kind} {file.hash} {path}\0" for path, file in manifest.items()]
    lines.sort()
    return hash_bytes("".join(lines).encode("utf-8", "surrogatepass"))


def dump_manifest(manifest: Manifest) -> bytes:
    return dumps({"format": FORMAT, "files": dict(sorted(manifest.items()))})


def load_manifest(content: bytes) -> Manifest:
    files: Any = loads(content).get("files")
    try:
        return {
            path: File(int(entry[0]), int(entry[1]), str(entry[2]), bool(entry[3]))
            for path, entry in files.items()
        }
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise FormatError("not a list of files") from None
