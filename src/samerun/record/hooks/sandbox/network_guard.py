"""Refuses a Trial's connections to any process but its own, and notes their addresses.

In a network namespace they would fail anyway, and this only names them.
"""

import contextlib
import errno
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NoReturn

from ....model.events import ConnectionBlocked
from ....model.sandbox import SandboxSpec
from ....probes.process import liveness
from ....probes.system_files import names_in, read_text
from ...core.patching import wraps
from ...session.session import Session
from ..dispatcher import Dispatcher

_MAX_REPORTED = 20
_TABLE_BYTES = 2**24
_NUMERIC = re.compile(r"[\d.]+|.*:.*")
#: A datagram socket that is connected to these sends nothing: it asks for its own address.
_ROUTE_PROBES = (53, 80)
_TCP_LISTENING = "0A"
_REFUSAL = "samerun keeps a trial from reaching {}; --allow-network lets it"


class NetworkGuard:
    """Checks each connection, datagram and name look-up, and raises for one that leads outside."""

    def __init__(self, sandbox: SandboxSpec, session: Session, dispatcher: Dispatcher) -> None:
        self._sandbox, self._writer, self._dispatcher = sandbox, session.writer, dispatcher
        self._reported: set[str] = set()

    def install(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "socket.connect": self._connect,
            "socket.sendto": self._check_address,
            "socket.sendmsg": self._check_address,
            "socket.getaddrinfo": lambda host, port, *_: self._look_up(host, port),
            "socket.gethostbyname": self._look_up,
        }
        paused = self._dispatcher.paused()  # As a decorator, it pauses anew for each call.
        self._dispatcher.intercept({event: paused(check) for event, check in handlers.items()})
        self._dispatcher.patch_on_import({"socket": _patch_connect_ex})

    def _look_up(self, host: str | bytes | None, port: object = None) -> None:
        name = os.fsdecode(host or "")
        is_known = _NUMERIC.fullmatch(name) or _short(name) in map(_short, self._sandbox.nodes)
        if not is_known and not _names_this_host(name):
            sockets = sys.modules["_socket"]
            self._refuse(f"{name}:{port}" if port else name, sockets.gaierror, sockets.EAI_NONAME)

    def _connect(self, sock: Any, address: Any) -> None:
        is_datagram = sock.type == sys.modules["_socket"].SOCK_DGRAM
        if not (is_datagram and isinstance(address, tuple) and address[1] in _ROUTE_PROBES):
            self._check_address(sock, address)

    def _check_address(self, sock: Any, address: Any) -> None:
        sockets = sys.modules["_socket"]
        if address is None:
            return
        if sock.family == sockets.AF_UNIX:
            path = os.fsdecode(address if isinstance(address, str) else bytes(address))
            if os.path.exists(path) and not self._sandbox.may_write(os.path.realpath(path)):
                self._refuse(path)
        elif sock.family in (sockets.AF_INET, sockets.AF_INET6):
            host, port = os.fsdecode(address[0]), address[1]
            protocol = "udp" if sock.type == sockets.SOCK_DGRAM else "tcp"
            if not _is_this_host(host, sock.family) or self._is_outside_listener(protocol, port):
                self._refuse(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")

    def _is_outside_listener(self, protocol: str, port: int) -> bool:
        """Whether a process outside the Trial listens there, and none of the Trial's own."""
        parent = self._sandbox.parent_pid
        if not any(_listening_sockets(parent, protocol, port)):
            return False
        held = set(_listening_sockets(os.getpid(), protocol, port))
        return all(held.isdisjoint(_open_files(pid)) for pid in liveness.descendants(parent))

    def _refuse(
        self, address: str, kind: type[OSError] = PermissionError, number: int = errno.EACCES
    ) -> NoReturn:
        if address not in self._reported and len(self._reported) < _MAX_REPORTED:
            self._reported.add(address)
            self._writer.add(ConnectionBlocked(address))
        raise kind(number, _REFUSAL.format(address))


def _patch_connect_ex(module: ModuleType) -> None:
    """It returns an error where `connect` raises one. Scripts ask it whether a port is free."""
    cls = module.socket
    original = cls.connect_ex

    @wraps(original)
    def connect_ex(sock: Any, address: Any, /) -> Any:
        try:
            return original(sock, address)
        except PermissionError as refusal:
            return refusal.errno

    cls.connect_ex = connect_ex


def _short(name: str) -> str:
    return name.partition(".")[0].lower()


def _names_this_host(name: str) -> bool:
    is_own = _short(name) in ("", "localhost", _short(os.uname().nodename))
    return is_own or name in read_text("/etc/hosts", _TABLE_BYTES).split()


def _is_this_host(host: str, family: int) -> bool:
    """Whether an address is this host's. Only such an address can be bound."""
    probe = sys.modules["_socket"].socket(family)
    try:
        probe.bind((host, 0))
    except OSError:
        return host == "::1"  # Where there is no IPv6, that fails for its own reason.
    finally:
        probe.close()
    return True


def _listening_sockets(pid: int, protocol: str, port: int) -> Iterator[str]:
    """The sockets that wait at a port in that process's network, as /proc names them."""
    for table in (protocol, f"{protocol}6"):
        for line in read_text(f"/proc/{pid}/net/{table}", _TABLE_BYTES).splitlines()[1:]:
            fields = line.split()
            is_waiting = protocol == "udp" or fields[3] == _TCP_LISTENING
            if is_waiting and fields[1].endswith(f":{port:04X}"):
                yield f"socket:[{fields[9]}]"


def _open_files(pid: int) -> Iterator[str]:
    for name in names_in(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            yield os.readlink(f"/proc/{pid}/fd/{name}")
