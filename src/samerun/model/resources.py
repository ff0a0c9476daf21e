"""Where Trials run, and what each needs there."""

from typing import Any, Literal

from .named_tuple import NamedTuple
from .setup import Gpu

ExecutorName = Literal["local", "ray", "slurm"]


class Resources(NamedTuple):
    """What one Trial needs, on each of its nodes."""

    cpus: int = 1
    gpus: int = 0
    memory_bytes: int | None = None
    time_limit_s: float | None = None
    nodes: int = 1
    #: On this machine: how many GPUs it is to see, used or not. None for all that the user has.
    gpus_shown: int | None = None
    #: On this machine: the GPUs that its run saw, which it gets again if they are free.
    gpus_seen: tuple[Gpu, ...] = ()
    #: On this machine: the numbers of those that it uses, where that is not all of its `gpus`.
    gpu_numbers: tuple[int, ...] = ()


class ExecutorSettings(NamedTuple):
    executor: ExecutorName = "local"
    #: The Ray cluster to connect to.
    address: str | None = None
    #: The Slurm partition to submit to, and the account to charge.
    partition: str | None = None
    account: str | None = None
    #: Passed on to the engine: options of a Ray task, or of `sbatch`.
    options: dict[str, Any] = {}
    #: How often a Trial is tried again after its worker was lost.
    retries: int = 2
    #: The most Trials to have under way at once.
    jobs: int | None = None
