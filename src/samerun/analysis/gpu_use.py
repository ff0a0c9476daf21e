"""The GPUs that a run saw, and how many of them it needs to run again."""

import re
from collections import Counter
from collections.abc import Iterable

from ..model.gpus import selects_gpus, visible_gpus
from ..model.run import Attempt
from ..model.setup import Gpu, Setup, UsedGpu
from .variable_names import at_launch, in_effect

#: On AMD and Intel GPUs, a record shows only what torch has used.
_OTHER_FRAMEWORKS = frozenset({"jax", "tensorflow", "cupy", "paddle", "dpnp"})
_PART_OF_A_GPU = Gpu("a part of a GPU")


def seen_gpus(setup: Setup) -> list[Gpu]:
    """Those that its command was shown, in their order there."""
    visible = visible_gpus(setup.machine.gpus, at_launch(setup))
    return [one.gpu or _PART_OF_A_GPU for one in visible]


def models_text(names: Iterable[str]) -> str | None:
    return ", ".join(f"{count} × {name}" for name, count in sorted(Counter(names).items())) or None


def used_cards(setup: Setup) -> list[UsedGpu]:
    """Each once, though several processes used it."""
    return list({one.uuid or one.number: one for one in setup.used_gpus or ()}.values())


def gpus_to_show(setup: Setup) -> int:
    """A scheduler may have shown each rank a GPU of its own, which all of them call `cuda:0`."""
    return max(len(seen_gpus(setup)), len(used_cards(setup)))


def used_numbers(attempt: Attempt) -> set[int]:
    """The places of the GPUs that it used on one node, among those that its command was shown."""
    seen, used = seen_gpus(attempt.setup), used_cards(attempt.setup)
    if not used:
        return set(range(len(seen) if _may_have_used_gpus(attempt) else 0))
    places = {gpu.uuid: place for place, gpu in enumerate(seen) if gpu.uuid}
    numbers = {places.get(one.uuid or "", one.number) for one in used}
    return numbers if len(numbers) == len(used) else set(range(max(len(used), 1 + max(numbers))))


def needed_gpus(attempt: Attempt) -> int:
    """A script that used only `cuda:2` needs three, or there is no such device."""
    return 1 + max(used_numbers(attempt), default=-1)


def has_racing_xla(setup: Setup) -> bool:
    """Whether JAX ran on a GPU, and was not told to be deterministic there."""
    flags = in_effect(setup).get("XLA_FLAGS", "")
    is_deterministic = re.search(r"--xla_gpu_deterministic_ops(=true|=1)?(\s|$)", flags)
    return "jax" in setup.modules and bool(used_cards(setup)) and not is_deterministic


def _may_have_used_gpus(attempt: Attempt) -> bool:
    """For a record that names none."""
    setup = attempt.setup
    if _OTHER_FRAMEWORKS.intersection(setup.modules):
        return True
    if setup.used_gpus is not None:
        return False
    if attempt.ranks:  # An optimizer may be on the CPU while the model is not.
        return any(rank.device != "cpu" or "ccl" in (rank.backend or "") for rank in attempt.ranks)
    return "torch" in setup.modules or selects_gpus(at_launch(setup))
