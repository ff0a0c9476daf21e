"""A checksum of a tensor's bits, worked out on the tensor's own device.

Each word is multiplied by a 64-bit odd number that depends on its position, and all is added up.
Integer sums are exact in any order, so neither the device nor its threads change the result. An
odd factor cannot cancel a flipped bit, and unrelated factors show two swapped values.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ....model.weights import SUM_LENGTH

#: Words are taken in rows of this many. It and the mixing are part of the store's format.
_ROW = 4096
#: SplitMix64's increment and multipliers, as signed numbers.
_MIX = (-7046029254386353131, -4658895280553007687, -7723592293110705685)
#: Words at a time, which bounds the memory. Fewer stay in a CPU's cache; more keep a GPU busy.
_CPU_WORDS, _GPU_WORDS = 16 * _ROW, 512 * _ROW

#: Gives the checksums as text, or None until they are ready. It never waits for a GPU.
PendingChecksums = Callable[[], str | None]


class Checksums:
    """Computes the checksums of many tensors in few calls into torch."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._word_types = {1: torch.uint8, 2: torch.int16}
        self._plan = functools.lru_cache(maxsize=8)(self._make_plan)

    def can_sum(self, tensor: Any) -> bool:
        """Other devices trace what they are given, and other kinds of tensor have no plain bits."""
        torch = self._torch
        return (
            type(tensor) in (torch.Tensor, torch.nn.Parameter)
            and tensor.device.type in ("cpu", "cuda")
            and tensor.layout == torch.strided
            and not (tensor.is_quantized or tensor.is_nested)
            and _has_its_memory(tensor)
        )

    def of(self, tensors: Sequence[Any]) -> PendingChecksums:
        """Start computing the checksums. A GPU is not waited for: the copy back is queued."""
        places: dict[Any, list[int]] = {}
        for place, tensor in enumerate(tensors):
            places.setdefault(tensor.device, []).append(place)
        copies, events = [], []
        for device, numbers in places.items():
            totals = self._running_totals([tensors[n] for n in numbers], device)
            copies.append(totals.to("cpu", non_blocking=True))
            if device.type == "cuda":
                events.append(self._torch.cuda.current_stream(device).record_event())
        order = [number for numbers in places.values() for number in numbers]

        def text() -> str | None:
            if not all(event.query() for event in events):
                return None
            sums = (b - a for copy in copies for a, b in itertools.pairwise([0, *copy.tolist()]))
            in_order = sorted(zip(order, sums, strict=True))
            return "".join(f"{value % 2**64:0{SUM_LENGTH}x}" for _, value in in_order)

        return text

    def _words(self, tensor: Any) -> Any:
        if tensor.is_conj() or tensor.is_neg():
            tensor = tensor.resolve_conj().resolve_neg()
        word = self._word_types.get(tensor.element_size(), self._torch.int32)
        return tensor.contiguous().as_strided((tensor.numel(),), (1,)).view(word)

    def _pieces(
        self, tensors: list[Any], lengths: tuple[int, ...], zeros: Any, size: int
    ) -> Iterator[Any]:
        """The words of each tensor, and zeros up to the end of its last row."""
        for tensor, length in zip(tensors, lengths, strict=True):
            yield from map(self._words, _parts(tensor.data, length, size))
            if padding := _rows_for(length) * _ROW - length:
                yield zeros[:padding]

    def _running_totals(self, tensors: list[Any], device: Any) -> Any:
        """Each tensor's checksum added to those before it. They share each call into torch."""
        torch = self._torch
        lengths = tuple(tensor.numel() * max(tensor.element_size() // 4, 1) for tensor in tensors)
        columns, rows, ends, zeros = self._plan(lengths, device)
        size = _CPU_WORDS if device.type == "cpu" else _GPU_WORDS
        # A small result that outlived its batch would keep malloc from reusing the batch's memory.
        by_row, done = torch.empty_like(rows), 0
        for batch in _batches(self._pieces(tensors, lengths, zeros, size), size):
            words = torch.cat(batch).view(-1, _ROW).long().mul_(columns)
            torch.sum(words, 1, out=by_row[done : done + len(words)])
            done += len(words)
        return by_row.mul_(rows).cumsum(0)[ends]

    def _make_plan(self, lengths: tuple[int, ...], device: Any) -> tuple[Any, ...]:
        """The factors of the columns and of the rows, each tensor's last row, and the padding."""
        torch, counts = self._torch, [_rows_for(length) for length in lengths]
        factors = _mix(torch.arange(1, max(_ROW, *counts) + 1, device=device))
        rows = torch.cat([factors[:count] for count in counts]) * _MIX[1]
        ends = torch.tensor([end - 1 for end in itertools.accumulate(counts)], device="cpu")
        ends = ends.to(device, non_blocking=True)  # A plain copy would wait for the GPU.
        return factors[:_ROW], rows, ends, torch.zeros(_ROW, dtype=torch.int32, device=device)


def _has_its_memory(tensor: Any) -> bool:
    """Offloading code frees a tensor with `untyped_storage().resize_(0)`, and leaves its shape."""
    strides = zip(tensor.shape, tensor.stride(), strict=True)
    spanned = tensor.storage_offset() + sum((size - 1) * stride for size, stride in strides) + 1
    needed_bytes = spanned * tensor.element_size() if tensor.numel() else 0
    return bool(tensor.untyped_storage().nbytes() >= needed_bytes)


def _rows_for(length: int) -> int:
    return max(-(-length // _ROW), 1)


def _parts(tensor: Any, length: int, size: int) -> Iterator[Any]:
    """Views of at most `size` words, in logical order, of a tensor of `length` words.

    A layout such as `channels_last` is put in that order by a copy, which must not be of the whole.
    """
    if length <= size:
        yield tensor
        return
    count = tensor.shape[0]
    step = size // (length // count)
    for start in range(0, count, step or 1):
        if step:
            yield tensor[start : start + step]
        else:
            yield from _parts(tensor[start], length // count, size)


def _batches(pieces: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Pieces that add up to whole rows, and to about `size` words."""
    batch, held = [], 0
    for piece in pieces:
        batch.append(piece)
        if (held := held + piece.shape[0]) >= size:
            held %= _ROW
            yield [*batch[:-1], piece[:-held]] if held else batch
            batch = [piece[-held:]] if held else []
    if batch:
        yield batch


def _mix(numbers: Any) -> Any:
    mixed = numbers * _MIX[0]
    for shift, multiplier in ((30, _MIX[1]), (27, _MIX[2])):
        mixed = (mixed ^ (mixed >> shift)) * multiplier
    return (mixed ^ (mixed >> 31)) | 1
