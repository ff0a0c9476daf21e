"""Records what a script logs to SwanLab."""

import functools
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after
from ..hooks.metric_capture import with_own_step
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    report = recorder.reporter("SwanLab")

    def after_log(run: Any, data: Any, step: Any = None, *_: Any, **__: Any) -> None:
        report.tracker_config(run.config, once_for=run.id)
        report.metrics(*with_own_step(data, step), run.id)

    def patch(name: str, module: ModuleType) -> None:
        cls = getattr(module, name)
        cls.log = call_after(cls.log, report.hook(after_log))

    return {
        "swanlab.sdk.internal.run": functools.partial(patch, "Run"),
        "swanlab.data.run.main": functools.partial(patch, "SwanLabRun"),  # Before 0.8.
    }
