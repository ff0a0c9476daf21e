"""What the process that launches a sweep tells its jobs, wherever they run, and its launcher."""

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from ...model.events import RunInfo
from ...model.named_tuple import NamedTuple
from ...store import rendezvous

_VARIABLE = "SAMERUN_SWEEP"
_TASK = "record a job of the sweep"


class SweepJob(NamedTuple):
    """One job, which gets a run of its own. For the sweep as a whole, it is what all jobs share."""

    #: It runs this job alone.
    command: tuple[str, ...]
    cwd: str
    script: str | None
    name: str | None
    tags: tuple[str, ...]
    group: str

    def announce(self) -> None:
        os.environ[_VARIABLE] = json.dumps(self._asdict())

    @classmethod
    def announced(cls) -> "SweepJob | None":
        if _VARIABLE not in os.environ:
            return None
        found = cls(**json.loads(os.environ[_VARIABLE]))
        return found._replace(command=tuple(found.command), tags=tuple(found.tags))


def group_of(sweep: RunInfo) -> str:
    """That of the jobs, from the run of the command which launched them."""
    return sweep.group or sweep.name or f"sweep-{sweep.id}"


def note_recorded_job(attempt: str) -> None:
    """`attempt` is that of the command which launched the sweep."""
    rendezvous.claim(attempt, _TASK)


def has_recorded_jobs(attempt: str) -> bool:
    return not rendezvous.claim(attempt, _TASK)


def is_sweep_job(options: Mapping[str, Any]) -> bool:
    """Whether a worker's `start` begins a job of a sweep, rather than repeating its parent's.

    A spawned worker runs a script's unguarded `start` while it imports that script.
    """
    tools = sys.modules.get("multiprocessing.process")
    is_importing = tools is not None and getattr(tools.current_process(), "_inheriting", False)
    is_described = options.get("name") is not None or options.get("config") is not None
    return is_described and not is_importing and "RANK" not in os.environ
