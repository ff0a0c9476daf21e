"""The shape and size of a tensor in its model. ZeRO 3 empties a parameter between its uses."""

from typing import Any


def shape_of(tensor: Any) -> tuple[int, ...] | None:
    return None if _is_lazy(tensor) else tuple(vars(tensor).get("ds_shape", tensor.shape))


def size_of(tensor: Any) -> int:
    return 0 if _is_lazy(tensor) else int(vars(tensor).get("ds_numel") or tensor.numel())


def _is_lazy(tensor: Any) -> bool:
    """A lazy module's tensor has no shape before its first use."""
    return hasattr(tensor, "materialize")
