"""A pipe from recorded processes to their launcher, for what must not go through the store.

A message is `KIND TEXT` and a NUL. The kinds are:

secret    a value to take out of the log
warning   to be shown once for all processes
entered   the id of a process that is being recorded
python    the id and executable of one that cannot be
restarted the job goes on as a new attempt
merge     the folder of the attempt that the job's other nodes are in
flushed   output is waiting that should be read at once, as it is after any message
began     in a Trial, the script has reached the `start` from which its output counts
moved-on  the script began another run, to which all further output belongs
sweep     the group of a multirun's jobs, and the last argument of the process that launches them
jobs      the group of the jobs that run within the script

Beside the pipe is a link to a nameless file in memory, with all secrets that the run has met.
Each process reads it, since it may be handed one under no name, as an argument or a task.
"""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator

from ...model.errors import reason
from ...store.files import read_whole
from ...text.ansi import printable
from .launch_context import CHANNEL

#: POSIX guarantees that no write of up to 512 bytes is interleaved with another; Linux, 4096.
_MAX_MESSAGE_BYTES = 4096
#: Time for the launcher to empty the pipes, once a message has woken it.
_PIPE_DRAIN_S = 0.14
_SECRETS = "secrets"

_warned: set[str] = set()


def send(kind: str, text: str) -> bool:
    """Whether a launcher got the message. It never blocks."""
    try:
        pipe = os.open(os.environ[CHANNEL], os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, os.fsencode(f"{kind} {text}")[: _MAX_MESSAGE_BYTES - 1] + b"\0")
        finally:
            os.close(pipe)
    except (KeyError, OSError, ValueError):
        return False
    return True


def send_secret(secret: str) -> None:
    send("secret", secret)
    if link := shared_secrets_link():
        _append_secret(link, secret)


def _append_secret(link: str, secret: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        file = os.open(os.readlink(link), os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, os.fsencode(secret) + b"\0")
        finally:
            os.close(file)


def shared_secrets_link() -> str | None:
    """None without a launcher on this host, or without `/proc` or `/dev/shm`."""
    try:
        link = os.path.join(folder := os.path.dirname(os.environ[CHANNEL]), _SECRETS)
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


def warn(message: str) -> None:
    """Tell the user once, however many processes of the run meet the same trouble."""
    if message not in _warned:
        _warned.add(message)
        if not send("warning", message):
            print_notice(f"warning: {message}")


def print_notice(message: str) -> None:
    """Write to the terminal itself, past whatever a program has made of `sys.stderr`."""
    with contextlib.suppress(OSError):
        if sys.__stderr__ is not None:
            os.write(2, f"samerun: {printable(message)}\n".encode())


def flush_streams() -> None:
    """A program may have closed or replaced either of them."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def split_output(message: str) -> None:
    """Have the launcher tell what was printed up to now from what comes after."""
    flush_streams()
    # Or the launcher would take what is still in the pipes for the run's.
    if message == "began" and send("flushed", ""):
        time.sleep(_PIPE_DRAIN_S)
    if send(message, ""):
        time.sleep(_PIPE_DRAIN_S)


@contextlib.contextmanager
def never_raising() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn(f"part of this run is not recorded: {reason(error)}")


class ChannelReceiver:
    """The launcher's end: a named pipe in a private folder. Nothing in it ever lies on a disk."""

    def __init__(self) -> None:
        name = f"samerun-{os.urandom(8).hex()}"
        self._folder = os.path.abspath(os.path.join(os.environ.get("TMPDIR") or "/tmp", name))
        self.path = os.path.join(self._folder, "channel")
        os.mkdir(self._folder, 0o700)
        os.mkfifo(self.path, 0o600)
        # Open for writing too, so that the pipe does not read as ended between senders.
        self.descriptor = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
        self._pending = b""
        self._secrets_link = os.path.join(self._folder, _SECRETS)
        self._secrets: int | None = None
        with contextlib.suppress(OSError):  # The Pythons of conda and uv may lack `memfd_create`.
            in_memory = f"/dev/shm/{name}"
            self._secrets = os.open(in_memory, os.O_CREAT | os.O_EXCL, 0o600)
            os.unlink(in_memory)
            own = os.path.realpath("/proc/self")
            os.symlink(f"{own}/fd/{self._secrets}", self._secrets_link)

    def share_secrets(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            _append_secret(self._secrets_link, secret)

    def messages(self) -> Iterator[tuple[str, str]]:
        with contextlib.suppress(BlockingIOError):
            while True:
                self._pending += os.read(self.descriptor, 1 << 16)
        *whole, self._pending = self._pending.split(b"\0")
        return (os.fsdecode(message).partition(" ")[::2] for message in whole)

    def close(self) -> None:
        os.close(self.descriptor)
        if self._secrets is not None:
            with contextlib.suppress(OSError):
                os.unlink(self._secrets_link)
            os.close(self._secrets)
        with contextlib.suppress(OSError):
            os.unlink(self.path)
            os.rmdir(self._folder)
