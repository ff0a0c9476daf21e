"""Who a process is, in terms that another process can check later."""

import os
from collections.abc import Iterable

from ...model.manifest import hash_bytes
from ..system_files import names_in, read_text


def pid_space() -> str:
    """Equal for two processes that would see the same process under one id."""
    return _namespace("pid", os.uname().nodename)


def _namespace(kind: str, host: str) -> str:
    try:
        namespace = os.readlink(f"/proc/self/ns/{kind}")
    except OSError:
        namespace = ""
    boot = read_text("/proc/sys/kernel/random/boot_id")
    return hash_bytes(os.fsencode(f"{host} {boot} {namespace}"))[:16]


def _status(pid: int) -> list[str]:
    """The fields of proc(5)'s `stat` from the third on; none where there is no /proc."""
    return read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()


def pid_start(pid: int) -> str | None:
    fields = _status(pid)
    return fields[19] if fields else None


def age_s(pid: int) -> float | None:
    """How long ago a process started."""
    start, uptime = pid_start(pid), read_text("/proc/uptime").partition(" ")[0]
    return float(uptime) - int(start) / os.sysconf("SC_CLK_TCK") if start and uptime else None


def is_alive(pid: int, started: str | None) -> bool:
    """Whether a process of this pid space still runs. One that awaits reaping does not."""
    if fields := _status(pid):
        return fields[0] not in "ZX" and started in (None, fields[19])
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except (OSError, OverflowError):
        return False
    return pid > 0


def all_pids() -> set[int]:
    return {int(name) for name in names_in("/proc") if name.isdigit()}


def descendants(ancestor: int, among: Iterable[int] | None = None) -> dict[int, int]:
    """The processes beneath one, each with its parent, where /proc tells."""
    pids = all_pids() if among is None else among
    parents = {pid: int(fields[1]) for pid in pids if (fields := _status(pid))}
    found: dict[int, int] = {}
    generation = {ancestor}
    while generation := {p for p in parents.keys() - found.keys() if parents[p] in generation}:
        found.update((pid, parents[pid]) for pid in sorted(generation))
    return found


def command_line(pid: int) -> tuple[str, ...]:
    return tuple(read_text(f"/proc/{pid}/cmdline").split("\0")[:-1])


def parent_of(pid: int) -> int | None:
    return int(fields[1]) if (fields := _status(pid)) else None


def ancestors(pid: int) -> list[int]:
    """The nearest first; none where there is no /proc."""
    found = [pid]
    while (parent := parent_of(found[-1])) and parent not in found:
        found.append(parent)
    return found[1:]


def network() -> str:
    """Equal for two processes to which a loopback address means the same."""
    return _namespace("net", "" if os.path.isdir("/proc/self") else os.uname().nodename)
