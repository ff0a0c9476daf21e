"""Keeps samerun's wrappers out of what dill saves, and so out of the fingerprints of `datasets`.

dill saves a function's code and closure if it cannot find the function by name, as with the methods
of torch's optimizers. A wrapper's closure holds the whole recorder.
"""

from types import FunctionType, MethodType, ModuleType
from typing import Any

from ..core.patching import Patch, without_wrappers, wraps
from . import RecorderApi


def patches(_: RecorderApi) -> dict[str, Patch]:
    return {"dill._dill": _patch_functions, "dill.detect": _patch_search_for_globals}


def _patch_functions(module: ModuleType) -> None:
    savers, is_found_by_name = module.Pickler.dispatch, module._locate_function
    save_function = savers[FunctionType]

    def save_without_wrappers(pickler: Any, function: Any) -> None:
        original = without_wrappers(function)
        if original is function or is_found_by_name(function):
            save_function(pickler, function)
        else:
            pickler.save(original)

    savers[FunctionType] = save_without_wrappers


def _patch_search_for_globals(module: ModuleType) -> None:
    """A function is saved with the names that it uses, and that the functions it calls use."""
    find = module.globalvars

    @wraps(find)
    def globalvars(func: Any, *arguments: Any, **options: Any) -> Any:
        function = func.__func__ if isinstance(func, MethodType) else func
        return find(without_wrappers(function), *arguments, **options)

    vars(module)["globalvars"] = globalvars
