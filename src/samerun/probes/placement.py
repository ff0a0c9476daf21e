"""Where this process stands in a distributed job. That changes as a script sets itself up."""

import os
import sys

#: Each scheduler's variables for the rank, and for the rank within the host. `mpirun` may itself
#: have been started through Slurm, so Open MPI comes first.
_SCHEDULERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_LOCALID"),
)


def _number(name: str) -> int | None:
    if name.startswith("SLURM_") and "SLURM_STEP_ID" not in os.environ:
        return None  # A batch script has them too, and is no rank.
    text = os.environ.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None


def rank() -> int:
    """The process group's, else the launcher's, else the scheduler's, else 0."""
    group = sys.modules.get("torch.distributed")
    if group is not None and hasattr(group, "get_rank") and group.is_initialized():
        return int(group.get_rank())
    if (given := _number("RANK")) is not None:
        return given
    # Lightning's launcher gives no `RANK`, so there it is only known whether this is the first.
    return scheduler_rank() or _number("LOCAL_RANK") or _number("NODE_RANK") or 0


def scheduler_rank() -> int | None:
    return next((n for name, _ in _SCHEDULERS if (n := _number(name)) is not None), None)


def local_rank() -> int:
    """Where no launcher says, the job is taken to be on one host."""
    names = ("LOCAL_RANK", *(name for _, name in _SCHEDULERS))
    return next((n for name in names if (n := _number(name)) is not None), rank())
