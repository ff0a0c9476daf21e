"""Where this process stands in a distributed job. That changes as a script sets itself up."""

import os
import sys
from types import FrameType
from typing import Any

from ...model.rank import RankInfo, int_variable, rank_from_scheduler, rank_from_variables


def rank() -> int:
    """The rank from the process group, else from the launcher or the scheduler, else 0."""
    if distributed := _initialized_distributed():
        return int(distributed.get_rank())
    if rank_info := rank_from_variables(os.environ):
        return rank_info.rank
    # Lightning's launcher gives no `RANK`, so there it is only known whether this is the first.
    return int_variable(os.environ, "LOCAL_RANK") or int_variable(os.environ, "NODE_RANK") or 0


def scheduler_rank() -> int | None:
    return rank_info.rank if (rank_info := rank_from_scheduler(os.environ)) else None


def local_rank() -> int:
    """The rank within this host. If no launcher gives it, the job is taken to be on one host."""
    local = int_variable(os.environ, "LOCAL_RANK")
    if local is None and (scheduled := rank_from_scheduler(os.environ)):
        local = scheduled.local_rank
    return rank() if local is None else local


def rank_from_torch() -> RankInfo | None:
    """The rank that the process group gives this process, else the one that `mp.spawn` gave it."""
    rank_info = _rank_from_spawn()
    if distributed := _initialized_distributed():
        return rank_from_process_group(distributed, rank_info)
    return rank_info


def rank_from_process_group(distributed: Any, earlier: RankInfo | None) -> RankInfo:
    """A process group knows no local rank, so that comes from `earlier` or from the variables."""
    known = earlier or rank_from_variables(os.environ)
    local = known.local_rank if known else int_variable(os.environ, "LOCAL_RANK")
    return RankInfo(distributed.get_rank(), distributed.get_world_size(), local, "process group")


def _initialized_distributed() -> Any:
    """`torch.distributed`, if the program has imported it and has a process group."""
    module = sys.modules.get("torch.distributed")
    return module if module and hasattr(module, "get_rank") and module.is_initialized() else None


def _rank_from_spawn() -> RankInfo | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        if code.co_name == "_wrap" and code.co_filename.endswith("torch/multiprocessing/spawn.py"):
            return RankInfo(frame.f_locals["i"], None, frame.f_locals["i"], "spawn")
        frame = frame.f_back
    return None
