"""Follows tensors from the operation that writes them to those that read them, by their memory."""

from typing import Any

from .....model.named_tuple import NamedTuple
from .....model.operations import RANDOM_STATE, Value
from ..checksums import Checksums
from .digests import SMALL, Digests, crc_of, dtype_name

#: A tensor of more elements is not summed just because a part of it is taken, as from a data set.
_LARGE = 1 << 20

#: A storage, and an offset in it. No two tensors of one step have the same by chance.
Address = tuple[int, int]
#: A Value that has no name yet, and the address by which it may get one.
Sighting = tuple[Value, Address | None]


class _Write(NamedTuple):
    operation: int
    start: int
    stop: int
    is_dense: bool


class _Memory:
    """What is known of one storage."""

    def __init__(self, hold: object, *, is_from_worker: bool) -> None:
        #: A weak reference. It lets the data go, and keeps the address from being used again.
        self.hold = hold
        self.is_from_worker = is_from_worker
        self.allocated_by: int | None = None
        self.writes: list[_Write] = []
        #: For each view: the operations that made it, and how many writes there were by then.
        self.views: dict[object, tuple[tuple[int, ...], int]] = {}
        #: For the elements of each view, until the next write: their checksum and their quick sum.
        self.contents: dict[object, tuple[str, int | None]] = {}


class _View:
    """Where a tensor lies in its storage. `start` and `stop` count bytes."""

    def __init__(self, tensor: Any, storage: Any, memory: _Memory) -> None:
        self.storage, self.memory = storage, memory
        offset, count, size = tensor.storage_offset(), tensor.numel(), tensor.element_size()
        self.address = storage._cdata, offset
        shape, strides = tuple(tensor.shape), tensor.stride()
        self.layout = dtype_name(tensor), shape, strides, "cpu" if tensor.is_cpu else "cuda"
        self.key = offset, self.layout
        #: A reshaped tensor has the same elements in the same order.
        self.content: object = offset, self.layout[0], count
        spanned = count
        if not tensor.is_contiguous():
            self.content = self.key
            spanned = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        self.start, self.stop = offset * size, (offset + spanned) * size
        self.is_dense = spanned == count

    def sighting(
        self, checksum: str = "", sources: tuple[int, ...] = (), *, is_overwritten: bool = False
    ) -> Sighting:
        role: Any = "batch" if self.memory.is_from_worker else ""
        return Value(*self.layout, checksum, "", role, sources, is_overwritten), self.address

    def made_by(self, *sources: int) -> None:
        self.memory.views[self.key] = sources, len(self.memory.writes)

    def sources(self) -> tuple[int, ...]:
        memory = self.memory
        sources, known = memory.views.get(self.key, ((), 0))
        if known < len(memory.writes):
            later = []
            for write in reversed(memory.writes[known:]):
                if write.start < self.stop and self.start < write.stop:
                    later.append(write.operation)
                    if write.is_dense and write.start <= self.start and self.stop <= write.stop:
                        sources = ()
                        break
            self.made_by(*(sources := (*sources, *reversed(later))))
        return sources or (() if memory.allocated_by is None else (memory.allocated_by,))


