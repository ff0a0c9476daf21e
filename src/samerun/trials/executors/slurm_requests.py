"""Turns a task's resources and the user's executor options into the options of `sbatch`."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...model.errors import SamerunError
from ...model.named_tuple import NamedTuple
from ...model.resources import ExecutorSettings, Resources

#: sbatch's options by their long names. True stands for a flag.
SbatchOptions = dict[str, str | bool]

#: A job has samerun's variables. The pool retries a lost job, and Slurm does not.
FIXED_OPTIONS: SbatchOptions = {
    "ntasks-per-node": "1",
    "export": "ALL",
    "no-requeue": True,
    "chdir": "/",
    "output": "/dev/null",
    "error": "/dev/null",
}
_RESERVED = FIXED_OPTIONS.keys() | {
    *("array", "clusters", "export-file", "nodes", "ntasks", "parsable", "quiet", "requeue"),
    *("test-only", "wait", "wrap"),
}
#: For an option that samerun sets, the prefixes of the user's options that replace it.
_REPLACED_BY = {"cpus-per-task": ("cpus-per-",), "gres": ("gpus",), "mem": ("mem-per-",)}
#: A Trial's own time limit begins once its folder has been built.
_BUILD_S = 900


class NodeType(NamedTuple):
    """A group of alike nodes in a partition."""

    cpus: int
    has_gpus: bool
    time_limit_s: float


def chosen_options(settings: ExecutorSettings) -> dict[str, Any]:
    chosen = {name.replace("_", "-").lower(): value for name, value in settings.options.items()}
    for name, value in chosen.items():
        if name in _RESERVED:
            raise SamerunError(f"the executor option {name} is not for a trial; leave it out")
        if not isinstance(value, str | int | float):
            raise SamerunError(f"the executor option {name} must be text, a number, true or false")
        if "\n" in f"{name}{value}":
            raise SamerunError(f"the executor option {name!r} must be on one line")
    named = {"partition": settings.partition, "account": settings.account}
    return {**chosen, **{name: value for name, value in named.items() if value}}


def parse_node_types(listing: str, chosen: Mapping[str, Any]) -> list[NodeType]:
    """The node types that a job may get, from the lines `%P|%c|%l|%G` of `sinfo`."""
    wanted = str(chosen.get("partition") or os.environ.get("SBATCH_PARTITION", ""))
    rows = (line.split("|") for line in listing.splitlines() if line.count("|") == 3)
    return [
        NodeType(int(cpus.rstrip("+")), "gpu" in resources, _seconds(limit))
        for name, cpus, limit, resources in rows
        if (name.rstrip("*") in wanted.split(",") if wanted else name.endswith("*"))
    ]


def _seconds(limit: str) -> float:
    """Parses `[[days-]hours:]minutes:seconds`. Anything else means no limit."""
    if not re.fullmatch(r"[\d:-]+", limit):
        return math.inf
    parts = reversed(re.split("[-:]", limit))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def _longest_s(nodes: Sequence[NodeType]) -> float:
    return max((node.time_limit_s for node in nodes), default=math.inf)


def check_time(resources: Resources, chosen: Mapping[str, Any], nodes: Sequence[NodeType]) -> None:
    """Raises if the partition's time limit is too short, which `sbatch --test-only` allows."""
    if "time" not in chosen and (wanted_s := resources.time_limit_s or 0) > _longest_s(nodes):
        raise SamerunError(
            f"it needs {wanted_s / 60:g} minutes, and the partition allows "
            f"{_longest_s(nodes) / 60:g}"
        )


def cut_to_fit(resources: Resources, nodes: Sequence[NodeType]) -> Resources:
    most = max((node.cpus for node in nodes if node.has_gpus or not resources.gpus), default=None)
    return resources._replace(cpus=min(resources.cpus, most or resources.cpus))


def options_for(
    resources: Resources, chosen: Mapping[str, Any], nodes: Sequence[NodeType]
) -> SbatchOptions:
    """The options that ask for the resources. Those that the user has `chosen` take priority."""
    own: dict[str, object] = {"nodes": resources.nodes, "cpus-per-task": resources.cpus}
    if resources.gpus:
        own["gres"] = f"gpu:{resources.gpus}"
    if resources.memory_bytes:
        own["mem"] = f"{math.ceil(resources.memory_bytes / 2**20)}M"
    if resources.time_limit_s:
        own["time"] = math.ceil(min(resources.time_limit_s + _BUILD_S, _longest_s(nodes)) / 60)
    options = {
        name: value
        for name, value in own.items()
        if not any(other.startswith(_REPLACED_BY.get(name, ())) for other in chosen)
    }
    words = ((name, str(value)) for name, value in {**options, **chosen}.items())
    return {
        name: True if word.lower() in ("", "true") else word
        for name, word in words
        if word.lower() != "false"
    }


def as_flags(options: SbatchOptions) -> list[str]:
    return [
        f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()
    ]
