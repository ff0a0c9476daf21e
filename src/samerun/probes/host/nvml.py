"""Prints what NVIDIA's management library says of the GPUs, as JSON. Sizes are from nvml.h."""

import ctypes
import json
import sys
from typing import Any

TEXT_BYTES = 96
MAX_NVLINKS = 18


class Nvml:
    """Calls into NVML. Each gives None if the device or the driver does not support it."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libnvidia-ml.so.1")

    def succeeds(self, function: str, *arguments: object) -> bool:
        return hasattr(self.library, function) and not getattr(self.library, function)(*arguments)

    def text(self, function: str, *arguments: object) -> str | None:
        buffer = ctypes.create_string_buffer(TEXT_BYTES)
        found = self.succeeds(function, *arguments, buffer, ctypes.c_uint(TEXT_BYTES))
        return buffer.value.decode(errors="replace") if found else None

    def number(self, function: str, *arguments: object) -> int | None:
        number = ctypes.c_uint()
        return number.value if self.succeeds(function, *arguments, ctypes.byref(number)) else None


def describe_gpu(nvml: Nvml, index: int) -> dict[str, Any]:
    device = ctypes.c_void_p()
    if not nvml.succeeds("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(device)):
        return {"name": "a GPU that does not answer"}
    memory = (ctypes.c_ulonglong * 3)()  # nvmlMemory_t: total, free, used.
    nvml.succeeds("nvmlDeviceGetMemoryInfo", device, memory)
    major = ctypes.c_int()
    minor = nvml.number("nvmlDeviceGetCudaComputeCapability", device, ctypes.byref(major))
    generation = nvml.number("nvmlDeviceGetMaxPcieLinkGeneration", device)
    width = nvml.number("nvmlDeviceGetMaxPcieLinkWidth", device)
    links = [nvml.number("nvmlDeviceGetNvLinkState", device, link) for link in range(MAX_NVLINKS)]
    return {
        "name": nvml.text("nvmlDeviceGetName", device) or "an unnamed GPU",
        "uuid": nvml.text("nvmlDeviceGetUUID", device),
        "memory_bytes": memory[0] or None,
        "capability": None if minor is None else f"{major.value}.{minor}",
        "pcie": f"gen {generation} x{width}" if generation and width else None,
        "nvlinks": links.count(1),
    }


def main() -> None:
    try:
        nvml = Nvml()
    except OSError as error:
        sys.exit(f"NVML cannot be loaded: {error}")
    if code := nvml.library.nvmlInit_v2():
        sys.exit(f"the NVIDIA driver does not answer (NVML error {code})")
    cuda = nvml.number("nvmlSystemGetCudaDriverVersion")
    count = nvml.number("nvmlDeviceGetCount_v2") or 0
    answer = {
        "gpus": [describe_gpu(nvml, index) for index in range(count)],
        "gpu_driver": nvml.text("nvmlSystemGetDriverVersion"),
        "cuda_version": f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
    }
    nvml.succeeds("nvmlShutdown")
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
