"""Records what argparse parses as the run's config."""

import contextvars
import functools
import gc
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..core.patching import namespace_of
from ..session.session import Session
from .dispatcher import Dispatcher

_is_parsing = contextvars.ContextVar("samerun_is_parsing", default=False)


def install(dispatcher: Dispatcher) -> None:
    def patch(argparse: ModuleType) -> None:
        parser = argparse.ArgumentParser
        # `parse_args` and `parse_intermixed_args` go through these two.
        for name in ("parse_known_args", "parse_known_intermixed_args"):
            setattr(parser, name, _noting_result(dispatcher, getattr(parser, name)))

    dispatcher.patch_on_import({"argparse": patch})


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
    is_launcher = any(hasattr(namespace, key) for key in ("hydra_help", "training_script_args"))
    if session.role == "process" and not is_launcher:
        session.note_config(namespace, given=False)


def parsed_earlier() -> list[object]:
    """The namespaces that argparse returned before recording began, if they can be identified."""
    kind = namespace_of(sys.modules.get("argparse")).get("Namespace")
    if not isinstance(kind, type):
        return []
    in_main = [
        v for v in list(namespace_of(sys.modules.get("__main__")).values()) if type(v) is kind
    ]
    # Reading a function's locals would keep them alive, so ask the collector instead.
    found = in_main or [value for value in gc.get_referrers(kind) if type(value) is kind]
    return found if in_main or len(found) == 1 else []
