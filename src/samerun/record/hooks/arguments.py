"""Records what argparse parses as the run's config. Integrations do so for other parsers."""

import contextvars
import gc
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from ..core.patching import namespace_of, wraps
from ..session.session import Session
from .dispatcher import Dispatcher

#: The own options of Hydra, torchrun, Fire and Ray Tune say nothing of the job's config. A parser
#: that has all the keys of one of these is theirs.
_KEYS_OF_LAUNCHERS = (
    ("hydra_help",),
    ("training_script_args",),
    ("separator", "completion"),
    ("resources_per_trial", "checkpoint_score_attr", "export_formats"),
)
_PARSERS_OF_JUPYTER = ("IPython.", "traitlets.")
_is_parsing = contextvars.ContextVar("samerun_is_parsing", default=False)


def install(dispatcher: Dispatcher) -> None:
    def patch(argparse: ModuleType) -> None:
        parser = argparse.ArgumentParser
        # A subclass, such as that of pyrallis, may turn the namespace into its own config.
        parser.parse_args = noting_result(dispatcher, parser.parse_args, lambda config: config)
        for name in ("parse_known_args", "parse_known_intermixed_args"):
            setattr(parser, name, noting_result(dispatcher, getattr(parser, name), _namespace))

    dispatcher.patch_on_import({"argparse": patch})


def _namespace(result: Any) -> object:
    return result[0]


def noting_result(
    dispatcher: Dispatcher, parse: Callable[..., Any], config_of: Callable[[Any], object]
) -> Callable[..., Any]:
    """Wrap a parser's method. `config_of` is given what that returns."""

    @wraps(parse)
    def parse_and_note(*arguments: Any, **options: Any) -> Any:
        # A subcommand's parser need not be noted, since the outermost result includes its values.
        if _is_parsing.get() or type(arguments[0]).__module__.startswith(_PARSERS_OF_JUPYTER):
            return parse(*arguments, **options)
        token = _is_parsing.set(True)
        try:
            result = parse(*arguments, **options)
        finally:
            _is_parsing.reset(token)
        dispatcher.dispatch(lambda session: note_parsed(session, config_of(result)))
        return result

    return parse_and_note


def note_parsed(session: Session, namespace: object) -> None:
    is_launcher = any(namespace_of(namespace).keys() >= set(keys) for keys in _KEYS_OF_LAUNCHERS)
    if session.role == "process" and not is_launcher:
        session.config.note(namespace, given=False)


def arguments_of(function: Any, arguments: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a call by their names, with the defaults."""
    bound = sys.modules["inspect"].signature(function).bind_partial(*arguments, **options)
    bound.apply_defaults()
    values = dict(bound.arguments)
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            values.update(values.pop(name))
    return values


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
