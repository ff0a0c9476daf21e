"""What is known of data that the store does not keep, and whether two such records agree."""

import hashlib
from collections.abc import Iterable
from typing import Any, Literal

from .codec import dumps, loads
from .errors import FormatError
from .manifest import Manifest
from .named_tuple import NamedTuple

#: `unproved`: a file's times moved, and no hash tells whether its content did. `same-samples`:
#: the samples are equal, and one record has nothing more.
Match = Literal["same", "same-samples", "unproved", "changed"]
FileChange = Literal["changed", "added", "removed", "unproved"]
DIFFERENT: tuple[Match, ...] = ("unproved", "changed")
UNPROVED = "its times moved, and it was not hashed whole, so it may have changed"


class Version(NamedTuple):
    """A large file, or a folder, as it was at one time."""

    #: A digest of the sizes and times, which any edit changes.
    stamp: str
    #: Of all the content; None if it was not hashed in time.
    hash: str | None = None
    #: False if it had been written so lately that one more edit might have left the same times.
    is_settled: bool = True

    def match(self, other: "Version") -> Match:
        if self.hash and other.hash:
            return "same" if self.hash == other.hash else "changed"
        is_untouched = self.stamp == other.stamp and self.is_settled and other.is_settled
        return "same" if is_untouched else "unproved"


class ListedFile(NamedTuple):
    size: int
    modified_ns: int
    #: Its ctime. `cp -p` and `touch` can set the other time back, but not this one.
    changed_ns: int
    #: None if it was not hashed in time, and empty for a credential file.
    hash: str | None


#: The files of a folder, by their path within it.
FileList = dict[str, ListedFile]


def stamp_of(files: Iterable[tuple[str, ListedFile]]) -> str:
    digest = hashlib.sha256()
    for name, file in files:
        line = f"{file.size} {file.modified_ns} {file.changed_ns} {name}\0"
        digest.update(line.encode("utf-8", "surrogatepass"))
    return digest.hexdigest()


def file_list_of_manifest(manifest: Manifest) -> FileList:
    return {name: ListedFile(file.size, 0, 0, file.hash) for name, file in manifest.items()}


def changed_files(a: FileList, b: FileList) -> dict[str, FileChange]:
    """The files that are not proved to be the same in both."""
    found: dict[str, FileChange] = dict.fromkeys(b.keys() - a.keys(), "added")
    for name, old in a.items():
        if (new := b.get(name)) is None:
            found[name] = "removed"
        elif old.size != new.size:
            found[name] = "changed"
        elif old.hash is not None and new.hash is not None:
            if old.hash != new.hash:
                found[name] = "changed"
        elif (old.modified_ns, old.changed_ns) != (new.modified_ns, new.changed_ns):
            found[name] = "unproved"
    return dict(sorted(found.items()))


def dump_file_list(file_list: FileList) -> bytes:
    return dumps({"file_list": file_list})


def load_file_list(content: bytes) -> FileList:
    files: Any = loads(content).get("file_list")
    try:
        return {
            name: ListedFile(
                size=int(entry[0]),
                modified_ns=int(entry[1]),
                changed_ns=int(entry[2]),
                hash=None if entry[3] is None else str(entry[3]),
            )
            for name, entry in files.items()
        }
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise FormatError("not a list of files") from None
