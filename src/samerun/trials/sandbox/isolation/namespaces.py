"""Gives this process, and all that it starts, a network and mounts of its own. See namespaces(7).

It needs no root. The file also runs as a script, which finds out how much of this is allowed, and
so it imports nothing of samerun.
"""

import _socket
import ctypes
import fcntl
import os
import struct
import sys

# From the kernel's `linux/sched.h`, `linux/mount.h`, `linux/sockios.h` and `linux/if.h`.
_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_BIND, _RECURSIVE, _SLAVE = 1 << 12, 1 << 14, 1 << 19
_SET_FLAGS, _GET_ADDRESS, _SET_ADDRESS, _SET_NETMASK = 0x8914, 0x8915, 0x8916, 0x891C
_UP = 1
#: The script's exit codes, other than 0.
NO_NAMESPACES, NO_OVERLAYS = 1, 2


def _call(function: str, *arguments: int | bytes | None) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def enter(*, own_network: bool) -> None:
    """Unshares this process, which must have only one thread. Its user and group stay the same."""
    user, group = os.geteuid(), os.getegid()
    addresses = _addresses() if own_network else []
    wanted = _NEW_MOUNTS | _NEW_NETWORK if own_network else _NEW_MOUNTS
    try:  # Root would lose its rights to others' files in a user namespace, and may need none.
        _call("unshare", wanted)
    except PermissionError:
        _call("unshare", wanted | _NEW_USER)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())
    _call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)
    if own_network:
        _start_loopback(addresses)


def _interface_ioctl(request: int, name: str, value: bytes = b"") -> bytes:
    link = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    try:
        return fcntl.ioctl(link.fileno(), request, struct.pack("16s24s", name.encode(), value))[16:]
    finally:
        link.close()


def _addresses() -> list[bytes]:
    """This host's IPv4 addresses, as `sockaddr` structures."""
    found = []
    for _, name in _socket.if_nameindex():
        try:
            if name != "lo":
                found.append(_interface_ioctl(_GET_ADDRESS, name))
        except OSError:  # It has no address.
            continue
    return found


def _start_loopback(addresses: list[bytes]) -> None:
    """Brings `lo` up, with the host's addresses too: ranks find each other by the host's name."""
    _interface_ioctl(_SET_FLAGS, "lo", struct.pack("H", _UP))
    for number, address in enumerate(addresses):
        _interface_ioctl(_SET_ADDRESS, f"lo:{number}", address)
        _interface_ioctl(_SET_NETMASK, f"lo:{number}", address[:4] + b"\xff" * 4)


def _descriptor_path(descriptor: int) -> bytes:
    """A path to an open file that works after a mount covers it, and has no comma or colon."""
    return b"/proc/self/fd/%d" % descriptor


def mount_view(
    overlays: dict[str, str], binds: dict[str, str], empty: tuple[str, ...] = ()
) -> None:
    """Each folder in `overlays` is read as it is, and written to in `upper` of its value.

    Then each folder in `empty` becomes an empty one in memory, and each path in `binds` shows
    what its value was before all this.
    """
    layers = {path: (path, f"{own}/upper", f"{own}/work") for path, own in overlays.items()}
    sources = {*binds.values(), *(path for three in layers.values() for path in three)}
    opened = {path: os.open(path, os.O_PATH) for path in sources}
    for path, three in layers.items():
        # Without `volatile`, the end of a Trial would wait for the whole disk to be synced.
        options = b"lowerdir=%b,upperdir=%b,workdir=%b,userxattr,volatile"
        options %= tuple(_descriptor_path(opened[layer]) for layer in three)
        _call("mount", b"overlay", os.fsencode(path), b"overlay", 0, options)
    for path in empty:
        _call("mount", b"tmpfs", os.fsencode(path), b"tmpfs", 0, None)
    for path, source in sorted(binds.items()):
        _call(
            "mount",
            _descriptor_path(opened[source]),
            os.fsencode(path),
            None,
            _BIND | _RECURSIVE,
            None,
        )
    for descriptor in opened.values():
        os.close(descriptor)


def probe(*arguments: str) -> int:
    """Tries namespaces and overlays. Each argument pair is a folder and its overlay's folder."""
    try:
        enter(own_network=True)
    except OSError:
        return NO_NAMESPACES
    try:
        mount_view(dict(zip(arguments[::2], arguments[1::2], strict=True)), {})
    except OSError:
        return NO_OVERLAYS
    return 0


if __name__ == "__main__":
    os._exit(probe(*sys.argv[1:]))
