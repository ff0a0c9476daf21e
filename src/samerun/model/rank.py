"""One rank of a distributed job. docs/reference/pytorch.md gives the meaning of every field."""

from collections.abc import Mapping
from typing import Any, Literal

from .named_tuple import NamedTuple

#: Each scheduler's variables for the rank, the size and the rank within the host. `mpirun` may
#: itself have been started through Slurm, so MPI comes first.
SCHEDULERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
)


class RankInfo(NamedTuple):
    """A process's rank in its job.

    `by` says what gave it, from the most to the least reliable: a worker inherits the variables of
    whatever started its parent.
    """

    rank: int
    world_size: int | None
    local_rank: int | None
    by: Literal["process group", "spawn", "launcher", "scheduler"]


def int_variable(variables: Mapping[str, str], name: str) -> int | None:
    text = variables.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None


def rank_from_variables(variables: Mapping[str, str]) -> RankInfo | None:
    """The rank that a launcher or scheduler set. `RANK` alone may be that of a matrix."""
    rank, size = int_variable(variables, "RANK"), int_variable(variables, "WORLD_SIZE")
    if rank is not None and size is not None and rank < size:
        return RankInfo(rank, size, int_variable(variables, "LOCAL_RANK"), "launcher")
    return rank_from_scheduler(variables)


def rank_from_scheduler(variables: Mapping[str, str]) -> RankInfo | None:
    """The rank that MPI or Slurm set. A batch script, a shell and a step's only task have none."""
    for names in SCHEDULERS:
        rank, size, local_rank = (int_variable(variables, name) for name in names)
        if names[0] == "SLURM_PROCID":
            is_task = "SLURM_STEP_ID" in variables and "SLURM_PTY_PORT" not in variables
            size = (int_variable(variables, "SLURM_STEP_NUM_TASKS") or size) if is_task else None
        if rank is not None and size is not None and size > 1:
            return RankInfo(rank, size, local_rank, "scheduler")
    return None


class DataLoaderSettings(NamedTuple):
    """What a DataLoader was given. A class or function is named."""

    dataset: str | None = None
    batch_size: int | None = None
    shuffle: bool | None = None
    sampler: str | None = None
    batch_sampler: str | None = None
    drop_last: bool | None = None
    num_workers: int | None = None
    persistent_workers: bool | None = None
    in_order: bool | None = None
    collate_fn: str | None = None
    worker_init_fn: str | None = None
    #: Whether it has its own, and so does not draw from torch's global one.
    generator: bool | None = None


class TorchSettings(NamedTuple):
    """The build of torch, and all of its settings that decide a result."""

    version: str | None = None
    commit: str | None = None
    cuda: str | None = None
    cudnn: int | None = None
    #: None if it was never seeded.
    seed: int | None = None
    deterministic_algorithms: bool | None = None
    cudnn_deterministic: bool | None = None
    cudnn_benchmark: bool | None = None
    matmul_tf32: bool | None = None
    cudnn_tf32: bool | None = None
    float32_matmul_precision: str | None = None
    reduced_precision_reduction: tuple[str, ...] | None = None
    attention_backends: tuple[str, ...] | None = None
    default_dtype: str | None = None
    num_threads: int | None = None
    num_interop_threads: int | None = None
    cpu_capability: str | None = None
    mkldnn_enabled: bool | None = None
    #: Whether `torch.compile` has picked kernels by timing them, as it does for any GPU.
    autotuned: bool | None = None
    #: Of the one that gave the last batch before the first optimizer step.
    data_loader: DataLoaderSettings | None = None


class ProcessGroup(NamedTuple):
    name: str
    backend: str
    size: int
    #: None for a group of all ranks.
    ranks: tuple[int, ...] | None = None


class Mesh(NamedTuple):
    device_type: str
    shape: tuple[int, ...]
    names: tuple[str, ...] | None = None


class Fsdp(NamedTuple):
    modules: int
    mesh: Mesh | None = None
    #: How many parameters have each placement.
    placements: dict[str, int] = {}
    param_dtype: str | None = None
    reduce_dtype: str | None = None
    output_dtype: str | None = None


class Parallel(NamedTuple):
    """How a rank is tied to the others. A later event fills in what an earlier one lacked."""

    device: str | None = None
    backend: str | None = None
    process_groups: tuple[ProcessGroup, ...] | None = None
    device_mesh: Mesh | None = None
    fsdp: Fsdp | None = None


class DdpSample(NamedTuple):
    """One iteration that DDP timed, in nanoseconds."""

    iteration: int
    forward_compute_time: int | None = None
    backward_compute_time: int | None = None
    backward_comm_time: int | None = None
    backward_compute_comm_overlap_time: int | None = None
    has_rebuilt_buckets: bool | None = None
    rebuilt_bucket_sizes: tuple[int, ...] | None = None
    unused_parameter_size: int | None = None


class Ddp(NamedTuple):
    """A `DistributedDataParallel`. Fields are named as torch 2.13 names them, where it does."""

    backend_name: str | None = None
    world_size: int | None = None
    rank: int | None = None
    module_name: str | None = None
    num_parameters: int | None = None
    num_parameter_tensors: int | None = None
    total_parameter_size_bytes: int | None = None
    dtypes: tuple[str, ...] | None = None
    bucket_cap_bytes: int | None = None
    bucket_sizes: tuple[int, ...] | None = None
    device_ids: tuple[int, ...] | None = None
    output_device: int | None = None
    broadcast_buffers: bool | None = None
    find_unused_parameters: bool | None = None
    gradient_as_bucket_view: bool | None = None
    static_graph: bool | None = None
    has_sync_bn: bool | None = None
    is_multi_device_module: bool | None = None
    master_addr: str | None = None
    master_port: str | None = None
    cuda_visible_devices: str | None = None
    torch_distributed_debug: str | None = None
    nccl_version: str | None = None
    nccl_socket_ifname: str | None = None
    nccl_blocking_wait: str | None = None
    nccl_async_error_handling: str | None = None
    nccl_debug: str | None = None
    nccl_nthreads: str | None = None
    nccl_ib_timeout: str | None = None
    gloo_socket_ifname: str | None = None
    gloo_device_transport: str | None = None
    gloo_num_threads: int | None = None
    #: Every variable of NCCL and Gloo that is set.
    variables: dict[str, str] = {}
    # A reader fills these in from the samples.
    has_rebuilt_buckets: bool | None = None
    rebuilt_bucket_sizes: tuple[int, ...] | None = None
    unused_parameter_size: int | None = None
    avg_forward_compute_time: int | None = None
    avg_backward_compute_time: int | None = None
    avg_backward_comm_time: int | None = None
    avg_backward_compute_comm_overlap_time: int | None = None
    samples: tuple[DdpSample, ...] = ()
    #: Whatever else torch said.
    raw: dict[str, Any] = {}


class RankFailed(NamedTuple):
    """A launcher of ranks saw one of them fail. `returncode` is negative for a signal."""

    pid: int
    returncode: int


class Rank(NamedTuple):
    rank: int
    host: str | None
    pid: int
    local_rank: int | None = None
    world_size: int | None = None
    device: str | None = None
    backend: str | None = None
    process_groups: tuple[ProcessGroup, ...] | None = None
    device_mesh: Mesh | None = None
    ddp: Ddp | None = None
    fsdp: Fsdp | None = None
    torch: TorchSettings | None = None
    #: All are None while it runs, and where it left no ending.
    exit_code: int | None = None
    signal: int | None = None
    error: str | None = None
    ended: float | None = None
