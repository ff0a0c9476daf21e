"""Where Trials run, and what each needs there."""

from typing import Any, Literal, NamedTuple

ExecutorName = Literal["local", "ray", "slurm"]


class Resources(NamedTuple):
    """All on one node."""

    cpus: int = 1
    gpus: int = 0
    memory_bytes: int | None = None
    time_limit_s: float | None = None


class ExecutorSettings(NamedTuple):
    executor: ExecutorName = "local"
    #: Ray's.
    address: str | None = None
    #: Slurm's.
    partition: str | None = None
    account: str | None = None
    #: Passed on to the engine: options of a Ray task, or of `sbatch`.
    options: dict[str, Any] = {}
    #: How often a Trial is tried again after its worker was lost.
    retries: int = 2
    #: The most Trials to have under way at once.
    jobs: int | None = None
