"""Calls Slurm's programs, and reads what `squeue` says of this user's jobs.

It asks for named fields with a separator of its own, which every release prints alike. `--json`
needs plugins that a cluster may lack, and has changed its fields from release to release.
"""

import os
from collections.abc import Mapping

from ...model.named_tuple import NamedTuple
from ...probes.command import run_command
from .base import variables_for_node

_COMMAND_LIMIT_S = 120
#: The states of a job that may go better if it is tried again, and of one that would not.
LOST = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
FINAL = {
    "TIMEOUT": "reached Slurm's time limit; --executor-option time=MINUTES sets it",
    "DEADLINE": "missed its deadline",
    "OUT_OF_MEMORY": "ran out of memory; --executor-option mem=SIZE asks for more",
}


class QueuedJob(NamedTuple):
    """A job's line in `squeue`. The fields are named as its `--Format` names them."""

    #: Such as `7`, or `7_3` for a task of an array.
    jobarrayid: str
    state: str
    exit_code: str
    nodelist: str
    reason: str
    #: The path of the script that was submitted.
    command: str

    @property
    def has_ended(self) -> bool:
        return self.state in ("COMPLETED", "FAILED", "CANCELLED", *LOST, *FINAL)

    @property
    def returncode(self) -> int:
        """Negative for a signal.

        From Slurm 23.02 on, the field is `STATUS:SIGNAL`, or empty where there is no code. Older
        releases print a status of wait(2).
        """
        if ":" in self.exit_code:
            status, signal = map(int, self.exit_code.split(":"))
        else:
            status, signal = divmod(int(self.exit_code or 0), 256)
        return -(signal % 128) or status


def run_slurm(*command: str, variables: Mapping[str, str] | None = None) -> str:
    """Raises `ProbeError` if the program fails."""
    variables = variables_for_node(os.environ) if variables is None else variables
    return os.fsdecode(run_command(command, variables=variables, limit_s=_COMMAND_LIMIT_S))


def queued_jobs() -> dict[str, QueuedJob]:
    """By their ids. Slurm keeps those that have ended for some minutes."""
    fields = f"--Format={':|,'.join(QueuedJob._fields)}:"
    options = ("--me", "--all", "--array", "--states=all", "--noheader", fields)
    count = len(QueuedJob._fields)
    lines = (line.split("|", count - 1) for line in run_slurm("squeue", *options).splitlines())
    return {line[0]: QueuedJob(*line) for line in lines if len(line) == count}
