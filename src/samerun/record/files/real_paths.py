"""`realpath` for the thousands of modules of a large library: one system call for each."""

import functools
import os


def real_path(path: str) -> str:
    """Of an absolute path. The links among its folders are followed only once."""
    folder, _, name = path.rpartition("/")
    if not folder or name in ("", ".", "..") or os.path.islink(path):
        return os.path.realpath(path)
    return f"{real_folder(folder).rstrip('/')}/{name}"


real_folder = functools.lru_cache(maxsize=4096)(real_path)
