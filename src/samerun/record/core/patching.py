"""Reaches into a library once the program has imported it, and never imports one itself."""

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

Patch = Callable[[ModuleType], None]


class ImportWatcher:
    """A finder that finds nothing itself: it only has a watched module patched once it has run."""

    def __init__(
        self, patches: Mapping[str, Patch], on_error: Callable[[str, Exception], None]
    ) -> None:
        self._patches = dict(patches)
        self._on_error = on_error

    def install(self) -> None:
        for name in list(self._patches):
            if name in sys.modules:
                self._apply(name, sys.modules[name])
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> Any:
        if name not in self._patches:
            return None
        finders: list[Any] = sys.meta_path
        others = finders[finders.index(self) + 1 :] if self in finders else []
        specs = (f.find_spec(name, path, target) for f in others if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        # A loader with a `path` serves this one module, so that changing it affects no other.
        if spec is not None and hasattr(spec.loader, "path"):
            self._patch_after_running(name, spec.loader)
        return spec

    def _patch_after_running(self, name: str, loader: Any) -> None:
        run = loader.exec_module  # Another watcher's, perhaps.

        def exec_module(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            run(module)
            self._apply(name, module)

        with contextlib.suppress(AttributeError):
            loader.exec_module = exec_module

    def _apply(self, name: str, module: ModuleType) -> None:
        try:
            if patch := self._patches.pop(name, None):
                patch(module)
        except Exception as error:
            self._on_error(name, error)


def call_before(original: Callable[..., Any], announce: Callable[..., None]) -> Callable[..., Any]:
    """`original`, with `announce` called first with the same arguments."""

    @functools.wraps(original)
    def announced(*arguments: Any, **options: Any) -> Any:
        announce(*arguments, **options)
        return original(*arguments, **options)

    return announced


def call_after(original: Callable[..., Any], follow: Callable[..., None]) -> Callable[..., Any]:
    """`original`, with `follow` called with the same arguments once it has returned."""

    @functools.wraps(original)
    def followed(*arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        follow(*arguments, **options)
        return result

    return followed


def patch_function(
    module: ModuleType,
    name: str,
    announce: Callable[..., None],
    follow: Callable[..., None] | None = None,
) -> None:
    announced = call_before(getattr(module, name), announce)
    announced = call_after(announced, follow) if follow else announced
    announced.__module__, announced.__qualname__ = module.__name__, name  # For pickle.
    replace_everywhere(module, name, announced)


def replace_everywhere(module: ModuleType, name: str, replacement: Callable[..., Any]) -> None:
    """Replace a function, also wherever `from module import name` has put it already."""
    original = getattr(module, name)
    for holder in (module, *list(sys.modules.values())):
        if namespace_of(holder).get(name) is original:
            namespace_of(holder)[name] = replacement


def namespace_of(module: object) -> dict[str, Any]:
    """A module's globals. Plain attribute access could make a lazy module import itself."""
    try:
        namespace = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return namespace if type(namespace) is dict else {}
