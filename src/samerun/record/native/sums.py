"""The compiled library's checksums and sketches, for memory that a CPU can read."""

import array
import functools

from ...model.weights import SKETCH_LENGTH, Sketch
from ...probes.command import ProbeError
from . import library

#: An address, and how many elements lie there.
_MEMORY = ("c_void_p", "c_size_t")


class NativeSums:
    def __init__(self) -> None:
        self._checksums = {
            n: library.function(f"checksum_{n}", "c_uint64", *_MEMORY) for n in (1, 2, 4)
        }
        self._sketches = {
            name: library.function(f"sketch_{name}", "void", *_MEMORY, "c_void_p")
            for name in ("float64", "float32", "bfloat16")
        }
        library.function("prepare_sums", "void")()

    def can_sketch(self, type_name: str) -> bool:
        return type_name in self._sketches

    def checksum(self, address: int, count: int, element_bytes: int) -> int:
        word_bytes = min(element_bytes, 4)
        return int(self._checksums[word_bytes](address, count * element_bytes // word_bytes))

    def sketch(self, address: int, count: int, type_name: str) -> Sketch:
        sketch = array.array("d", [0]) * SKETCH_LENGTH
        self._sketches[type_name](address, count, sketch.buffer_info()[0])
        return tuple(sketch)


@functools.cache
def native_sums() -> NativeSums | None:
    """None if there is no library for this machine, or if it is switched off."""
    try:
        return NativeSums()
    except (ProbeError, OSError):
        return None