class DataFlow:
    """Is told of each read and write. `operation` is always a position in the trace."""

    def __init__(self, torch: Any) -> None:
        self._torch, self._checksums = torch, Checksums(torch)
        self.digests = Digests(torch, self._checksums)
        self._memories: dict[int, _Memory] = {}
        self._generators: dict[int, tuple[str, int]] = {}
        self._words = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

    def address_of(self, tensor: Any) -> Address | None:
        return view.address if (view := self._view_of(tensor)) else None

    def read(self, tensor: Any, *, part: int | None = None) -> Sighting:
        """`part` is for a view, which computes nothing with the tensor: the size of the view."""
        if (view := self._view_of(tensor)) is None:
            return _unseen(tensor)
        expected, quick_sum = view.memory.contents.get(view.content, ("", None))
        if part is not None and (expected or tensor.numel() > max(part, _LARGE)):
            return view.sighting(expected, view.sources())
        # NumPy and custom kernels write to tensors unseen, so a checksum is never taken on trust.
        if quick_sum is not None and quick_sum == self._quick_sum(tensor, view):
            return view.sighting(expected, view.sources())
        checksum = self._checksum(tensor, view)
        if expected and checksum != expected:
            return view.sighting(checksum, is_overwritten=True)
        return view.sighting(checksum, view.sources())

    def viewed(self, tensor: Any, operation: int, transpose_of: str = "") -> Sighting:
        """`transpose_of` is the checksum of the matrix that torch has transposed to multiply it."""
        if (view := self._view_of(tensor)) is None:
            return _unseen(tensor)
        view.made_by(operation)
        known = view.memory.contents.get(view.content)
        is_derived = transpose_of and tensor.numel() > SMALL and not tensor.is_contiguous()
        if not known and is_derived and (quick_sum := self._quick_sum(tensor, view)) is not None:
            derived = self.digests.transposed(transpose_of, tensor.shape[-1])
            known = view.memory.contents[view.content] = derived, quick_sum
        return view.sighting(known[0] if known else self._checksum(tensor, view))

    def written(self, tensor: Any, operation: int, *, is_ready: bool = True) -> Sighting:
        """Unless it `is_ready`, it is still being written, as by a collective."""
        if (view := self._view_of(tensor)) is None:
            return _unseen(tensor)
        view.memory.writes.append(_Write(operation, view.start, view.stop, view.is_dense))
        view.memory.contents.clear()
        view.made_by(operation)
        return view.sighting(self._checksum(tensor, view) if is_ready else "")

    def allocated(self, tensor: Any, operation: int) -> Sighting:
        if (view := self._view_of(tensor)) is None:
            return _unseen(tensor)
        view.memory.allocated_by = operation
        return view.sighting()

    def drawn(self, generator: Any, state: Any, operation: int) -> tuple[Sighting, Sighting] | None:
        """A generator's state as an input and as an output. None if nothing was drawn."""
        before, after = (self.digests.add(one) for one in (state, generator.get_state()))
        for checksum in (before, after):  # How far apart two states are means nothing.
            self.digests.sketches.pop(checksum, None)
        if before == after:
            return None
        left, by = self._generators.get(generator._cdata, ("", 0))
        self._generators[generator._cdata] = after, operation
        read = Value(RANDOM_STATE, checksum=before, sources=(by,) if left == before else ())
        return (read, None), (Value(RANDOM_STATE, checksum=after), None)

    def _view_of(self, tensor: Any) -> _View | None:
        if not self._checksums.can_sum(tensor) or tensor._is_zerotensor():
            return None
        storage = tensor.untyped_storage()
        if (memory := self._memories.get(storage._cdata)) is None:
            hold = self._torch.multiprocessing.reductions.StorageWeakRef(storage)
            memory = _Memory(hold, is_from_worker=tensor.is_cpu and storage.is_shared())
            self._memories[storage._cdata] = memory
        return _View(tensor, storage, memory)

    def _checksum(self, tensor: Any, view: _View) -> str:
        checksum = self.digests.add(tensor)
        view.memory.contents[view.content] = checksum, self._quick_sum(tensor, view)
        return checksum

    def _quick_sum(self, tensor: Any, view: _View) -> int | None:
        """A tenth of a checksum's cost, and enough to notice a write, though not a shuffle.

        None where NumPy shares the memory, and so might shuffle it.
        """
        word = self._words.get(size := tensor.element_size())
        if tensor.is_cpu and tensor.numel() <= SMALL and tensor.is_contiguous():
            return crc_of(tensor)
        if not word or tensor.is_conj() or tensor.is_neg() or not view.storage.resizable():
            return None
        return int(tensor.view(word).sum(dtype=word if size > 1 else None))


def _unseen(tensor: Any) -> Sighting:
    shape = () if tensor.is_nested else tuple(tensor.shape)
    return Value(dtype_name(tensor), shape, device=tensor.device.type), None
