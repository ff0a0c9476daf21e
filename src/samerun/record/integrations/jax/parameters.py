"""Finds a model's parameters among the arguments or the results of its training step."""

import functools
from collections.abc import Iterator
from typing import Any

from ....model.named_tuple import NamedTuple
from ...hooks.array_fingerprints import type_name

#: Flax's nnx keeps these beside the parameters, and they have the same shapes.
_NOT_PARAMETERS = ("OptState", "OptVariable", "OptArray", "BatchStat")
_UNNAMED = "params"
_MAX_PATHS = 4096


class Parameter(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str


def parameters_of(jax: Any, tree: Any) -> tuple[Parameter, ...]:
    """Of what an optimizer has updated, which has the names that the user gave."""
    return tuple(
        Parameter(_name(path), tuple(leaf.shape), str(leaf.dtype))
        for path, leaf in jax.tree_util.tree_flatten_with_path(tree)[0]
        if _is_float_array(leaf)
    )


def found_in(jax: Any, tree: Any, wanted: tuple[Parameter, ...]) -> list[tuple[str, Any]]:
    """The first arrays of those names and shapes, outside the optimizer's state.

    A step may nest the parameters in any way. Raises if they are not there, as under `vmap`.
    """
    leaves = jax.tree_util.tree_flatten_with_path(tree, is_leaf=_is_no_parameter)[0]
    arrays = ((f".{_name(path)}", leaf) for path, leaf in leaves if _is_float_array(leaf))
    unused, found = list(arrays), []
    for name, shape, _ in wanted:
        ending = "" if name == _UNNAMED else f".{name}"
        fitting = (
            n for n, (at, one) in enumerate(unused) if at.endswith(ending) and one.shape == shape
        )
        if (place := next(fitting, None)) is None:
            raise LookupError(f"the step does not return {name}")
        found.append((name, unused.pop(place)[1]))
    return found


def buffers_in(jax: Any, tree: Any) -> Iterator[tuple[str, Any]]:
    """BatchNorm's statistics, as linen and nnx keep them."""
    for path, leaf in jax.tree_util.tree_flatten_with_path(tree, is_leaf=_is_no_parameter)[0]:
        if type(leaf).__name__ == "BatchStat":
            yield from (
                (_name(path).lstrip("0123456789."), array)
                for array in jax.tree_util.tree_leaves(leaf)
            )
        elif _is_buffer(path) and _is_float_array(leaf):
            yield _name(path).partition("batch_stats.")[2], leaf


def _is_no_parameter(node: Any) -> bool:
    kind = type(node)
    return bool(kind.__module__.startswith("optax") or kind.__name__ in _NOT_PARAMETERS)


@functools.lru_cache(_MAX_PATHS)
def _is_buffer(path: Any) -> bool:
    return "batch_stats" in map(_key, path)


def _is_float_array(leaf: Any) -> bool:
    return hasattr(leaf, "shape") and "float" in type_name(getattr(leaf, "dtype", ""))


@functools.lru_cache(_MAX_PATHS)
def _name(path: Any) -> str:
    """Such as `Dense_0.kernel`. nnx ends each path with `value`."""
    return ".".join(map(_key, path)).removesuffix(".value") or _UNNAMED


def _key(entry: Any) -> str:
    return str(next(getattr(entry, n) for n in ("key", "name", "idx") if hasattr(entry, n)))
