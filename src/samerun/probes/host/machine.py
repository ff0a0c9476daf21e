"""The host: system, processor, memory, container and scheduler job."""

import os
import sys
from collections.abc import Callable
from typing import Any

from ...model.errors import reason
from ...model.gap import Gap
from ...model.setup import Machine
from ..command import run_command
from ..process.cores import cpu_affinity
from ..system_files import read_text
from . import gpu
from .container import container

#: Each scheduler with the variable that holds its job's id.
_SCHEDULERS = {
    "slurm": "SLURM_JOB_ID",
    "pbs": "PBS_JOBID",
    "lsf": "LSB_JOBID",
    "sagemaker": "TRAINING_JOB_NAME",
    "aws-batch": "AWS_BATCH_JOB_ID",
    "ray": "RAY_JOB_ID",
}


def _fields(text: str, separator: str) -> dict[str, str]:
    pairs = (line.partition(separator) for line in reversed(text.splitlines()))
    return {key.strip(): value.strip().strip('"') for key, _, value in pairs}


def _sysctl(*names: str) -> str:
    return run_command(["/usr/sbin/sysctl", "-in", *names]).decode().strip()


def system() -> dict[str, Any]:
    uname = os.uname()
    if sys.platform == "darwin":
        name = f"macOS {_sysctl('kern.osproductversion')}"
    else:
        name = _fields(read_text("/etc/os-release"), "=").get("PRETTY_NAME", uname.sysname)
    kernel = f"{uname.sysname} {uname.release}"
    return {"host": uname.nodename, "os": name, "kernel": kernel, "architecture": uname.machine}


def c_library() -> dict[str, Any]:
    try:
        return {"libc": os.confstr("CS_GNU_LIBC_VERSION")}
    except (ValueError, OSError):
        return {
            "libc": "musl" if os.path.exists(f"/lib/ld-musl-{os.uname().machine}.so.1") else None
        }


def processor() -> dict[str, Any]:
    """The CPU. Libraries choose their kernels by its features, and kernels round differently."""
    if sys.platform == "darwin":
        model = _sysctl("machdep.cpu.brand_string")
        features = _sysctl("machdep.cpu.features", "machdep.cpu.leaf7_features").lower()
    else:
        info = _fields(read_text("/proc/cpuinfo"), ":")
        arm_part = f"implementer {info.get('CPU implementer')} part {info.get('CPU part')}"
        model = info.get("model name") or info.get("cpu") or arm_part
        features = info.get("flags") or info.get("Features", "")
    return {
        "cpu": model,
        "cpu_features": tuple(sorted(features.split())),
        "cpu_count": os.cpu_count(),
        "cpu_affinity": cpu_affinity(),
    }


def memory() -> dict[str, Any]:
    """The host's memory, or the container's limit where that is lower."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        if (limit := read_text(path)).isdigit():
            sizes.append(int(limit))
    return {"memory_bytes": min(sizes)}


def scheduler_job() -> dict[str, Any]:
    for name, variable in _SCHEDULERS.items():
        if job := os.environ.get(variable):
            return {"scheduler": name, "job_id": job}
    return {}


_PROBES: dict[str, Callable[[], dict[str, Any]]] = {
    "the operating system": system,
    "the C library": c_library,
    "the CPU": processor,
    "memory": memory,
    "the container": container,
    "the scheduler's job": scheduler_job,
    "GPUs": gpu.host_gpus,
}


def machine(gaps: list[Gap]) -> Machine:
    fields: dict[str, Any] = {}
    for what, probe in _PROBES.items():
        try:
            fields.update(probe())
        except Exception as error:
            gaps.append(Gap("machine", what, reason(error)))
    for name in gpu.other_accelerators():
        gaps.append(Gap("machine", "an accelerator", f"{name} is present; it is not described"))
    return Machine(**fields, interconnect=gpu.interconnect(fields.get("gpus", ())))
