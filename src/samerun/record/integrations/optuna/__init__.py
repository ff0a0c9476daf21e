"""Optuna: each trial is a run of its own."""

import sys

from ...core.patching import Patch
from .. import RecorderApi
from .storages import StorageHooks
from .trials import TrialHooks


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    if not hasattr(sys.modules["optuna"], "Study"):  # A script of the user's that has this name.
        return {}
    storages = StorageHooks(recorder.dispatcher)
    return {**storages.patches(), "optuna": TrialHooks(recorder, storages.files).patch}
