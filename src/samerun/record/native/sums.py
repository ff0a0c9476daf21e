"""The compiled library's checksums and sketches, for memory that a CPU can read."""

import functools
from typing import Any

from ...model.weights import SKETCH_LENGTH, Sketch
from ...probes.command import ProbeError
from ...probes.python.stdlib_imports import standard_library_first
from .library import find_library


class NativeSums:
    """Each call holds the GIL, so that no other thread frees the memory meanwhile."""

    def __init__(self, path: str) -> None:
        with standard_library_first():
            import ctypes

        library = ctypes.PyDLL(path)

        def function(name: str, result: Any, *more: Any) -> Any:
            found = getattr(library, f"samerun_{name}")
            found.restype, found.argtypes = result, (ctypes.c_void_p, ctypes.c_size_t, *more)
            return found

        self._new_sketch = ctypes.c_double * SKETCH_LENGTH
        self._checksums = {n: function(f"checksum_{n}", ctypes.c_uint64) for n in (1, 2, 4)}
        self._sketches = {
            name: function(f"sketch_{name}", None, self._new_sketch)
            for name in ("float64", "float32", "bfloat16")
        }
        library.samerun_prepare_sums()

    def can_sketch(self, type_name: str) -> bool:
        return type_name in self._sketches

    def checksum(self, address: int, count: int, element_bytes: int) -> int:
        word_bytes = min(element_bytes, 4)
        return int(self._checksums[word_bytes](address, count * element_bytes // word_bytes))

    def sketch(self, address: int, count: int, type_name: str) -> Sketch:
        self._sketches[type_name](address, count, sketch := self._new_sketch())
        return tuple(sketch[:])


@functools.cache
def native_sums() -> NativeSums | None:
    """None if there is no library for this machine, or if it is switched off."""
    try:
        return NativeSums(find_library())
    except (ProbeError, OSError, ImportError, AttributeError):
        return None
