"""An environment report: the part of a Setup that exists without a run."""

import re

from .gap import Gap
from .named_tuple import NamedTuple
from .setup import Machine, Package, Python, Source, canonical_name

_RELEVANT = re.compile(
    r".*(torch|numpy|triton|optree|onnx|jax|tensorflow|cuda|cublas|cudnn|cufft|curand|cusolver|"
    r"cusparse|nccl|nvjitlink|nvtx|mkl|magma|rocm).*|(nvidia|intel|oneccl|impi|dpcpp)-.*|oneccl|tbb|"
    r"umf|tcmlib|keras|flax|scipy|pandas|scikit-learn|xgboost|lightgbm|catboost|lightning|"
    r"transformers|accelerate|datasets|tokenizers|safetensors|peft|trl|diffusers|deepspeed|"
    r"xformers|flash-attn|bitsandbytes|vllm|ray|lib(open)?blas"
)


class TorchBuild(NamedTuple):
    """How the installed torch was built. It is read from its files, without importing it."""

    version: str
    commit: str | None = None
    debug: bool | None = None
    cuda: str | None = None
    hip: str | None = None
    xpu: str | None = None
    xnnpack: bool | None = None
    #: Whether a device, and a driver that suits this build, are there.
    cuda_available: bool = False
    xpu_available: bool = False


class EnvReport(NamedTuple):
    python: Python
    machine: Machine
    packages: tuple[Package, ...]
    #: The folder of each editable package, under the package's name.
    sources: tuple[Source, ...] = ()
    #: For each source, the hash of each file that its commit does not give; None if deleted.
    edits: dict[str, dict[str, str | None]] = {}
    variables: dict[str, str] = {}
    torch: TorchBuild | None = None
    #: The versions of compilers and of GPU libraries; None for one that is not there.
    tools: dict[str, str | None] = {}
    cpu_details: str | None = None
    problems: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()


def is_relevant(package: Package) -> bool:
    """Whether a reader of a bug report about training would look for it first."""
    is_from_source = package.origin in ("editable", "vcs", "local")
    return is_from_source or _RELEVANT.fullmatch(canonical_name(package.name)) is not None
