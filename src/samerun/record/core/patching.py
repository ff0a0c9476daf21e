"""Patches a library once the program has imported it. It never imports one itself."""

import _thread
import contextlib
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeVar

Patch = Callable[[ModuleType], None]
_Wrapper = TypeVar("_Wrapper", bound=Callable[..., Any])

#: `warnings` skips the frames of files with `importlib` and `_bootstrap` in their path. The file
#: keeps its own name, by which coverage.py finds its source.
_SKIPPED_BY_WARNINGS = "/(warnings skip this wrapper, as they do importlib._bootstrap)/../"


class ImportWatcher:
    """A finder for `sys.meta_path` that loads nothing: it patches modules once they have run."""

    def __init__(self, on_error: Callable[[str, Exception], None]) -> None:
        self._patches: dict[str, list[Patch]] = {}
        self._on_error = on_error
        #: Each thread that is asking the other finders, which may in turn ask all, with the name.
        self._asking: set[tuple[int, str]] = set()

    def watch(self, patches: Mapping[str, Patch]) -> None:
        """Apply each patch to the module that it is listed under: now, or after its import."""
        for name, patch in patches.items():
            self._patches.setdefault(name, []).append(patch)
            if (module := sys.modules.get(name)) is not None:
                self._apply(name, module)

    def stay_first(self, *_: object) -> None:
        """A finder before this one, such as Comet's for torch, would keep modules from it."""
        finders: list[Any] = sys.meta_path
        if finders and finders[0] is not self and self in finders:
            finders[:] = [self, *(finder for finder in finders if finder is not self)]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> Any:
        if name not in self._patches or (question := (_thread.get_ident(), name)) in self._asking:
            return None
        finders: list[Any] = sys.meta_path
        others = finders[finders.index(self) + 1 :] if self in finders else []
        specs = (f.find_spec(name, path, target) for f in others if hasattr(f, "find_spec"))
        self._asking.add(question)
        try:
            spec = next(filter(None, specs), None)
        finally:
            self._asking.discard(question)
        # A class is the loader of all built-in modules, or of all frozen ones.
        if spec and hasattr(spec.loader, "exec_module") and not isinstance(spec.loader, type):
            self._patch_after_running(name, spec.loader)
        return spec

    def _patch_after_running(self, name: str, loader: Any) -> None:
        run = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            if getattr(module, "__name__", name) != name:  # The loader serves several modules.
                run(module)
                return
            vars(loader).pop("exec_module", None)
            run(module)
            self._apply(name, module)

        with contextlib.suppress(AttributeError):
            loader.exec_module = exec_module

    def _apply(self, name: str, module: ModuleType) -> None:
        for patch in self._patches.pop(name, ()):
            try:
                patch(module)
            except Exception as error:
                self._on_error(name, error)


def wraps(
    original: Callable[..., Any], updated: Sequence[str] = functools.WRAPPER_UPDATES
) -> Callable[[_Wrapper], _Wrapper]:
    """As `functools.wraps`, but a warning of `original` still names the line that called it.

    That line's module also decides whether the script's filters show, hide or raise the warning.
    """

    def decorate(wrapper: _Wrapper) -> _Wrapper:
        code = wrapper.__code__
        folder, _, name = code.co_filename.rpartition("/")
        wrapper.__code__ = code.replace(co_filename=folder + _SKIPPED_BY_WARNINGS + name)
        functools.update_wrapper(wrapper, original, updated=updated)
        signature = namespace_of(sys.modules.get("inspect")).get("signature")
        if signature and hasattr(original, "__code__"):
            # `getfullargspec` does not follow `__wrapped__`.
            vars(wrapper)["__signature__"] = signature(original)
        return wrapper

    return decorate


class BuiltinWrapper:
    """Calls `wrapper`. Like the built-in function that it replaces, it becomes no method in a
    class, and it is pickled in the same way."""

    def __init__(self, original: Any, wrapper: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original, updated=())
        self.__self__, self.__text_signature__ = original.__self__, original.__text_signature__
        self._original, self._wrapper = original, wrapper

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self._wrapper(*arguments, **options)

    def __get__(self, *_: object) -> "BuiltinWrapper":
        """With this, `inspect` takes it for a routine, and reads its `__text_signature__`."""
        return self

    def __reduce__(self) -> Any:
        return self._original.__reduce__()

    def __repr__(self) -> str:
        return repr(self._original)


def without_wrappers(function: Any) -> Any:
    """The function that samerun's wrappers stand in for."""
    while (
        isinstance(function, FunctionType) and _SKIPPED_BY_WARNINGS in function.__code__.co_filename
    ):
        function = vars(function)["__wrapped__"]
    return function


def call_before(original: Callable[..., Any], hook: Callable[..., None]) -> Callable[..., Any]:
    """Wrap `original`, so that `hook` is called first with the same arguments."""

    @wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        hook(*arguments, **options)
        return original(*arguments, **options)

    return wrapper


def call_after(original: Callable[..., Any], hook: Callable[..., None]) -> Callable[..., Any]:
    """Wrap `original`, so that `hook` is called with the same arguments once it has returned."""

    @wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        hook(*arguments, **options)
        return result

    return wrapper


def patch_function(
    module: ModuleType,
    name: str,
    before: Callable[..., None],
    after: Callable[..., None] | None = None,
) -> None:
    """Add hooks to a module's function, wherever it has been imported to."""
    wrapper = call_before(getattr(module, name), before)
    if after:
        wrapper = call_after(wrapper, after)
    replace_everywhere(module, name, wrapper)


def replace_everywhere(module: ModuleType, name: str, replacement: Callable[..., Any]) -> None:
    """Replace a function, also wherever `from module import name` has put it already."""
    original = getattr(module, name)
    if isinstance(original, BuiltinFunctionType | BuiltinWrapper):
        replacement = BuiltinWrapper(original, replacement)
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
