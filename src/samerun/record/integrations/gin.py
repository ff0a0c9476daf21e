"""Records what is bound with Gin as the run's config, under the names that a `.gin` file has."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after
from ..hooks.arguments import note_parsed
from ..session.session import Session
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def patch(config: ModuleType) -> None:
        if not hasattr(config, "ParsedBindingKey"):  # It is a project's own graph network.
            return

        def note(session: Session, binding_key: Any, value: Any) -> None:
            note_parsed(session, {_name_of(config.ParsedBindingKey.parse(binding_key)): value})

        def after(binding_key: Any, value: Any) -> None:
            recorder.dispatcher.dispatch(note, binding_key, value)

        vars(config)["bind_parameter"] = call_after(config.bind_parameter, after)

    return {"gin.config": patch}


def _name_of(key: Any) -> str:
    if key.complete_selector == "gin.macro":
        return str(key.scope)
    return f"{key.scope}/{key.given_selector}.{key.arg_name}".removeprefix("/")
