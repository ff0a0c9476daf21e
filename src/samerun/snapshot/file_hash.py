"""Fingerprints of data, whose cost does not grow with its size. `hasher.py` hashes it whole."""

import hashlib
import os
from collections.abc import Iterator

#: A larger file is fingerprinted by its size and by samples of its content.
FULL_HASH_BYTES = 64 * 1024 * 1024
SAMPLES = 64
SAMPLE_BYTES = 64 * 1024


def fingerprint_file(path: str, size: int) -> str:
    """The SHA-256 of the content or, past `FULL_HASH_BYTES`, of samples of it."""
    if size > FULL_HASH_BYTES:
        return sample_file(path, size, SAMPLES)
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(min(size + 1, 1 << 20)):
            digest.update(block)
    return digest.hexdigest()


def sample_file(path: str, size: int, samples: int) -> str:
    """A hash of the size and of evenly spaced pieces, the first and last among them."""
    if size <= samples * SAMPLE_BYTES:
        return fingerprint_file(path, size)
    digest = hashlib.sha256(b"samples of %d bytes\0" % size)
    with open(path, "rb", buffering=0) as file:
        for index in range(samples):
            offset = (size - SAMPLE_BYTES) * index // (samples - 1)
            digest.update(os.pread(file.fileno(), SAMPLE_BYTES, offset))
    return digest.hexdigest()


def walk_files(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """Each regular file beneath a folder, by its relative path, in a fixed order.

    Links are followed, since data sets are often put together from them; no folder is seen twice.
    """
    seen = set()
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            here = os.stat(os.path.join(folder, prefix))
            if (here.st_dev, here.st_ino) in seen:
                continue
            seen.add((here.st_dev, here.st_ino))
            with os.scandir(os.path.join(folder, prefix)) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            try:
                if entry.is_file():
                    yield prefix + entry.name, entry.stat()
                elif entry.is_dir() and entry.name not in (".git", ".samerun", "__pycache__"):
                    pending.append(f"{prefix}{entry.name}/")
            except OSError:
                continue
