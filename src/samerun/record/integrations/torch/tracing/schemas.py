"""What each of torch's operators reads and writes, by its schema and where that is silent."""

from typing import Any

from .....model.named_tuple import NamedTuple
from .....model.operations import OperationKind

#: They take only the shape and type of their first argument.
_IGNORE_FIRST = frozenset(
    (
        *("copy_", "fill_", "zero_", "_foreach_copy_", "_foreach_zero_"),
        *("bernoulli_", "cauchy_", "exponential_", "geometric_", "log_normal_", "normal_"),
        *("random_", "uniform_"),
    )
)
#: They change no value and select none.
_SKIPPED = frozenset(("detach", "detach_", "alias", "resize_", "record_stream", "is_pinned"))
#: `torch.tensor` and `from_numpy` call the first. The second wraps what a worker or a file gave.
_ENTRIES = frozenset(("lift_fresh", "set_"))
_BATCH_NORMS = frozenset(("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"))
#: Batch norm updates these, though its schema does not say so. Its result does not depend on them
#: while it does.
_RUNNING_STATISTICS = frozenset(("running_mean", "running_var"))
#: Scratch memory of kernels, which is partly uninitialised.
_SCRATCH = frozenset(("workspace", "reserve", "reserveSpace"))
#: These decide where a result is put, not what it is.
_PLACEMENT = frozenset(("device", "layout", "pin_memory", "non_blocking", "memory_format"))
_COLLECTIVES = ("c10d", "_c10d_functional")


class Parameter(NamedTuple):
    name: str
    default: Any = None
    is_read: bool = True
    is_written: bool = False


class Schema(NamedTuple):
    name: str
    kind: OperationKind = "compute"
    parameters: tuple[Parameter, ...] = ()
    is_random: bool = False
    #: It does the same to each tensor of a list, as a foreach or fused optimizer does.
    is_per_tensor: bool = False


def schema_of(torch: Any, operator: Any) -> Schema | None:
    """None for an operator that is not traced."""
    if not hasattr(operator, "overloadpacket"):  # Such as `torch.cond`, which takes functions.
        return Schema(f"higher_order.{operator.name()}")
    namespace, _, name = str(operator.overloadpacket).partition(".")
    if namespace in ("profiler", "prim") or name in _SKIPPED:
        return None
    kind = _kind(torch, operator, namespace, name)
    ignores_first = name in _IGNORE_FIRST or name.endswith("_like") or name.startswith("new_")
    parameters = []
    for place, one in enumerate(operator._schema.arguments):
        is_unread = one.is_out or one.name in _SCRATCH | _PLACEMENT or (ignores_first and not place)
        is_written = (
            (one.alias_info is not None and one.alias_info.is_write)
            or (name in _BATCH_NORMS and one.name in _RUNNING_STATISTICS)
            or (namespace == "c10d" and not place)
        )
        parameters.append(Parameter(one.name, one.default_value, not is_unread, is_written))
    return Schema(
        f"{namespace}.{name}",
        kind,
        tuple(parameters),
        is_random=torch.Tag.nondeterministic_seeded in operator.tags,
        is_per_tensor=name.startswith(("_foreach_", "_fused_ada", "_fused_sgd")),
    )


def _kind(torch: Any, operator: Any, namespace: str, name: str) -> OperationKind:
    if namespace in _COLLECTIVES:
        return "collective"
    if name in _ENTRIES:
        return "entry"
    if name.startswith(("empty", "new_empty")):
        return "allocation"
    is_view = operator.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in operator.tags
    return "view" if is_view else "compute"
