"""Where this process stands in a distributed job. That changes as a script sets itself up."""

import os
import sys

from ...model.rank import int_variable, rank_from_scheduler, rank_from_variables


def rank() -> int:
    """The process group's, else the launcher's, else the scheduler's, else 0."""
    group = sys.modules.get("torch.distributed")
    if group is not None and hasattr(group, "get_rank") and group.is_initialized():
        return int(group.get_rank())
    if placed := rank_from_variables(os.environ):
        return placed.rank
    # Lightning's launcher gives no `RANK`, so there it is only known whether this is the first.
    return int_variable(os.environ, "LOCAL_RANK") or int_variable(os.environ, "NODE_RANK") or 0


def scheduler_rank() -> int | None:
    return placed.rank if (placed := rank_from_scheduler(os.environ)) else None


def local_rank() -> int:
    """Where no launcher says, the job is taken to be on one host."""
    scheduled = rank_from_scheduler(os.environ)
    said = (int_variable(os.environ, "LOCAL_RANK"), scheduled and scheduled.local_rank)
    return next((number for number in said if number is not None), rank())
