"""The texts inside archives, pickles and other binary files. Nothing in them is run."""

import bz2
import contextlib
import gzip
import io
import lzma
import pickletools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from ..model.named_tuple import NamedTuple

#: The limits on how much of one archive is unpacked, and on how deeply archives are nested.
MAX_UNPACKED_BYTES = 256 * 1024 * 1024
_MAX_DEPTH = 3
_BLOCK_BYTES = 64 * 1024
_UNREADABLE = (
    *(OSError, EOFError, RuntimeError, ValueError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)
#: Protocol 2 and later say what they are. Earlier ones begin with a container or a class.
_PICKLE = re.compile(rb"\x80[\x02-\x05]|\([dl]p\d|[}\]]q|c[\w.]+\n\w+\n")


class PickleTexts(NamedTuple):
    texts: list[str]
    #: The entries of dictionaries, and so the attributes of objects, that are text on both sides.
    entries: list[tuple[str, str]]


def unpack(content: bytes, name: str, depth: int = _MAX_DEPTH) -> Iterator[tuple[bytes, str]]:
    """A file with its name, and then each file within it, as far as they can be read."""
    yield content, name
    room_bytes = MAX_UNPACKED_BYTES
    with contextlib.suppress(*_UNREADABLE):
        for stream, inner_name in _members(content, name) if depth else ():
            inner = _read(stream, room_bytes)
            room_bytes -= len(inner)
            yield from unpack(inner, inner_name, depth - 1)


def _members(content: bytes, name: str) -> Iterator[tuple[IO[bytes] | io.BufferedIOBase, str]]:
    file, stem = io.BytesIO(content), name.rpartition(".")[0]
    if content.startswith(b"PK\x03\x04"):  # Such as a PyTorch checkpoint, or an `.npz` file.
        with zipfile.ZipFile(file) as archive:
            yield from ((archive.open(member), member.filename) for member in archive.infolist())
    elif content.startswith(b"\x1f\x8b"):
        yield gzip.GzipFile(fileobj=file), stem
    elif content.startswith(b"BZh"):
        yield bz2.BZ2File(file), stem
    elif content.startswith(b"\xfd7zXZ"):
        yield lzma.LZMAFile(file), stem  # noqa: SIM115
    elif content.startswith((b"x\x01", b"x^", b"x\x9c", b"x\xda")):  # As joblib compresses.
        yield io.BytesIO(zlib.decompressobj().decompress(content, MAX_UNPACKED_BYTES)), stem
    elif content.startswith(b"\x93NUMPY") and b"'|O'" in content[:128]:
        yield io.BytesIO(content.partition(b"\n")[2]), stem


def _read(stream: IO[bytes] | io.BufferedIOBase, limit_bytes: int) -> bytes:
    """Reads up to about `limit_bytes`. Of a damaged stream, it keeps what comes before."""
    content = bytearray()
    with stream, contextlib.suppress(*_UNREADABLE):
        while len(content) < limit_bytes and (block := stream.read(_BLOCK_BYTES)):
            content += block
    return bytes(content)


def printable_texts(content: bytes) -> list[str]:
    return [text.decode() for text in re.findall(rb"[\t\n -~]{12,}", content)]


def read_pickles(content: bytes) -> PickleTexts:
    """What the pickles at the start of a file hold; nothing if it is another kind of file."""
    found, file = PickleTexts([], []), io.BytesIO(content)
    with contextlib.suppress(ValueError, LookupError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of the escapes in what is no pickle after all.
        while _PICKLE.match(content, file.tell()):
            _follow_pickle(file, found)
    return found


def _follow_pickle(file: IO[bytes], found: PickleTexts) -> None:
    """Keeps the stack that loading would, with None for all that is not text."""
    stack, marks, memo = list[str | None](), list[int](), dict[Any, str | None]()
    for code, argument, _ in pickletools.genops(file):
        if code.name == "MARK":
            marks.append(len(stack))
        elif code.name == "MEMOIZE" or code.name.endswith("PUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif code.name.endswith("GET"):
            stack.append(memo[argument])
        elif isinstance(argument, str) and "INST" not in code.name:
            stack.append(argument)
            found.texts.append(argument)
        else:
            if pickletools.markobject in code.stack_before:
                top, below = marks.pop(), code.stack_before.index(pickletools.markobject)
            else:
                top, below = len(stack), len(code.stack_before)
            if code.name in ("SETITEM", "SETITEMS", "DICT"):
                items = stack[-2:] if code.name == "SETITEM" else stack[top:]
                pairs = zip(items[::2], items[1::2], strict=False)
                found.entries.extend((name, value) for name, value in pairs if name and value)
            stack[top - below :] = [None] * len(code.stack_after)
