"""Changes to torch's settings, its DataLoader's and DDP's, and to the number of ranks."""

from collections.abc import Iterator
from typing import Any

from ....model.change import Change
from ....model.codec import encode
from ....model.rank import Ddp, TorchSettings
from ....model.run import Attempt
from ..pair import SetupPair, change, differing
from ..system_seeds import system_seeds_of
from . import ChangeKind, seeds

#: They say where a rank is, how it went, or what a variable says too.
_NO_SETTINGS = (
    *("rank", "world_size", "device_ids", "output_device", "master_", "cuda_visible_devices"),
    *("variables", "raw", "samples", "avg_", "has_rebuilt", "rebuilt_", "unused_", "torch_"),
    *("data_loader", "autotuned"),
    *(
        field
        for field in Ddp._fields
        if field.startswith(("nccl_", "gloo_")) and field != "nccl_version"
    ),
)
#: They follow from the package, which is compared itself.
_OF_THE_BUILD = ("version", "commit", "cuda")


def settings_of(record: TorchSettings | Ddp | None) -> dict[str, Any]:
    fields: dict[str, Any] = encode(record) or {}
    return {name: value for name, value in fields.items() if not name.startswith(_NO_SETTINGS)}


def find_effects(pair: SetupPair) -> Iterator[Change]:
    if pair.is_now or not pair.attempts:  # Only a process that runs has any of these.
        return
    if (sizes := [_world_size(attempt) for attempt in pair.attempts])[0] != sizes[1]:
        yield change("ranks", "world size", sizes[0], sizes[1])
    firsts = [attempt.ranks[0] if attempt.ranks else None for attempt in pair.attempts]
    sides: dict[str, list[dict[str, Any]]] = {
        "torch": [settings_of(side.torch) for side in pair.sides],
        "loader": [encode(side.torch and side.torch.data_loader) or {} for side in pair.sides],
        "ddp": [settings_of(rank and rank.ddp) for rank in firsts],
        "ranks": [
            {f"fsdp {k}": v for k, v in (encode(rank and rank.fsdp) or {}).items()}
            for rank in firsts
        ],
    }
    if pair.attempts[0].has_torch_steps != pair.attempts[1].has_torch_steps:
        del sides["loader"]  # One run's is for training, and the other's for evaluation.
    for kind, (a, b) in sides.items():
        for name, old, new in differing(a, b) if a and b else ():
            if name != "seed" and not (kind == "torch" and name in _OF_THE_BUILD):
                yield change(kind, name, old, new)
            elif name == "seed" and not _is_told_by_a_line(pair, old, new):
                yield change(kind, name, *("never seeded" if s is None else s for s in (old, new)))


def _is_told_by_a_line(pair: SetupPair, old: int | None, new: int | None) -> bool:
    """Whether a Change of the kind `seed` says the same, and where the seed came from."""
    if any((found.a, found.b) == (str(old), str(new)) for found in seeds.find_effects(pair)):
        return True
    libraries = ({seed.library for seed in system_seeds_of(side).values()} for side in pair.sides)
    return all("torch" in own for own in libraries)


def _world_size(attempt: Attempt) -> int:
    return max((rank.world_size or len(attempt.ranks) for rank in attempt.ranks), default=1)


KIND = ChangeKind("torch", find_effects=find_effects, position=100)
