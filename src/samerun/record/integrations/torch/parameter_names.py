"""The names of tensors: an optimizer's parameters, and whatever is given to `torch.save`."""

import gc
import itertools
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType, NoneType
from typing import Any

from ....model.weights import UNNAMED
from ...core.patching import namespace_of

#: What wrappers add to the names, which the same model should have with or without them.
_WRAPPED = {
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "OptimizedModule": "_orig_mod",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "CheckpointWrapper": "_checkpoint_wrapped_module",
    "DeepSpeedEngine": "module",
    "DeepSpeedHybridEngine": "module",
    "PipelineEngine": "module",
}
_MAX_DEPTH = 8
_MAX_VISITS = 100_000
#: An object may have many attributes of these types, which would use up the visits.
_SETTINGS = (NoneType, bool, int, float, str)


def find_instances(*bases: type) -> list[Any]:
    """All live instances of these classes, from the garbage collector. None is touched."""
    kinds, pending = set[type](), list(bases)
    while pending:
        kinds.add(kind := pending.pop())
        pending += type.__subclasses__(kind)
    everything = gc.get_objects()
    return list(itertools.compress(everything, map(kinds.__contains__, map(type, everything))))


def outermost(modules: Sequence[Any]) -> list[Any]:
    """Those that are in no other."""
    modules = [module for module in modules if "_modules" in vars(module)]
    children = [child for module in modules for child in module._modules.values()]
    # A traced module has no tables, and passes on all that is asked of it to a compiled one.
    compiled = [namespace_of(child).get("_actual_script_module") for child in children]
    inner = set(map(id, children + compiled))
    return [module for module in modules if id(module) not in inner]


def roots_of(modules: Sequence[Any]) -> list[Any]:
    """The outermost, without their wrappers."""
    return list({id(root): root for root in map(_unwrap, outermost(modules))}.values())


def names_of(parameters: Sequence[Any], modules: Sequence[Any]) -> tuple[str, ...]:
    """Each parameter's name in the largest module that holds it. Equal programs agree."""
    wanted = {id(parameter): place for place, parameter in enumerate(parameters)}
    candidates = []
    for root in roots_of(modules):
        names_by_place = {
            wanted[id(p)]: name for name, p in _named_parameters(root, "", ()) if id(p) in wanted
        }
        candidates.append(
            (-len(names_by_place), sorted(names_by_place.items()), type(root).__name__)
        )
    names: dict[int, str] = {}
    for _, named, kind in sorted(candidates):
        new = {place: name for place, name in named if place not in names}
        is_clear = set(new.values()).isdisjoint(names.values())
        names.update(
            {p: name if is_clear else f"{kind}#{min(new)}.{name}" for p, name in new.items()}
        )
    return tuple(names.get(place, f"{UNNAMED}{place}") for place in range(len(parameters)))


def _unwrap(module: Any) -> Any:
    """The tables of a TorchScript module have no `get`."""
    while (name := _WRAPPED.get(type(module).__name__)) and name in module._modules:
        if (inner := module._modules[name]) is None:
            break
        module = inner
    return module


def named_modules(
    module: Any, name: str = "", around: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """A module and all within it. A wrapper has the name of what it wraps."""
    yield name, module
    for key, child in reversed(module._modules.items()):
        if child is not None and id(child) not in around:
            is_wrapped = key == _WRAPPED.get(type(module).__name__)
            inner = name if is_wrapped else f"{name}.{key}".removeprefix(".")
            yield from named_modules(child, inner, (*around, id(module)))


def _named_parameters(
    module: Any, prefix: str, around: tuple[int, ...]
) -> Iterator[tuple[str, Any]]:
    """`named_parameters` can be overridden, and the program's code must not run for our sake."""
    for name, parameter in reversed(module._parameters.items()):
        yield prefix + name, parameter
    for name, child in reversed(module._modules.items()):
        if child is not None and id(child) not in around:
            yield from _named_parameters(_unwrap(child), f"{prefix}{name}.", (*around, id(module)))


def tensors_in(
    whole: Any, torch: Any, max_visits: int = _MAX_VISITS, *, in_attributes: bool = False
) -> dict[str, Any]:
    """The tensors in a checkpoint or a batch, by their paths within it.

    A batch may have them `in_attributes`, as a dataclass or PyTorch Geometric's `Data` does.
    """
    found, pending = {}, [("", whole, 0)]
    for _ in range(max_visits):
        if not pending:
            break
        name, value, depth = pending.pop()
        if issubclass(kind := type(value), torch.Tensor):
            found[name or "tensor"] = value
        elif depth < _MAX_DEPTH:
            if issubclass(kind, torch.nn.Module):
                parts = list(_named_parameters(_unwrap(value), "", ()))
            else:
                parts = list(itertools.islice(_parts_of(value, in_attributes), max_visits))[::-1]
            pending += ((f"{name}.{k}" if name else str(k), v, depth + 1) for k, v in parts)
    return found


def _parts_of(value: Any, in_attributes: bool) -> Iterable[tuple[Any, Any]]:
    """As they are stored. A subclass's own methods might load an example, or draw a number."""
    for base in type(value).__mro__:
        if base is OrderedDict or base is dict:
            return base.items(value)
        if base is list or base is tuple:
            return enumerate(base.__iter__(value))
    if not in_attributes or callable(value) or issubclass(type(value), ModuleType):
        return ()
    return ((key, one) for key, one in namespace_of(value).items() if type(one) not in _SETTINGS)
