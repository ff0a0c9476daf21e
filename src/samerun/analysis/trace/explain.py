"""Why an operation may give another output from equal inputs, and how to make it repeat."""

from collections.abc import Iterator, Sequence

from ...model.change import Change
from ...model.operations import Operation
from ...model.rank import TorchSettings
from .finding import Finding

#: The kinds of Change that can reach into one of torch's kernels.
_BENEATH_THE_CODE = ("torch", "machine", "variable", "package", "python")
_DETERMINISTIC = "torch.use_deterministic_algorithms(True)"
#: These lists follow the docstring of `use_deterministic_algorithms` in torch 2.13.
_COVERED_ON_CPU = ("index_put", "put", "index_copy")
_UNCOVERED_ON_CUDA = (
    *("avg_pool3d_backward", "adaptive_avg_pool", "adaptive_max_pool2d_backward", "max_unpool"),
    *("fractional_max_pool", "upsample_linear", "upsample_bilinear", "upsample_bicubic"),
    *("upsample_trilinear", "reflection_pad", "nll_loss2d", "ctc_loss", "histc", "bincount"),
    *("grid_sampler", "cumsum"),
)


def explanations(finding: Finding, changes: Sequence[Change]) -> list[Change]:
    """The layouts and devices of its inputs, then what differs between the Setups."""
    if finding.differs != "output" or not (finding.a and finding.b):
        return []
    suspects = [one for change in changes for one in (change, *change.effects) if one.could_explain]
    if finding.b.name.startswith("aten."):  # The others run code that may be the user's.
        suspects = [one for one in suspects if one.kind in _BENEATH_THE_CODE]
    suspects.sort(key=lambda change: change.kind != "torch")
    own = [one._replace(effects=(), patch=None) for one in suspects]
    return [*_of_the_inputs(finding.a, finding.b), *own]


def _of_the_inputs(a: Operation, b: Operation) -> Iterator[Change]:
    if a.name != b.name:
        yield Change("kernel", "operator", a.name, b.name)
    for number, (x, y) in enumerate(zip(a.inputs, b.inputs, strict=False), 1):
        if x.device != y.device:
            yield Change("device", f"input {number}", x.device, y.device)
        if x.strides != y.strides:
            yield Change("strides", f"input {number}", list(x.strides), list(y.strides))


def deterministic_setting(operation: Operation, settings: TorchSettings | None) -> str:
    """What to do about an operation that gives other outputs from equal inputs in one Setup."""
    namespace, _, name = operation.name.partition(".")
    name, is_on = name.strip("_"), bool(settings and settings.deterministic_algorithms)
    is_on_cuda = any(value.device == "cuda" for value in (*operation.inputs, *operation.outputs))
    if operation.kind == "collective":
        return "fix the order of its sum; with NCCL, set NCCL_ALGO and NCCL_PROTO"
    if namespace != "aten" and operation.kind != "compiled":
        return f"no setting of torch covers {operation.name}; look for one in its own library"
    if not is_on_cuda:
        is_covered = name.startswith(_COVERED_ON_CPU) or operation.kind == "compiled"
        if is_covered and not is_on:
            return _DETERMINISTIC
        if settings and settings.num_threads == 1:
            return f"{operation.name} varies even on one thread; give it another algorithm"
        return "torch.set_num_threads(1)"
    if name.startswith(_UNCOVERED_ON_CUDA):
        return f"torch has no deterministic CUDA kernel for {operation.name}; run it on the CPU"
    if "convolution" in name:
        return f"{_DETERMINISTIC}; torch.backends.cudnn.benchmark = False"
    if "attention" in name and is_on:
        return "call it within torch.nn.attention.sdpa_kernel(SDPBackend.MATH)"
    return f"{_DETERMINISTIC}, with CUBLAS_WORKSPACE_CONFIG=:4096:8 in the environment"
