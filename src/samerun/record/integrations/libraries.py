"""Hooks in libraries: argparse's results, and the files that native code reads and writes."""

import contextvars
import functools
import gc
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..core.patching import ImportWatcher, call_before, namespace_of, patch_function
from ..hooks.audit import NATIVE_WRITE, Dispatcher, note_read
from ..session.session import Session

_is_parsing = contextvars.ContextVar("samerun_is_parsing", default=False)
_note_write = functools.partial(sys.audit, NATIVE_WRITE)


def install(dispatcher: Dispatcher) -> None:
    patches = {
        "argparse": _patch_argparse,
        "torch.serialization": _patch_torch,
        "torch.jit._script": _patch_torchscript,
        "safetensors": _patch_safetensors,
    }
    bound = {module: functools.partial(patch, dispatcher) for module, patch in patches.items()}
    ImportWatcher(bound, dispatcher.hook_failed).install()


def _reporting(note: Callable[[Any], None], position: int, keyword: str) -> Callable[..., None]:
    """Reports one argument of a call, however it was passed."""

    def announce(*arguments: Any, **options: Any) -> None:
        note(arguments[position] if len(arguments) > position else options.get(keyword))

    return announce


def _patch_torch(dispatcher: Dispatcher, module: ModuleType) -> None:
    patch_function(module, "save", _reporting(_note_write, 1, "f"))


def _patch_torchscript(dispatcher: Dispatcher, module: ModuleType) -> None:
    """`torch.jit.save` calls this method too."""
    kind = module.RecursiveScriptModule
    kind.save = call_before(kind.save, _reporting(_note_write, 1, "f"))


def _patch_safetensors(dispatcher: Dispatcher, module: ModuleType) -> None:
    patch_function(module, "serialize_file", _reporting(_note_write, 1, "filename"))
    # `safe_open` must stay a class. It does all its work in `__new__`, so `__init__` is free.
    module.safe_open.__init__ = _reporting(
        functools.partial(dispatcher.dispatch, note_read), 1, "filename"
    )


def _patch_argparse(dispatcher: Dispatcher, module: ModuleType) -> None:
    # `parse_args` and `parse_intermixed_args` go through these two.
    for name in ("parse_known_args", "parse_known_intermixed_args"):
        setattr(
            module.ArgumentParser,
            name,
            _noting_result(dispatcher, getattr(module.ArgumentParser, name)),
        )


def _noting_result(dispatcher: Dispatcher, parse: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(parse)
    def parse_and_note(*arguments: Any, **options: Any) -> Any:
        if _is_parsing.get():  # A subcommand's parser; the outermost result includes its values.
            return parse(*arguments, **options)
        token = _is_parsing.set(True)
        try:
            result = parse(*arguments, **options)
        finally:
            _is_parsing.reset(token)
        dispatcher.dispatch(note_parsed, result[0])
        return result

    return parse_and_note


def note_parsed(session: Session, namespace: object) -> None:
    # Hydra's and torchrun's own options say nothing of the job's config.
    is_a_launchers = any(hasattr(namespace, key) for key in ("hydra_help", "training_script_args"))
    if session.role == "process" and not is_a_launchers:
        session.note_config(namespace, given=False)


def parsed_earlier() -> list[object]:
    """What argparse gave the program before recording began, if that can be told for sure."""
    kind = namespace_of(sys.modules.get("argparse")).get("Namespace")
    if not isinstance(kind, type):
        return []
    in_main = [
        v for v in list(namespace_of(sys.modules.get("__main__")).values()) if type(v) is kind
    ]
    # Reading a function's locals would keep them alive, so ask the collector instead.
    found = in_main or [value for value in gc.get_referrers(kind) if type(value) is kind]
    return found if in_main or len(found) == 1 else []
