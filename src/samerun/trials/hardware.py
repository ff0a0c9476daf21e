"""The one test of whether two Trials ran on equal hardware, so that their numbers compare."""

import re
from collections.abc import Sequence

from ..model.named_tuple import NamedTuple
from ..model.setup import Gpu, Machine

#: The CPU features by which libraries choose their kernels. Others come and go with microcode.
_VECTOR_FEATURE = re.compile(r"s?sse.*|avx.*|amx.*|fma4?|f16c|asimd.*|sve.*|sme.*|bf16|i8mm|neon")


class Hardware(NamedTuple):
    cpu: str
    features: tuple[str, ...]
    gpus: tuple[str, ...] = ()
    gpu_driver: str | None = None
    interconnect: tuple[str, ...] = ()

    def __str__(self) -> str:
        gpus = (f"{self.gpus.count(name)} × {name}" for name in dict.fromkeys(self.gpus))
        return ", ".join((self.cpu, *gpus, *self.interconnect))

    def with_driver(self) -> str:
        return f"{self}, driver {self.gpu_driver}" if self.gpu_driver else str(self)

    def share_for(self, trial: "Hardware") -> "Hardware":
        """What this host would give that Trial now: as many GPUs, and the same if it has them."""
        if not trial.gpus or not self.gpus:
            return Hardware(self.cpu, self.features)
        has_them = all(trial.gpus.count(name) <= self.gpus.count(name) for name in trial.gpus)
        return self._replace(gpus=trial.gpus if has_them else self.gpus[: len(trial.gpus)])

    def change_to(self, other: "Hardware") -> str:
        if str(self) != str(other):
            return f"{self} → {other}"
        if self.gpu_driver != other.gpu_driver:
            return f"GPU driver {self.gpu_driver} → {other.gpu_driver}"
        return f"{self}, but for {' '.join(sorted({*self.features} ^ {*other.features}))}"


def hardware_of(machine: Machine, gpus: Sequence[Gpu]) -> Hardware:
    """`gpus` are those of the machine that count."""
    cpu = machine.cpu or machine.architecture or "an unknown CPU"
    features = tuple(filter(_VECTOR_FEATURE.fullmatch, machine.cpu_features))
    if not gpus:
        return Hardware(cpu, features)
    names = tuple(sorted(gpu.name for gpu in gpus))
    return Hardware(cpu, features, names, machine.gpu_driver, machine.interconnect)
