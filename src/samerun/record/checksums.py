"""A checksum of a tensor's bits, worked out on the tensor's own device.

Each word is multiplied by a 64-bit odd number that depends on its position, and all is added up.
Integer sums are exact in any order, so neither the device nor its threads change the result. An
odd factor cannot cancel a flipped bit, and unrelated factors show two swapped values.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..model.weights import SUM_LENGTH

#: Words are taken in rows of this many. It and the mixing are part of the store's format.
_ROW = 4096
#: SplitMix64's increment and multipliers, as signed numbers.
_MIX = (-7046029254386353131, -4658895280553007687, -7723592293110705685)
#: Words at a time, which bounds the memory. Fewer stay in a CPU's cache; more keep a GPU busy.
_CPU_WORDS, _GPU_WORDS = 16 * _ROW, 512 * _ROW

#: Gives the checksums as text. Unless it is told to wait, it gives None until they are ready.
Promise = Callable[[bool], str | None]


class Checksums:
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
        )

    def of(self, tensors: Sequence[Any]) -> Promise:
        """A GPU is not waited for: its sums are copied back behind the work that it has queued."""
        places: dict[Any, list[int]] = {}
        for place, tensor in enumerate(tensors):
            places.setdefault(tensor.device, []).append(place)
        copies, events = [], []
        for device, numbers in places.items():
            totals = self._running_totals([self._words(tensors[n]) for n in numbers], device)
            copies.append(totals.to("cpu", non_blocking=True))
            if device.type == "cuda":
                events.append(self._torch.cuda.current_stream(device).record_event())
        order = [number for numbers in places.values() for number in numbers]

        def text(wait: bool) -> str | None:
            for event in events:
                if wait:
                    event.synchronize()
                elif not event.query():
                    return None
            sums = (b - a for copy in copies for a, b in itertools.pairwise([0, *copy.tolist()]))
            in_order = sorted(zip(order, sums, strict=True))
            return "".join(f"{value % 2**64:0{SUM_LENGTH}x}" for _, value in in_order)

        return text

    def _words(self, tensor: Any) -> Any:
        plain = tensor.data
        if plain.is_conj() or plain.is_neg():
            plain = plain.resolve_conj().resolve_neg()
        word = self._word_types.get(plain.element_size(), self._torch.int32)
        return plain.contiguous().view(-1).view(word)

    def _running_totals(self, tensors: list[Any], device: Any) -> Any:
        """Each tensor's checksum added to those before it. They share each call into torch."""
        columns, rows, ends, zeros = self._plan(tuple(t.shape[0] for t in tensors), device)
        batches = _batches(tensors, zeros, _CPU_WORDS if device.type == "cpu" else _GPU_WORDS)
        cat = self._torch.cat
        by_row = [cat(batch).view(-1, _ROW).long().mul_(columns).sum(1) for batch in batches]
        return cat(by_row).mul_(rows).cumsum(0)[ends]

    def _make_plan(self, lengths: tuple[int, ...], device: Any) -> tuple[Any, ...]:
        """The factors of the columns and of the rows, each tensor's last row, and the padding."""
        torch, counts = self._torch, [_rows_for(length) for length in lengths]
        factors = _mixed(torch.arange(1, max(_ROW, *counts) + 1, device=device))
        rows = torch.cat([factors[:count] for count in counts]) * _MIX[1]
        ends = torch.tensor([end - 1 for end in itertools.accumulate(counts)], device=device)
        return factors[:_ROW], rows, ends, torch.zeros(_ROW, dtype=torch.int32, device=device)


def _rows_for(length: int) -> int:
    return max(-(-length // _ROW), 1)


def _batches(tensors: list[Any], zeros: Any, size: int) -> Iterator[list[Any]]:
    """Pieces that add up to whole rows, and to about `size` words. Each tensor begins a row."""
    batch, held = [], 0
    for words in tensors:
        length = words.shape[0]
        for start in range(0, max(length, 1), size):
            batch.append(words if length <= size else words[start : start + size])
            taken = min(size, length - start)
            if padding := _rows_for(taken) * _ROW - taken:
                batch.append(zeros[:padding])
            if (held := held + taken + padding) >= size:
                yield batch
                batch, held = [], 0
    if batch:
        yield batch


def _mixed(numbers: Any) -> Any:
    mixed = numbers * _MIX[0]
    for shift, multiplier in ((30, _MIX[1]), (27, _MIX[2])):
        mixed = (mixed ^ (mixed >> shift)) * multiplier
    return (mixed ^ (mixed >> 31)) | 1
