"""The launcher's end of the channel, whose messages `core/channel.py` lists."""

import contextlib
import os
from collections.abc import Iterator

from ..core.shared_secrets import SecretsFile


class ChannelReceiver:
    """A named pipe in a private folder. Nothing in it ever lies on a disk."""

    def __init__(self) -> None:
        name = f"samerun-{os.urandom(8).hex()}"
        self._folder = os.path.abspath(os.path.join(os.environ.get("TMPDIR") or "/tmp", name))
        self.path = os.path.join(self._folder, "channel")
        os.mkdir(self._folder, 0o700)
        os.mkfifo(self.path, 0o600)
        # Open for writing too, so that the pipe does not read as ended between senders.
        self.descriptor = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
        self._pending = b""
        self.secrets = SecretsFile(self._folder)

    def messages(self) -> Iterator[tuple[str, str]]:
        with contextlib.suppress(BlockingIOError):
            while True:
                self._pending += os.read(self.descriptor, 1 << 16)
        *whole, self._pending = self._pending.split(b"\0")
        return (os.fsdecode(message).partition(" ")[::2] for message in whole)

    def close(self) -> None:
        os.close(self.descriptor)
        self.secrets.close()
        with contextlib.suppress(OSError):
            os.unlink(self.path)
            os.rmdir(self._folder)
