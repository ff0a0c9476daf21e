"""One file for each kind of Change. Every file here must define `KIND`, and is found by itself."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ....model.change import Change
from ....model.named_tuple import NamedTuple
from ....model.setup import Setup
from ..pair import SetupPair


class ChangeKind(NamedTuple):
    name: str
    #: Gives the Changes of this kind that may be causes.
    find: Callable[[SetupPair], Iterable[Change]] = lambda _: ()
    #: Gives those that usually follow from another Change, as a config does from an argument.
    find_effects: Callable[[SetupPair], Iterable[Change]] = lambda _: ()
    #: Replaces parts of a Setup. It is given the values of `Change.edits`, by the parts' names.
    apply: Callable[[Setup, Mapping[str, Any]], Setup] = lambda setup, _: setup
    #: Kinds are applied in this order, and equally likely suspects are listed in it.
    position: int = 1000


@functools.cache
def all_kinds() -> list[ChangeKind]:
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    kinds = (importlib.import_module(name).KIND for name in names)
    return sorted(kinds, key=lambda kind: kind.position)
