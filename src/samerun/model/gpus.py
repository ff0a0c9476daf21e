"""The variables that say which of a host's GPUs a process sees, and how each runtime reads them."""

import re
from collections.abc import Mapping, Sequence

from .named_tuple import NamedTuple
from .setup import Gpu, GpuVendor

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
ZE_MASK, ONEAPI = "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"
_ORDER = "CUDA_DEVICE_ORDER"
#: Slurm sets CUDA, ROCR, GPU_DEVICE_ORDINAL and ZE_MASK. Ray sets CUDA, HIP or ONEAPI.
SELECTORS = (CUDA, HIP, ROCR, "GPU_DEVICE_ORDINAL", ZE_MASK, ONEAPI)
#: With those that say what an index means, and what a container was started with.
GPU_VARIABLES = (*SELECTORS, _ORDER, "NVIDIA_VISIBLE_DEVICES")
_READ_BY: dict[GpuVendor, tuple[str, ...]] = {
    "nvidia": (CUDA,),
    "amd": (ROCR, HIP, CUDA),
    "intel": (ZE_MASK, ONEAPI),
}
#: To HIP and to Level Zero, an empty variable is one that is not set.
HIDING: dict[GpuVendor, dict[str, str]] = {
    "nvidia": {CUDA: ""},
    "amd": {CUDA: "-1", HIP: "-1"},
    "intel": {ONEAPI: "!*:gpu"},
}
#: A MIG slice, or a tile of an Intel card. The driver's list has only whole GPUs.
_PART = re.compile(r"MIG-.+|\d+\.\d+")


class VisibleGpu(NamedTuple):
    #: What selects it in the variable that `selecting` sets: an index, but for a part of a GPU.
    word: str
    #: None for a part of a GPU.
    gpu: Gpu | None


def gpu_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: variables[name] for name in GPU_VARIABLES if name in variables}


def is_hiding(name: str, value: str | None) -> bool:
    """Whether a variable hides all GPUs, which is a choice and no allotment."""
    is_empty = value == "" and name in (CUDA, ROCR)
    return name in SELECTORS and (is_empty or value in ("-1", HIDING["intel"][ONEAPI]))


def hides_gpus(variables: Mapping[str, str]) -> bool:
    return any(is_hiding(name, variables.get(name)) for name in SELECTORS)


def selects_gpus(variables: Mapping[str, str], vendor: GpuVendor | None = None) -> bool:
    return any(name in variables for name in (_READ_BY[vendor] if vendor else SELECTORS))


def vendor_of(gpus: Sequence[Gpu]) -> GpuVendor:
    return gpus[0].vendor if gpus else "nvidia"


def visible_gpus(gpus: Sequence[Gpu], variables: Mapping[str, str]) -> list[VisibleGpu]:
    """Those of a host's `gpus` that a process sees, in the order in which it numbers them."""
    vendor = vendor_of(gpus)
    if vendor == "amd":  # HIP chooses among those that ROCr has left.
        left = _selected(_numbered(gpus), variables.get(ROCR))
        numbered = _numbered([one.gpu for one in left])
        return _selected(numbered, variables.get(HIP) or variables.get(CUDA))
    if vendor == "intel":
        return _visible_to_sycl(gpus, variables)
    if variables.get(_ORDER) != "PCI_BUS_ID":
        gpus = sorted(gpus, key=lambda gpu: gpu.cuda_index or 0)
    return _selected(_numbered(gpus), variables.get(CUDA))


def _visible_to_sycl(gpus: Sequence[Gpu], variables: Mapping[str, str]) -> list[VisibleGpu]:
    """The mask keeps the driver's order, and the selector counts within what the mask has left."""
    masked = _selected(_numbered(gpus), variables.get(ZE_MASK) or None)
    masked.sort(key=lambda one: float(one.word) if one.word[:1].isdigit() else 0)
    if is_hiding(ONEAPI, variables.get(ONEAPI)):
        return []
    chosen = re.fullmatch(r"level_zero:([\d,]*)", variables.get(ONEAPI, ""))
    return [one for n, one in enumerate(masked) if not chosen or str(n) in chosen[1].split(",")]


def _numbered(gpus: Sequence[Gpu | None]) -> list[VisibleGpu]:
    return [VisibleGpu(str(index), gpu) for index, gpu in enumerate(gpus)]


def _selected(among: list[VisibleGpu], setting: str | None) -> list[VisibleGpu]:
    if setting is None:
        return among
    found = []
    for word in (word.strip() for word in setting.split(",")):
        if named := [one for one in among if _is_named(one, word)]:
            found.append(named[0])
        elif _PART.fullmatch(word):
            found.append(VisibleGpu(word, None))
        else:  # The runtimes too stop at the first bad entry.
            break
    return list(dict.fromkeys(found))


def _is_named(one: VisibleGpu, word: str) -> bool:
    uuid = (one.gpu and one.gpu.uuid) or ""
    return word == one.word or (word.startswith("GPU-") and uuid.startswith(word))


def selecting(
    vendor: GpuVendor, chosen: Sequence[VisibleGpu], variables: Mapping[str, str]
) -> dict[str, str]:
    """`variables`, changed so that a process sees only the `chosen` of the GPUs that they show.

    It names them by index, since DeepSpeed's launcher and vLLM read the variables as numbers.
    """
    if not chosen:
        return {**variables, **HIDING[vendor]}
    words = ",".join(one.word for one in chosen)
    if vendor == "intel":
        return {**{k: v for k, v in variables.items() if k != ONEAPI}, ZE_MASK: words}
    # HIP reads either variable, and vLLM and Ray refuse two that disagree.
    both = {HIP: words} if vendor == "amd" and HIP in variables else {}
    return {**variables, CUDA: words, **both}


def limited_to(count: int, variables: Mapping[str, str]) -> dict[str, str]:
    """`variables`, changed so that they list no more than their first `count` GPUs."""
    return {
        name: ",".join(value.split(",")[:count]) if name in (CUDA, HIP, ZE_MASK) else value
        for name, value in variables.items()
    }
