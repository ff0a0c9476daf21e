"""The device that this process trains on. torch is never imported, nor CUDA initialised."""

import re
import resource
import sys
from typing import Any

#: Dense BF16 TFLOP/s, by the whole name that the driver gives less its brand. They are the vendors'
#: figures as other training code quotes them. A MIG slice has another name, and so no peak.
_PEAKS = {
    r"A10": 125,
    r"A100[- ](SXM4-[48]0GB|PCIE-40GB|80GB PCIe)": 312,
    r"L4": 121,
    r"L40": 181,
    r"L40S": 362,
    r"H100 80GB HBM3": 989,
    r"H100 PCIe": 756,
    r"H100 NVL": 835,
    r"H200|GH200( \d+GB?( HBM3e)?)?": 989,
    r"B200": 2250,
    r"GB200": 2500,
    r"RTX 3090": 71,
    r"RTX 4090": 165,
    r"MI250X": 191.5,  # One of a card's two dies, which is what torch calls a device.
    r"MI300X": 1300,
    # These have no BF16, so the figure is for FP16.
    r"V100-SXM2-(16|32)GB": 125,
    r"V100-PCIE-(16|32)GB": 112,
    r"T4": 65,
}
_BRAND = r"(?:NVIDIA |Tesla |GeForce |AMD |Instinct )*"


def peak_tflops(name: str) -> float | None:
    """A GPU's peak TFLOP/s. None if it is not listed, since a guess can give an MFU over 100%."""
    return next(
        (p for card, p in _PEAKS.items() if re.fullmatch(f"{_BRAND}(?:{card})", name)), None
    )


def gpu_name() -> str | None:
    """The name of the GPU in use, once the program has initialised CUDA."""
    return str(cuda.get_device_name()) if (cuda := _cuda()) else None


def peak_memory_bytes() -> int:
    """The most that torch has allocated on the GPU; without one, the most that the process held."""
    if cuda := _cuda():
        return int(cuda.max_memory_allocated())
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def _cuda() -> Any:
    cuda = sys.modules.get("torch.cuda")
    return cuda if cuda is not None and cuda.is_initialized() else None
