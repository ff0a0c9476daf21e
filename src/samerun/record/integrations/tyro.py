"""Records what `tyro.cli` parses as the run's config."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..core.patching import Patch, wraps
from ..hooks.arguments import arguments_of, note_parsed
from ..session.session import Session
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def note(session: Session, call: Any) -> None:
        """tyro fills in the arguments of the dataclass or function, and of each that is nested."""
        if isinstance(call, functools.partial):
            note_parsed(session, arguments_of(call.func, call.args, call.keywords))

    def patch(module: ModuleType) -> None:
        def noting(fill_in: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(fill_in)
            def wrapper(*arguments: Any, **options: Any) -> Any:
                result = fill_in(*arguments, **options)
                if not options.get("field_name_prefix"):
                    recorder.dispatcher.dispatch(note, result[0])
                return result

            return wrapper

        vars(module)["callable_with_args"] = noting(module.callable_with_args)

    return {"tyro._calling": patch}
