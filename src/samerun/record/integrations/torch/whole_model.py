"""What an optimizer does not hold of its model: buffers, frozen weights, and copies such as an EMA.

Nothing here keeps a module or its memory alive. When the script lets go of one, as it does when
`main` returns, its tensors get their final checksums at once.
"""

import functools
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

from .parameter_names import named_modules, roots_of
from .shapes import shape_of


class LiveModules:
    """The modules that the script has made and still has, the oldest first."""

    def __init__(self) -> None:
        self._by_id: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._added = 0

    def add(self, module: Any) -> None:
        self._by_id[id(module)] = module
        self._added += 1

    def all(self) -> list[Any]:
        return [module for ref in self._by_id.valuerefs() if (module := ref()) is not None]

    @property
    def version(self) -> tuple[int, int]:
        """It changes whenever a module is made or freed."""
        return self._added, len(self._by_id)


class Root:
    """A module that is in no other. Its tables of tensors are held for as long as it lives."""

    def __init__(
        self, module: Any, prefix: str, is_copy: bool, on_freed: Callable[["Root"], None]
    ) -> None:
        self._is_copy, self._on_freed = is_copy, on_freed
        self._module = weakref.ref(module)
        # A wrapper and what it wraps have the same name.
        self._tables = {
            (f"{prefix}{name}." if name else prefix, id(one)): (
                weakref.ref(one, functools.partial(self._forget, one is module)),
                one._parameters,
                one._buffers,
                vars(one).get("_non_persistent_buffers_set", ()),
            )
            for name, one in reversed(list(named_modules(module)))
        }

    @property
    def is_being_freed(self) -> bool:
        return self._module() is None and bool(self._tables)

    def tensors(self, trained: Collection[int]) -> Iterator[tuple[str, str, Any]]:
        """The kind, name and tensor of all in its `state_dict` whose id is not among `trained`."""
        seen = set()
        for (prefix, _), (_, parameters, buffers, transient) in list(self._tables.items()):
            for kind, table in (("frozen", parameters), ("buffers", buffers)):
                for name, tensor in table.items():
                    if tensor is None or id(tensor) in trained or id(tensor) in seen:
                        continue
                    seen.add(id(tensor))
                    if name not in transient and not tensor.is_meta:
                        yield "copies" if self._is_copy else kind, prefix + name, tensor

    def release(self) -> None:
        self._tables.clear()

    def _forget(self, is_root: bool, freed: object) -> None:
        if is_root:
            self._on_freed(self)
            self.release()
        elif self._module() is not None:
            self._tables = {k: one for k, one in self._tables.items() if one[0] is not freed}


class WholeModel:
    """The modules that hold an optimizer's parameters, and the copies of those modules.

    Other modules are left out. One may never be used, and hold whatever its memory held.
    """

    def __init__(self, modules: LiveModules, on_freed: Callable[[Root], None]) -> None:
        self._modules, self._on_freed = modules, on_freed
        self._version: tuple[int, int] | None = None
        self._roots: list[Root] = []

    def roots(self, own: Collection[int], trained: Collection[int]) -> list[Root]:
        """`own` has the ids of the parameters that this optimizer trains, and `trained` of all."""
        if self._version != self._modules.version:
            self._version = self._modules.version
            # The collector frees a cycle at once, and tells of its members one by one.
            dying = [root for root in self._roots if root.is_being_freed]
            for root in set(self._roots).difference(dying):
                root.release()
            self._roots = [*dying, *self._find(own, trained)]
        return self._roots

    def release(self) -> None:
        for root in self._roots:
            root.release()

    def _find(self, own: Collection[int], trained: Collection[int]) -> Iterator[Root]:
        models, others = [], []
        for module in roots_of(self._modules.all()):
            tables = (one._parameters for _, one in named_modules(module))
            held = {id(p): p for table in tables for _, p in table.items() if p is not None}
            if shapes := Counter(shape_of(p) for key, p in held.items() if key in own):
                models.append((module, shapes))
            elif held and not any(key in trained for key in held):
                others.append((module, Counter(map(shape_of, held.values()))))
        models.sort(key=lambda model: -model[1].total())
        for place, (module, _) in enumerate(models):
            yield Root(module, f"{type(module).__name__}." if place else "", False, self._on_freed)
        for module, shapes in others:
            if any(shapes >= of_model for _, of_model in models):
                yield Root(module, "the copy of ", True, self._on_freed)
