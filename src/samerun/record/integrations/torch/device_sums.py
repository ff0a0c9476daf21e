"""Checksums and sketches by torch's own operations, on any device and with no wait for it."""

import bisect
import functools
import itertools
from typing import Any

from ....model.named_tuple import NamedTuple
from ....model.weights import SKETCH_LENGTH
from .chunks import ROW, chunks_of, rows_for

#: SplitMix64's increment and multipliers, as signed numbers. They are part of the store's format.
_MIX = (-7046029254386353131, -4658895280553007687, -7723592293110705685)
#: How many rows' sums are held before they join their sketches. A chunk has fewer rows.
_HELD_ROWS = 2048


class _Columns(NamedTuple):
    """What all rows on one device share."""

    factors: Any
    signs: Any
    #: The first factors, from which a row gets a sign for each bucket.
    buckets: Any


class _Rows(NamedTuple):
    """The rows of some tensors, one tensor after the other."""

    factors: Any
    #: How many rows there are up to each tensor's end.
    ends: list[int]
    #: Each tensor's last row, on the device.
    last: Any


class _Sketches:
    """The sketches of some tensors, whose rows are added in order."""

    def __init__(self, torch: Any, columns: _Columns, rows: _Rows) -> None:
        self._torch, self._columns, self._rows = torch, columns, rows
        self._sketches = columns.signs.new_zeros(len(rows.ends), SKETCH_LENGTH)
        #: The sums of the rows from `_start` to `_stop`, which have yet to join their sketches.
        self._by_row = columns.signs.new_empty(min(rows.ends[-1], _HELD_ROWS), SKETCH_LENGTH)
        self._start = self._stop = 0

    def add(self, values: Any) -> None:
        torch = self._torch
        signed = values.to(torch.float64, copy=True).view(-1, ROW // SKETCH_LENGTH, SKETCH_LENGTH)
        if self._stop - self._start + (count := signed.shape[0]) > _HELD_ROWS:
            self.finish()
        held, self._stop = self._stop - self._start, self._stop + count
        torch.sum(signed.mul_(self._columns.signs), 1, out=self._by_row[held : held + count])

    def finish(self) -> Any:
        """The sketches of all the rows so far."""
        start, stop, ends = self._start, self._stop, self._rows.ends
        signs = (self._rows.factors[start:stop, None] * self._columns.buckets).sign_()
        by_row, self._start = self._by_row[: stop - start].mul_(signs), stop
        first, last = bisect.bisect(ends, start), bisect.bisect(ends, stop - 1)
        # On a GPU `index_add_` would add in no fixed order, or else wait for the device.
        parts = by_row.tensor_split([end - start for end in ends[first:last]])
        sums = [part.sum(0, keepdim=True) if part.shape[0] > 1 else part for part in parts]
        self._sketches[first : last + 1].add_(self._torch.cat(sums))
        return self._sketches


class DeviceSums:
    """Many tensors share each call into torch."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._word_types = {1: torch.uint8, 2: torch.int16}
        self._columns = functools.cache(self._make_columns)
        self._rows = functools.lru_cache(maxsize=32)(self._make_rows)
        self._zeros = functools.cache(functools.partial(torch.zeros, ROW))

    def of(self, tensors: list[Any], *, with_sketches: bool) -> tuple[Any, Any]:
        """For tensors of one device and type: each checksum added to those before it, and the
        sketches. Both are tensors on that device."""
        with self._torch.inference_mode(), self._torch._C._DisableAutocast():
            zeros = self._zeros(device=tensors[0].device, dtype=tensors[0].dtype)
            return self._reduce(tensors, zeros, with_sketches)

    def _reduce(self, tensors: list[Any], zeros: Any, with_sketches: bool) -> tuple[Any, Any]:
        torch, device, size = self._torch, zeros.device, zeros.element_size()
        counts = tuple(rows_for(tensor.numel()) for tensor in tensors)
        columns, word = self._columns(device), self._word_types.get(size, torch.int32)
        of_words = self._rows(counts, max(size // 4, 1), device)
        of_values = self._rows(counts, 2 if zeros.is_complex() else 1, device)
        sketches = _Sketches(torch, columns, of_values) if with_sketches else None
        # A small result that outlived its chunk would keep malloc from reusing the chunk's memory.
        by_row, done = torch.empty_like(of_words.factors), 0
        for chunk in chunks_of(torch, tensors, zeros):
            words = chunk.view(word).view(-1, ROW).long().mul_(columns.factors)
            torch.sum(words, 1, out=by_row[done : (done := done + words.shape[0])])
            del words  # So that the sketch's copy takes its place in the cache.
            if sketches:
                sketches.add(torch.view_as_real(chunk) if chunk.is_complex() else chunk)
        totals = by_row.mul_(of_words.factors).cumsum(0)[of_words.last]
        return totals, sketches.finish() if sketches else columns.signs[:0]

    def _make_columns(self, device: Any) -> _Columns:
        factors = _mix(self._torch.arange(1, ROW + 1, device=device))
        signs = (factors * _MIX[2]).sign().double().view(-1, SKETCH_LENGTH)
        return _Columns(factors, signs, factors[:SKETCH_LENGTH])

    def _make_rows(self, counts: tuple[int, ...], per_element: int, device: Any) -> _Rows:
        """`counts` are rows of elements, of which each is `per_element` rows of numbers."""
        torch, counts = self._torch, tuple(count * per_element for count in counts)
        factors = _mix(torch.arange(1, max(counts) + 1, device=device)) * _MIX[1]
        ends = list(itertools.accumulate(counts))
        last = torch.tensor([end - 1 for end in ends], device="cpu")
        last = last.to(device, non_blocking=True)  # A plain copy would wait for the GPU.
        return _Rows(torch.cat([factors[:count] for count in counts]), ends, last)


def _mix(numbers: Any) -> Any:
    mixed = numbers * _MIX[0]
    for shift, multiplier in ((30, _MIX[1]), (27, _MIX[2])):
        mixed = (mixed ^ (mixed >> shift)) * multiplier
    return (mixed ^ (mixed >> 31)) | 1
