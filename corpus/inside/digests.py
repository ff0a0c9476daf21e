"""Prints a digest of the weights in each checkpoint that is named.

torch.save writes a zip file, whose pickle may also hold times, paths and arguments. Only the
tensors' members count. Stable-Baselines3 puts such files in a zip file of its own. Of any other
file, all bytes count.
"""

import hashlib
import io
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path


def weights(content: bytes) -> Iterator[bytes]:
    if not content.startswith(b"PK"):
        yield content
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            if "/data/" in name:
                yield archive.read(name)
            elif name.endswith(".pth"):
                yield from weights(archive.read(name))


for path in sys.argv[1:]:
    found = b"".join(weights(Path(path).read_bytes()))
    if not found:
        sys.exit(f"{path} has no weights")
    print(hashlib.sha256(found).hexdigest())
