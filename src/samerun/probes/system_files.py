"""The small files through which a kernel and a system describe themselves."""

import os


def read_text(path: str, limit_bytes: int = 16384) -> str:
    """The start of a small system file, or nothing where the system has no such file."""
    try:
        with open(path, "rb") as file:
            return file.read(limit_bytes).decode(errors="replace").strip()
    except OSError:
        return ""


def names_in(folder: str) -> list[str]:
    """A folder's entries, or none where the system has no such folder."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def file_behind(descriptor: int) -> str | None:
    """The regular file that this process has open under a descriptor, where /proc tells."""
    try:
        path = os.readlink(f"/proc/self/fd/{descriptor}")
    except OSError:
        return None
    return path if os.path.isfile(path) else None
