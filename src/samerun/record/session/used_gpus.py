"""Which GPUs this process has used. Asking loads no driver, and creates no context."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from ...model.setup import UsedGpu
from ...probes.host.device import torch_backend
from ...probes.python.stdlib_imports import standard_library_first
from ...probes.system_files import read_text

_NAME_BYTES, _MAPS_BYTES = 256, 2**24
_UUID_GROUPS = ((0, 4), (4, 6), (6, 8), (8, 10), (10, 16))


def used_gpus() -> tuple[UsedGpu, ...] | None:
    """None if neither CUDA's driver nor torch has been loaded, and so there is nobody to ask."""
    has_cuda = "/libcuda.so" in read_text("/proc/self/maps", _MAPS_BYTES)
    if has_cuda and (found := tuple(_with_a_context())):
        return found[1:] if _is_first_a_stray(found) else found
    if backend := torch_backend():
        return tuple(_with_memory_of_torch(backend))
    return () if has_cuda or "torch" in sys.modules else None


def _with_a_context() -> Iterator[UsedGpu]:
    """torch, JAX and the rest all use a GPU's primary context. Before `cuInit` each call fails."""
    with standard_library_first():
        import ctypes

    driver, count = ctypes.PyDLL("libcuda.so.1", os.RTLD_NOLOAD), ctypes.c_int()
    driver.cuDeviceGetCount(ctypes.byref(count))
    for number in range(count.value):
        device, flags, is_active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
        driver.cuDeviceGet(ctypes.byref(device), number)
        driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(is_active))
        if is_active.value:
            name, uuid = ctypes.create_string_buffer(_NAME_BYTES), ctypes.create_string_buffer(16)
            driver.cuDeviceGetName(name, _NAME_BYTES, device)
            # Only the newer call tells two MIG slices of one GPU apart.
            (getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid)(uuid, device)
            groups = "-".join(uuid.raw[start:end].hex() for start, end in _UUID_GROUPS)
            yield UsedGpu(number, name.value.decode(errors="replace"), f"GPU-{groups}")


def _is_first_a_stray(found: tuple[UsedGpu, ...]) -> bool:
    """A script that works on `cuda:2` often gets an idle context on GPU 0, the current device."""
    if len(found) < 2 or found[0].number != 0 or (backend := torch_backend()) is None:
        return False
    try:
        return not _has_had_memory(backend, 0) and _has_had_memory(backend, found[1].number)
    except RuntimeError:  # An allocator of the script's own keeps no statistics.
        return False


def _has_had_memory(backend: Any, number: int) -> bool:
    """The total outlasts a reset of the peak. The asynchronous allocator has only the peak."""
    statistics = backend.memory_stats(number)
    return any(statistics.get(f"reserved_bytes.all.{kind}") for kind in ("allocated", "peak"))


def _with_memory_of_torch(backend: Any) -> Iterator[UsedGpu]:
    """For AMD and Intel."""
    for number in range(backend.device_count()):
        if _has_had_memory(backend, number):
            card = backend.get_device_properties(number)
            yield UsedGpu(number, str(card.name), str(getattr(card, "uuid", "")) or None)
