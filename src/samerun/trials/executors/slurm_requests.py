"""From what a task needs, and what the user chose, to the options of `sbatch`."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...model.errors import SamerunError
from ...model.resources import ExecutorSettings, Resources

#: One task on one node, with samerun's variables. It is the pool that tries a lost one again.
FIXED = (
    "--nodes=1",
    "--ntasks=1",
    "--export=ALL",
    "--no-requeue",
    "--chdir=/",
    "--output=/dev/null",
    "--error=/dev/null",
)
_RESERVED = {flag[2:].partition("=")[0] for flag in FIXED} | {
    *("array", "clusters", "export-file", "ntasks-per-node", "parsable", "quiet", "requeue"),
    *("test-only", "wait", "wrap"),
}
#: Options that say in another way what one of samerun's own does, by how their names begin.
_INSTEAD = {"cpus-per-task": ("cpus-per-",), "gres": ("gpus",), "mem": ("mem-per-",)}
#: A Trial's own time limit begins once its folder has been built.
_BUILD_S = 900


class Kind(NamedTuple):
    """Of node, within a partition."""

    cpus: int
    has_gpus: bool
    time_limit_s: float


def chosen_options(placement: ExecutorSettings) -> dict[str, Any]:
    chosen = {name.replace("_", "-").lower(): value for name, value in placement.options.items()}
    for name, value in chosen.items():
        if name in _RESERVED:
            raise SamerunError(f"the executor option {name} is not for a Trial; leave it out")
        if not isinstance(value, str | int | float):
            raise SamerunError(f"the executor option {name} must be text, a number, true or false")
    named = {"partition": placement.partition, "account": placement.account}
    return {**chosen, **{name: value for name, value in named.items() if value}}


def parse_node_types(listing: str, chosen: Mapping[str, Any]) -> list[Kind]:
    """Those that a job may get, from the lines `%P|%c|%l|%G` of `sinfo`."""
    wanted = str(chosen.get("partition") or os.environ.get("SBATCH_PARTITION", ""))
    rows = (line.split("|") for line in listing.splitlines() if line.count("|") == 3)
    return [
        Kind(int(cpus.rstrip("+")), "gpu" in resources, _seconds(limit))
        for name, cpus, limit, resources in rows
        if (name.rstrip("*") in wanted.split(",") if wanted else name.endswith("*"))
    ]


def _seconds(limit: str) -> float:
    """Of `[[days-]hours:]minutes:seconds`; anything else is no limit."""
    if not re.fullmatch(r"[\d:-]+", limit):
        return math.inf
    parts = reversed(re.split("[-:]", limit))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def _longest_s(nodes: Sequence[Kind]) -> float:
    return max((kind.time_limit_s for kind in nodes), default=math.inf)


def check_time(resources: Resources, chosen: Mapping[str, Any], nodes: Sequence[Kind]) -> None:
    """`sbatch --test-only` does not."""
    if "time" not in chosen and (wanted_s := resources.time_limit_s or 0) > _longest_s(nodes):
        raise SamerunError(
            f"it needs {wanted_s / 60:g} minutes, and the partition allows "
            f"{_longest_s(nodes) / 60:g}"
        )


def cut_to_fit(resources: Resources, nodes: Sequence[Kind]) -> Resources:
    most = max((kind.cpus for kind in nodes if kind.has_gpus or not resources.gpus), default=None)
    return resources._replace(cpus=min(resources.cpus, most or resources.cpus))


def flags(resources: Resources, chosen: Mapping[str, Any], nodes: Sequence[Kind]) -> list[str]:
    limit_s = resources.time_limit_s and min(resources.time_limit_s + _BUILD_S, _longest_s(nodes))
    own = {
        "cpus-per-task": resources.cpus,
        "gres": resources.gpus and f"gpu:{resources.gpus}",
        "mem": resources.memory_bytes and f"{math.ceil(resources.memory_bytes / 2**20)}M",
        "time": limit_s and math.ceil(limit_s / 60),
    }
    options = {
        name: value
        for name, value in own.items()
        if value and not any(other.startswith(_INSTEAD.get(name, ())) for other in chosen)
    }
    words = ((name, str(value)) for name, value in {**options, **chosen}.items())
    return [
        f"--{name}" if word.lower() in ("", "true") else f"--{name}={word}"
        for name, word in words
        if word.lower() != "false"
    ]
