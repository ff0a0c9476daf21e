"""The master weights that DeepSpeed gives an optimizer in place of the model's parameters.

Nothing of DeepSpeed is patched. Its own optimizer is found on the stack, as it calls torch's.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

from ....model.named_tuple import NamedTuple
from ...hooks.dispatcher import stack_frames
from .parameter_names import names_of
from .shapes import size_of
from .shards import Weight

#: Gives each parameter's span within the flat tensor of these parameters.
_Spans = Callable[[Sequence[Any]], Iterator[range]]


class MasterWeights(NamedTuple):
    #: All that the optimizer updates, in the order of their turns.
    tensors: list[Any]
    weights: list[Weight]
    #: The model's parameters that they stand for.
    parameters: list[Any]


def is_making_state() -> bool:
    """In fp16, DeepSpeed takes a step with no gradients before training, to make the state."""
    return any(frame.f_code.co_name == "initialize_optimizer_states" for frame in _own_frames())


def master_weights(optimizer: Any, modules: Sequence[Any]) -> MasterWeights | None:
    """None unless one of DeepSpeed's optimizers is now calling this one."""
    for frame in _own_frames():
        caller = getattr(frame.f_locals.get("self"), "__dict__", {})
        if optimizer is caller.get("optimizer") or optimizer is caller.get("backup_optimizer"):
            for masters, originals, spans in _LAYOUTS:
                if masters in caller:
                    groups = zip(caller[masters], caller[originals], strict=True)
                    own = [one for n, one in enumerate(groups) if _updates(optimizer, caller, n)]
                    return _described(own, spans, modules)
    return None


def partition_of(parameter: Any) -> Any:
    """This rank's values of a parameter that ZeRO 3 has emptied. None if they are on a disk."""
    count = _count_in_partition(parameter)
    return parameter.ds_tensor.detach()[:count] if parameter.ds_tensor.numel() >= count else None


def _own_frames() -> Iterator[FrameType]:
    frames = stack_frames() if "deepspeed" in sys.modules else ()
    return (one for one in frames if one.f_globals.get("__name__", "").startswith("deepspeed."))


def _updates(optimizer: Any, caller: dict[str, Any], number: int) -> bool:
    """With an offload `ratio`, a second optimizer has the sub-groups that stay on the GPU."""
    is_offloaded = caller.get("subgroup_to_device", {}).get(number, "cpu") == "cpu"
    return bool(is_offloaded == (optimizer is caller["optimizer"]))


def _described(groups: list[tuple[Any, Any]], spans: _Spans, modules: Any) -> MasterWeights:
    places: list[tuple[Any, range | None]] = []
    tensors, parameters = [], []
    for master, originals in groups:
        parameters += originals
        if isinstance(master, list):  # Each parameter has a copy of its own.
            tensors += master
            places += ((one, None) for one in master)
        else:
            tensors.append(master)
            places += ((master, span) for span in spans(originals))
    named = zip(names_of(parameters, modules), places, parameters, strict=True)
    weights = [Weight(name, *place, size_of(parameter)) for name, place, parameter in named]
    return MasterWeights(tensors, weights, parameters)


def _mapped(parameters: Sequence[Any]) -> Iterator[range]:
    for parameter in parameters:
        address = parameter._hp_mapping and parameter._hp_mapping.hp_fragment_address
        yield range(address.start, address.start + address.numel) if address else range(0)


def _partitioned(parameters: Sequence[Any]) -> Iterator[range]:
    start = 0
    for parameter in parameters:
        yield range(start, start + _count_in_partition(parameter))
        start += parameter.ds_tensor.ds_numel


def _end_to_end(parameters: Sequence[Any]) -> Iterator[range]:
    start = 0
    for parameter in parameters:
        yield range(start, start := start + parameter.numel())


def _count_in_partition(parameter: Any) -> int:
    """Every rank has a partition of the same size. What the parameter does not fill is padding."""
    size, group = parameter.ds_tensor.ds_numel, parameter.ds_process_group
    # A group still knows its rank after `destroy_process_group`.
    rank = sys.modules["torch.distributed"].get_rank() if group is None else group.rank()
    return int(max(0, min(size, parameter.ds_numel - rank * size)))


#: The attributes for the master weights and for the model's parameters, group by group. They are
#: those of ZeRO 1 and 2, of ZeRO 3, of `BF16_Optimizer`, and of the two optimizers for fp16.
_LAYOUTS: tuple[tuple[str, str, _Spans], ...] = (
    ("single_partition_of_fp32_groups", "bit16_groups", _mapped),
    ("fp32_partitioned_groups_flat", "fp16_groups", _partitioned),
    ("fp32_groups_flat_partition", "bf16_groups", _mapped),
    ("fp32_groups_flat", "fp16_groups", _end_to_end),
    ("fp32_groups", "fp16_groups", _end_to_end),
)
