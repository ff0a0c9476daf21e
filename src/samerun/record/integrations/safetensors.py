"""Records the files that safetensors reads and writes. Its native code raises no audit event."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch, patch_function
from ..hooks.audit import announce_write, note_read
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def on_write(_tensors: Any = None, filename: Any = None, *_: Any, **__: Any) -> None:
        announce_write(filename)

    def on_read(_file: Any, filename: Any = None, *_: Any, **__: Any) -> None:
        recorder.dispatcher.dispatch(note_read, filename)

    def patch(module: ModuleType) -> None:
        patch_function(module, "serialize_file", on_write)
        # `safe_open` must stay a class. It does all its work in `__new__`, so `__init__` is free.
        module.safe_open.__init__ = on_read

    return {"safetensors": patch}
