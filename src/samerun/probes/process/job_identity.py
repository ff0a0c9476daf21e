"""Which job a process belongs to, in terms on which all of the job's processes agree."""

import os
import re
import sys
from collections.abc import Mapping

from ...model.named_tuple import NamedTuple
from ...model.rank import RankInfo, rank_from_scheduler
from . import liveness

_LOOPBACK = r"localhost|127\..*|::1|0\.0\.0\.0"
_MAX_ANCESTORS = 8


class JobIdentity(NamedTuple):
    key: str
    #: The process's place in the job, which no other process of the job has.
    slot: int
    #: Whether no other job ever has the key. If not, it means this job only while that runs.
    is_unique: bool = True
    #: The process that lives for as long as the job does.
    holder: int | None = None


class JobStart(NamedTuple):
    """One start of a job that can be restarted. All its starts have the same `job_key`."""

    job_key: str
    id: str


def identify_job(rank_info: RankInfo | None, variables: Mapping[str, str]) -> JobIdentity | None:
    """A rank's job. None for a lone process, and if nothing tells its job from another."""
    if rank_info is None:
        return None
    get, rank = variables.get, rank_info.rank
    if agent := _torchrun_agent(variables):
        if get("GROUP_WORLD_SIZE") == "1":
            return JobIdentity(f"{agent} {_torchrun_start_id(variables)}", rank)
        key = f"{get('TORCHELASTIC_RUN_ID')} {_master_address(variables)} {rank_info.world_size}"
        return JobIdentity(key, rank, is_unique=False, holder=os.getppid())
    if rank_info.world_size == 1:
        return None
    if rank_info.by == "spawn":
        return _job_of_parent(rank)
    if step := _scheduler_step(variables):
        return JobIdentity(f"{step} {rank_info.world_size}", rank)
    if get("MASTER_ADDR"):
        return JobIdentity(
            f"{_master_address(variables)} {rank_info.world_size}", rank, is_unique=False
        )
    return _job_of_parent(rank) if is_worker() else None


def _job_of_parent(rank: int) -> JobIdentity:
    return JobIdentity(f"started by {_identity(os.getppid())}", rank)


def is_worker() -> bool:
    """Whether `multiprocessing` started this process."""
    tools = sys.modules.get("multiprocessing.process")
    return tools is not None and tools.parent_process() is not None


def torchrun_start(variables: Mapping[str, str]) -> JobStart | None:
    """The start of torchrun's job that this is. torchrun restarts all ranks when one fails."""
    agent = _torchrun_agent(variables)
    return JobStart(agent, _torchrun_start_id(variables)) if agent else None


def slurm_start(variables: Mapping[str, str], command: tuple[str, ...]) -> JobStart | None:
    """The start of a Slurm job that this is. A requeued script may record several commands."""
    job, count = _slurm_job(variables), variables.get("SLURM_RESTART_COUNT", "0")
    return JobStart(f"{job} {os.getcwd()} {command}", count) if job else None


class ArrayTask(NamedTuple):
    name: str
    group: str


def slurm_array_task(variables: Mapping[str, str]) -> ArrayTask | None:
    """Names for the run of this task of a job array, and for the runs of all its tasks."""
    array, task = (variables.get(f"SLURM_ARRAY_{n}_ID") for n in ("JOB", "TASK"))
    group = f"{variables.get('SLURM_JOB_NAME', 'slurm')}-{array}"
    return ArrayTask(f"{group}_{task}", group) if array and task else None


def _torchrun_agent(variables: Mapping[str, str]) -> str | None:
    """The torchrun that started this process. It has a temporary folder of its own."""
    if "TORCHELASTIC_RUN_ID" not in variables:
        return None
    folder = variables.get("TORCHELASTIC_ERROR_FILE", "").partition("/attempt_")[0]
    return f"torchrun {liveness.pid_space()} {folder or _identity(os.getppid())}"


def _torchrun_start_id(variables: Mapping[str, str]) -> str:
    """A restart for a node that comes or goes is not counted, but changes the size."""
    return " ".join(variables.get(n, "") for n in ("TORCHELASTIC_RESTART_COUNT", "WORLD_SIZE"))


def _master_address(variables: Mapping[str, str]) -> str:
    address = variables.get("MASTER_ADDR", "")
    host = liveness.network() if re.fullmatch(_LOOPBACK, address) else ""
    return f"{host} {address} {variables.get('MASTER_PORT')} {_slurm_job(variables)}"


def _slurm_job(variables: Mapping[str, str]) -> str | None:
    job = variables.get("SLURM_JOB_ID")
    return f"slurm {variables.get('SLURM_CLUSTER_NAME')} {job}" if job else None


def _scheduler_step(variables: Mapping[str, str]) -> str | None:
    """The `mpirun` or `srun` that started this process."""
    get = variables.get
    if rank_from_scheduler(variables) is None:
        return None
    if "OMPI_COMM_WORLD_RANK" in variables:
        # The address of its `mpirun`, in version 4, or a name with that one's host and id, in 5.
        name = f"{get('OMPI_MCA_orte_hnp_uri', '')} {get('PMIX_NAMESPACE', '')}".strip()
        return f"mpirun {name}" if name else None
    if "PMI_RANK" in variables and (mpich := _mpich_job()):
        return mpich
    job, step = _slurm_job(variables), get("SLURM_STEP_ID")
    return f"{job} {get('SLURM_RESTART_COUNT')} {step}" if job and step else None


def _mpich_job() -> str | None:
    """MPICH names a job only on the command line of its proxy on each host."""
    pid: int | None = os.getppid()
    for _ in range(_MAX_ANCESTORS):
        words = liveness.command_line(pid) if pid else ()
        if "--control-port" in words[:-1]:
            return f"hydra {words[words.index('--control-port') + 1]}"
        pid = liveness.parent_of(pid) if pid else None
    return None


def _identity(pid: int) -> str:
    return f"{liveness.pid_space()} {pid} {liveness.pid_start(pid)}"
