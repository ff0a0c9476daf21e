"""A checksum of a tensor's bits, worked out on the tensor's own device.

Each word is multiplied by a 64-bit odd number that depends on its position, and all is added up.
Integer sums are exact in any order, so neither the device nor its threads change the result. An
odd factor cannot cancel a flipped bit, and unrelated factors show two swapped values.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ..model.weights import SUM_LENGTH

#: Words are taken in rows of this many. Both numbers are part of the store's format.
_ROW = 1 << 14
#: SplitMix64's increment and multipliers, as signed numbers.
_MIX = (-7046029254386353131, -4658895280553007687, -7723592293110705685)
#: Rows at a time, which bounds the memory: 1 MiB stays in a CPU's cache; 32 MiB keeps a GPU busy.
_CPU_ROWS, _GPU_ROWS = 8, 256

#: Gives the checksums as text. Unless it is told to wait, it gives None until they are ready.
Promise = Callable[[bool], str | None]


class Checksums:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._factors: dict[Any, Any] = {}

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
        torch, sums = self._torch, [self._sum(tensor) for tensor in tensors]
        places: dict[Any, list[int]] = {}
        for place, total in enumerate(sums):
            places.setdefault(total.device, []).append(place)
        copies, events = [], []
        for device, numbers in places.items():
            copies.append(torch.stack([sums[n] for n in numbers]).to("cpu", non_blocking=True))
            if device.type == "cuda":
                events.append(torch.cuda.current_stream(device).record_event())
        order = [number for numbers in places.values() for number in numbers]

        def text(wait: bool) -> str | None:
            for event in events:
                if wait:
                    event.synchronize()
                elif not event.query():
                    return None
            values = sorted(zip(order, (v for copy in copies for v in copy.tolist()), strict=True))
            return "".join(f"{value % 2**64:0{SUM_LENGTH}x}" for _, value in values)

        return text

    def _sum(self, tensor: Any) -> Any:
        torch = self._torch
        plain = tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)
        words = plain.view({1: torch.uint8, 2: torch.int16}.get(plain.element_size(), torch.int32))
        factors = self._factors_on(words.device)
        rows, rest = divmod(len(words), _ROW)
        total = (words[rows * _ROW :] * factors[:rest]).sum()
        if rows:
            table = words[: rows * _ROW].view(rows, _ROW)
            parts = table.split(_CPU_ROWS if words.device.type == "cpu" else _GPU_ROWS)
            by_row = torch.cat([part.long().mul_(factors).sum(1) for part in parts])
            weights = factors[:rows] if rows <= _ROW else self._mixed(rows, words.device)
            total += (by_row * (weights * _MIX[1])).sum()
        return total

    def _factors_on(self, device: Any) -> Any:
        if device not in self._factors:
            self._factors[device] = self._mixed(_ROW, device)
        return self._factors[device]

    def _mixed(self, count: int, device: Any) -> Any:
        mixed = self._torch.arange(1, count + 1, dtype=self._torch.int64, device=device) * _MIX[0]
        for shift, multiplier in ((30, _MIX[1]), (27, _MIX[2])):
            mixed = (mixed ^ (mixed >> shift)) * multiplier
        return (mixed ^ (mixed >> 31)) | 1
