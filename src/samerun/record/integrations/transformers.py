"""Records the logs and the arguments of Hugging Face's `Trainer`, whichever trackers it has."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_before
from ..session.session import Session
from . import RecorderApi

_LIBRARY = "the Trainer"


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def patch(module: ModuleType) -> None:
        cls, metrics = module.CallbackHandler, recorder.metrics
        cls.on_log = metrics.wrap_log(_LIBRARY, cls.on_log, _read_logs)
        cls.on_init_end = call_before(cls.on_init_end, metrics.hook(_LIBRARY, _note_arguments))

    return {"transformers.trainer_callback": patch}


def _read_logs(
    _handler: Any, args: Any, state: Any, control: Any, logs: Any, **_: Any
) -> tuple[Any, Any]:
    return logs, state.global_step


def _note_arguments(session: Session, _handler: Any, args: Any, *_: Any, **__: Any) -> None:
    """Not through `to_dict`, which rewrites the dictionaries within the arguments."""
    names = [name for name, field in args.__dataclass_fields__.items() if field.init]
    session.note_config({name: getattr(args, name, None) for name in names}, given=False)
