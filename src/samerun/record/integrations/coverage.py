"""Keeps coverage.py from measuring samerun, which may lie outside the script's environment."""

import os
from types import ModuleType
from typing import Any

from ...model.paths import is_within
from ..core.launch_context import RECORDER_FOLDER
from ..core.patching import Patch, wraps
from . import RecorderApi


def patches(_: RecorderApi) -> dict[str, Patch]:
    return {"coverage.inorout": _patch_choice_of_files}


def _patch_choice_of_files(module: ModuleType) -> None:
    why_left_out = module.InOrOut.check_include_omit_etc
    samerun = os.path.realpath(os.path.dirname(RECORDER_FOLDER))

    @wraps(why_left_out)
    def check(self: Any, filename: str, frame: Any) -> Any:
        if is_within(filename, samerun):
            return "is part of samerun"
        return why_left_out(self, filename, frame)

    module.InOrOut.check_include_omit_etc = check
