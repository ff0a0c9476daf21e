"""Records the logs and the arguments of Hugging Face's `Trainer`, whichever trackers it has."""

import os
from types import ModuleType
from typing import Any

from ...model.resume import TrainerResumed
from ..core.patching import Patch, call_before
from ..hooks.arguments import noting_result
from ..session.session import Session
from . import RecorderApi

_LIBRARY = "the Trainer"


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def patch(module: ModuleType) -> None:
        cls, metrics = module.CallbackHandler, recorder.metrics
        cls.on_log = metrics.wrap_log(_LIBRARY, cls.on_log, _read_logs)
        cls.on_init_end = call_before(cls.on_init_end, metrics.hook(_LIBRARY, _note_arguments))
        _patch_resuming(module, recorder)

    def patch_parser(module: ModuleType) -> None:
        """A JSON or YAML file goes through this method, and past argparse."""
        parser = module.HfArgumentParser
        parser.parse_dict = noting_result(recorder.dispatcher, parser.parse_dict, _fields_of)

    return {"transformers.trainer_callback": patch, "transformers.hf_argparser": patch_parser}


def _patch_resuming(module: ModuleType, recorder: RecorderApi) -> None:
    """The Trainer reads its state from the checkpoint's folder just before training begins."""
    folders: list[str] = []

    def note_folder(_session: Session, _cls: Any, json_path: Any) -> None:
        folders.append(os.path.dirname(os.path.abspath(json_path)))

    def note_resume(
        session: Session, _handler: Any, args: Any, state: Any, *_: Any, **__: Any
    ) -> None:
        if folders and state.global_step:
            session.writer.add(TrainerResumed(folders[-1], int(state.global_step), ("train_loss",)))

    hook, handler, state = recorder.metrics.hook, module.CallbackHandler, module.TrainerState
    load = call_before(state.load_from_json.__func__, hook(_LIBRARY, note_folder))
    state.load_from_json = classmethod(load)
    handler.on_train_begin = call_before(handler.on_train_begin, hook(_LIBRARY, note_resume))


def _read_logs(
    _handler: Any, args: Any, state: Any, control: Any, logs: Any, **_: Any
) -> tuple[Any, Any]:
    return logs, state.global_step


def _note_arguments(session: Session, _handler: Any, args: Any, *_: Any, **__: Any) -> None:
    session.config.note(_fields_of([args]), given=False)


def _fields_of(dataclasses: Any) -> dict[str, Any]:
    """Not through `to_dict`, which rewrites the dictionaries within the arguments."""
    return {
        name: getattr(one, name, None)
        for one in dataclasses
        for name, field in one.__dataclass_fields__.items()
        if field.init
    }
