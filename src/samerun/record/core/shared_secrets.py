"""A nameless file in memory, with all secrets that a run has met. A link lies beside the channel.

Each process reads it, since it may be handed a secret under no name, as an argument or a task.
"""

import contextlib
import os
from collections.abc import Iterable

from ...store.files import read_whole
from .channel import send
from .launch_context import CHANNEL

_LINK = "secrets"


def send_secret(secret: str) -> None:
    """Tell the launcher and the run's other processes."""
    send("secret", secret)
    if link := shared_secrets_link():
        _append(link, secret)


def _append(link: str, secret: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        file = os.open(os.readlink(link), os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, os.fsencode(secret) + b"\0")
        finally:
            os.close(file)


def shared_secrets_link() -> str | None:
    """None without a launcher on this host, or without `/proc` or `/dev/shm`."""
    try:
        link = os.path.join(folder := os.path.dirname(os.environ[CHANNEL]), _LINK)
        file = os.readlink(os.readlink(link))
    except (KeyError, OSError):
        return None
    # In a container, the launcher's process id may be that of another process.
    return link if folder and os.path.basename(folder) in file else None


class SharedSecrets:
    """Follows the secrets that the launcher and the run's processes meet."""

    def __init__(self) -> None:
        self._link, self._size = shared_secrets_link(), 0

    def if_changed(self) -> list[str]:
        """All of them, or none if no other has come since the last call."""
        try:
            if self._link is None or os.stat(self._link).st_size == self._size:
                return []
            # By its path in /proc, which is never taken for an input.
            known, end, _ = read_whole(os.readlink(self._link)).rpartition(b"\0")
        except OSError:  # The launcher has ended.
            return []
        self._size = len(known + end)
        return [os.fsdecode(secret) for secret in known.split(b"\0") if secret]


class SecretsFile:
    """The launcher holds it open. `folder` is the channel's."""

    def __init__(self, folder: str) -> None:
        self._link = os.path.join(folder, _LINK)
        self._descriptor: int | None = None
        with contextlib.suppress(OSError):  # The Pythons of conda and uv may lack `memfd_create`.
            in_memory = f"/dev/shm/{os.path.basename(folder)}"
            self._descriptor = os.open(in_memory, os.O_CREAT | os.O_EXCL, 0o600)
            os.unlink(in_memory)
            os.symlink(f"{os.path.realpath('/proc/self')}/fd/{self._descriptor}", self._link)

    def add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            _append(self._link, secret)

    def close(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.unlink(self._link)
            os.close(self._descriptor)
