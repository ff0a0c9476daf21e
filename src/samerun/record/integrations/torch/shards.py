"""Which values of each of a model's parameters this rank trains, and where they lie.

FSDP1 and DeepSpeed give the optimizer flat tensors that hold pieces of many parameters. Each piece
is fingerprinted under its parameter's name. The padding between them may hold anything.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ....model.named_tuple import NamedTuple
from ....model.weights import Sharding


class Weight(NamedTuple):
    """What this rank trains of one parameter. No view is kept, as that would pin its memory."""

    name: str
    #: The optimizer's own tensor, and the elements of it that count if not all do.
    holder: Any
    span: range | None = None
    #: The number of elements on all ranks together. None if the parameter is not sharded.
    whole_size: int | None = None

    def values(self) -> Any:
        """None if they are not in memory, as when they have been moved to a disk."""
        if self.span is None:
            return self.holder
        # While FSDP1 has gathered a flat parameter, this attribute still has the rank's own part.
        flat, stop = vars(self.holder).get("_local_shard", self.holder), self.span.stop
        count = min(flat.numel(), flat.untyped_storage().nbytes() // flat.element_size())
        return flat.detach()[self.span.start : stop] if count >= stop else None


def weights_of(parameters: Sequence[Any], names: Sequence[str], modules: Any) -> Iterator[Weight]:
    """Of an optimizer whose parameters are those of these modules."""
    sizes = _original_sizes(modules)
    for name, parameter in zip(names, parameters, strict=True):
        if "_shard_param_infos" in vars(parameter):
            yield from _pieces_of(parameter, name.removesuffix("_flat_param"))
        elif hasattr(parameter, "placements"):
            yield Weight(name, parameter, whole_size=parameter.numel())
        else:
            yield Weight(name, parameter, whole_size=sizes.get(id(parameter)))


def _pieces_of(flat: Any, prefix: str) -> Iterator[Weight]:
    """Of one of FSDP1's flat parameters."""
    for name, size, piece in zip(flat._fqns, flat._numels, flat._shard_param_infos, strict=True):
        start, count = piece.offset_in_shard or 0, piece.numel_in_shard or 0
        yield Weight(prefix + name, flat, range(start, start + count), size)


def _original_sizes(modules: Iterable[Any]) -> dict[int, int]:
    """With `use_orig_params`, FSDP1 leaves each parameter only this rank's piece of itself."""
    handles = (vars(module).get("_handle") for module in modules)
    flats = (one.flat_param for one in handles if type(one).__name__ == "FlatParamHandle")
    return {
        id(parameter): size
        for flat in flats
        for parameter, size in zip(flat._params or (), flat._numels, strict=False)
    }


def sharding_of(weights: Iterable[Weight]) -> Sharding | None:
    """None if no parameter is sharded."""
    sizes, cuts = [], []
    for weight in weights:
        if weight.whole_size is not None:
            sizes.append(weight.whole_size)
            local = getattr(weight.holder, "_local_tensor", weight.holder)
            count = local.numel() if weight.span is None else len(weight.span)
            # Pieces of one size hold other values if a tensor is cut along another dimension.
            dimensions = (
                getattr(one, "dim", 0) for one in getattr(weight.holder, "placements", ())
            )
            cuts.append((count, *filter(None, dimensions)))
    return Sharding(digest(sorted(sizes)), digest(cuts)) if sizes else None


def digest(value: object) -> str:
    return f"{zlib.crc32(repr(value).encode()):08x}"
