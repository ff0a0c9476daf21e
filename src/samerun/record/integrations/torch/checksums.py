"""A checksum of a tensor's bits and a sketch of its values, worked out on the tensor's own device.

For a checksum, each word is multiplied by a 64-bit odd number that depends on its position, and all
is added up. Integer sums are exact in any order, so neither the device nor its threads change the
result. An odd factor cannot cancel a flipped bit, and unrelated factors show two swapped values.

A sketch is a CountSketch: each value gets a sign that depends on its position, and is added to one
of 16 buckets. The sums are doubles, since a float's would round away a change of the last bit.

docs/reference/store.md defines both.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ....model.weights import SUM_LENGTH, Sketch
from ...native.sums import native_sums
from .deepspeed import partition_of
from .device_sums import DeviceSums

T = TypeVar("T")
#: Gives its value, or None until that is ready. It never waits for a GPU.
Pending = Callable[[], T | None]

_PARTS_BY_LAYOUT = {
    "torch.sparse_coo": ("_values", "_indices"),
    "torch.sparse_csr": ("values", "col_indices", "crow_indices"),
    "torch.sparse_bsr": ("values", "col_indices", "crow_indices"),
    "torch.sparse_csc": ("values", "row_indices", "ccol_indices"),
    "torch.sparse_bsc": ("values", "row_indices", "ccol_indices"),
}


class Checksums:
    """samerun's C library does the work for plain tensors on a CPU, and torch for all others."""

    def __init__(self, torch: Any, *, use_library: bool = True) -> None:
        self._torch, self._on_device = torch, DeviceSums(torch)
        self._use_library = use_library
        self._plain_types = (torch.Tensor, torch.nn.Parameter)
        self._type_name = functools.cache(lambda dtype: str(dtype).removeprefix("torch."))

    def can_sum(self, tensor: Any) -> bool:
        """Other devices trace what they are given, and other kinds of tensor have no plain bits."""
        return (
            type(tensor) in self._plain_types
            and (tensor.is_cpu or tensor.is_cuda)
            and tensor.layout is self._torch.strided
            and not (tensor.is_quantized or tensor.is_nested)
            and _has_its_memory(tensor)
        )

    def usable(self, values: Iterable[Any]) -> list[Any]:
        """What can be summed of them. Of a sharded tensor, that is this rank's part."""
        shards = (self.without_subclass(self.shard_of(value)) for value in values)
        return [part for one in shards for part in self._dense_parts(one) if self.can_sum(part)]

    def _dense_parts(self, value: Any) -> Sequence[Any]:
        """A sparse tensor's, as they are stored. To coalesce it would wait for its GPU."""
        if type(value) not in self._plain_types or value.layout is self._torch.strided:
            return (value,)
        readers = _PARTS_BY_LAYOUT.get(str(value.layout), ())
        return [getattr(value.detach(), reader)() for reader in readers]

    def without_subclass(self, value: Any) -> Any:
        """A plain view of a tensor such as torchvision's `Image`. None of the class's code runs.

        A subclass with `__torch_dispatch__` need not have bits of its own, and stays as it is.
        """
        kind, tensor = type(value), self._torch.Tensor
        if kind in self._plain_types or not issubclass(kind, tensor):
            return value
        if kind.__torch_dispatch__ is not tensor.__torch_dispatch__:
            return value
        with self._torch._C.DisableTorchFunctionSubclass():
            return tensor.detach(value)

    def shard_of(self, value: Any) -> Any:
        if type(value) in self._plain_types:
            is_partitioned = type(value) is self._plain_types[1] and "ds_tensor" in vars(value)
            return partition_of(value) if is_partitioned else value
        is_tensor = isinstance(value, self._torch.Tensor)
        return getattr(value, "_local_tensor", value) if is_tensor else value

    def value_of(self, tensor: Any) -> Pending[Any]:
        """Start reading the number in a tensor of one element."""
        pending = self._fetch([tensor.detach().clone()])
        return lambda: None if (copies := pending()) is None else copies[0].item()

    def of(self, tensors: Sequence[Any]) -> Pending[str]:
        """Start computing the checksums, which come as one text."""
        pending = self.start(tensors, with_sketches=False)
        return lambda: None if (found := pending()) is None else found[0]

    def start(
        self, tensors: Sequence[Any], *, with_sketches: bool
    ) -> Pending[tuple[str, list[Sketch]]]:
        """Start computing checksums and sketches, of tensors for which `can_sum` holds."""
        sums, sketches = [0] * len(tensors), list[Sketch]([()] * len(tensors) * with_sketches)
        places: dict[tuple[Any, Any], list[int]] = {}
        library = native_sums() if self._use_library else None
        for place, tensor in enumerate(tensors):
            name = self._type_name(tensor.dtype)
            if library and _is_plain_memory(tensor) and (library.can_sketch(name) or not sketches):
                address, count = tensor.data_ptr(), tensor.numel()
                sums[place] = library.checksum(address, count, tensor.element_size())
                if with_sketches:
                    sketches[place] = library.sketch(address, count, name)
            else:
                places.setdefault((tensor.device, tensor.dtype), []).append(place)
        groups = ([tensors[place] for place in own] for own in places.values())
        found = [self._on_device.of(group, with_sketches=with_sketches) for group in groups]
        pending = self._fetch([tensor for pair in found for tensor in pair])

        def result() -> tuple[str, list[Sketch]] | None:
            if (copies := pending()) is None:
                return None
            for own, totals, rows in zip(places.values(), copies[::2], copies[1::2], strict=True):
                for place, (a, b) in zip(
                    own, itertools.pairwise([0, *totals.tolist()]), strict=True
                ):
                    sums[place] = (b - a) % 2**64
                for place, sketch in zip(own, rows.tolist(), strict=with_sketches):
                    sketches[place] = tuple(sketch)
            return "".join([f"{value:0{SUM_LENGTH}x}" for value in sums]), sketches

        return result

    def _fetch(self, tensors: list[Any]) -> Pending[list[Any]]:
        """Queue their copies to the CPU."""
        copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        gpus = {tensor.device for tensor in tensors if tensor.is_cuda}
        events = [self._torch.cuda.current_stream(gpu).record_event() for gpu in gpus]
        return lambda: copies if all(event.query() for event in events) else None


def _is_plain_memory(tensor: Any) -> bool:
    """Whether its values lie in order at its address. A tensor of implicit zeros has no address."""
    is_in_order = tensor.is_cpu and tensor.is_contiguous()
    return bool(is_in_order and not (tensor.is_conj() or tensor.is_neg()) and tensor.data_ptr())


def _has_its_memory(tensor: Any) -> bool:
    """Offloading code frees a tensor with `untyped_storage().resize_(0)`, and leaves its shape."""
    spanned = tensor.numel()
    if spanned and not tensor.is_contiguous():
        strides = zip(tensor.shape, tensor.stride(), strict=True)
        spanned = sum((size - 1) * stride for size, stride in strides) + 1
    needed_bytes = spanned and (tensor.storage_offset() + spanned) * tensor.element_size()
    return bool(tensor.untyped_storage().nbytes() >= needed_bytes)
