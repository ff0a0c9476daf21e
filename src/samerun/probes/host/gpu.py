"""Accelerators, and the links between them."""

import json
import os
import sys
from typing import Any

from ...model.codec import decode
from ...model.setup import Gpu, Machine
from ..command import run_command
from ..system_files import names_in, read_text

_NVML_SCRIPT = os.path.join(os.path.dirname(__file__), "nvml.py")
_NVIDIA_PATHS = ("/proc/driver/nvidia", "/dev/nvidiactl", "/usr/lib/wsl/lib/libnvidia-ml.so.1")
_OTHER_DEVICES = {
    "/dev/kfd": "an AMD GPU",
    "/dev/accel0": "a TPU",
    "/dev/accel/accel0": "a compute accelerator (Gaudi or an NPU)",
    "/dev/neuron0": "an AWS Neuron device",
    "/dev/davinci0": "an Ascend NPU",
}


def nvidia() -> dict[str, Any]:
    """Every GPU that the driver shows, whatever `CUDA_VISIBLE_DEVICES` says.

    A child process asks NVML: a sick driver hangs its caller, and training must get no context.
    """
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    libraries = [os.path.join(folder, "libnvidia-ml.so.1") for folder in folders]
    if not any(map(os.path.exists, (*_NVIDIA_PATHS, *libraries))):
        return {}
    answer: dict[str, Any] = json.loads(run_command([sys.executable, "-I", "-S", _NVML_SCRIPT]))
    return {**answer, "gpus": decode(tuple[Gpu, ...], answer["gpus"])}


def visible_gpus(machine: Machine, setting: str | None) -> dict[str, Gpu | None]:
    """The GPUs that `CUDA_VISIBLE_DEVICES` selects, by their names in that variable.

    None stands for one that the driver does not list by that name, such as a MIG slice.
    """
    if setting is None:
        return {gpu.uuid or str(index): gpu for index, gpu in enumerate(machine.gpus)}
    found: dict[str, Gpu | None] = {}
    for word in (word.strip() for word in setting.split(",")):
        named = (
            gpu
            for index, gpu in enumerate(machine.gpus)
            if word == str(index) or (word.startswith("GPU-") and (gpu.uuid or "").startswith(word))
        )
        gpu = next(named, None)
        if gpu is None and not word.startswith("MIG-"):  # CUDA too stops at the first bad entry.
            break
        found[word] = gpu
    return found


def other_accelerators(root: str = "") -> list[str]:
    found = [name for device, name in _OTHER_DEVICES.items() if os.path.exists(root + device)]
    if os.uname().sysname == "Darwin" and os.uname().machine == "arm64":
        found.append("an Apple GPU")
    return found


def interconnect(gpus: tuple[Gpu, ...], adapters: str = "/sys/class/infiniband") -> tuple[str, ...]:
    """The kinds of link between the GPUs, and from this host to others."""
    kinds = set()
    if gpus:
        kinds.add("NVLink" if any(gpu.nvlinks for gpu in gpus) else "PCIe")
    for adapter in names_in(adapters):
        for port in names_in(f"{adapters}/{adapter}/ports"):
            folder = f"{adapters}/{adapter}/ports/{port}"
            if read_text(f"{folder}/state").endswith(" ACTIVE"):
                layer = read_text(f"{folder}/link_layer")
                kinds.add({"InfiniBand": "InfiniBand", "Ethernet": "RoCE"}.get(layer, "RDMA"))
    return tuple(sorted(kinds))
