"""Finds a model's parameters among the arguments or the results of its training step."""

import collections
import functools
import itertools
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
    """The first arrays of those names and shapes, outside the optimizer's state, that are there.

    A step may nest the parameters in any way. Under `vmap`, they have more dimensions in front.
    """
    leaves = jax.tree_util.tree_flatten_with_path(tree, is_leaf=_is_no_parameter)[0]
    unused = {n: leaf for n, (_, leaf) in enumerate(leaves) if _is_float_array(leaf)}
    places = collections.defaultdict[str, list[int]](list)
    for place in unused:
        for name in _names_ending(leaves[place][0]):
            places[name].append(place)
    found = []
    for name, shape, _ in wanted:
        shapes = {n: unused[n].shape for n in places[name] if n in unused}
        exact = (n for n, own in shapes.items() if own == shape)
        stacked = (n for n, own in shapes.items() if own[len(own) - len(shape) :] == shape)
        # Without a name, any array at all might end in that shape.
        fitting = exact if name == _UNNAMED else itertools.chain(exact, stacked)
        if (first := next(fitting, None)) is not None:
            found.append((name, unused.pop(first)))
    return found


def returned_in(jax: Any, tree: Any, wanted: tuple[Parameter, ...]) -> list[tuple[str, Any]]:
    """Raises if a name is missing. A model with two updates is wanted twice, but found once."""
    found = found_in(jax, tree, wanted)
    names = {name for name, _ in found}
    if missing := next((one.name for one in wanted if one.name not in names), None):
        raise LookupError(f"the step does not return {missing}")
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


@functools.lru_cache(_MAX_PATHS)
def _names_ending(path: Any) -> frozenset[str]:
    """Those of the parameters that might lie at a path, which may begin with anything."""
    keys = _name(path).split(".")
    return frozenset({_UNNAMED, *(".".join(keys[first:]) for first in range(len(keys)))})


def _key(entry: Any) -> str:
    return str(next(getattr(entry, n) for n in ("key", "name", "idx") if hasattr(entry, n)))
