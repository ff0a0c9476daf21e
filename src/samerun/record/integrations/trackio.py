"""Records what a script logs to Trackio, and keeps Trackio's database out of the run's inputs."""

import os
import sys
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_before, patch_function
from ..hooks.metric_capture import with_own_step
from ..session.session import Session
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    report = recorder.reporter("Trackio")

    def before_init(session: Session, /, *_: Any, **__: Any) -> None:
        folder = os.path.abspath(sys.modules["trackio.utils"].TRACKIO_DIR)
        session.router.note_tracker_store(folder, is_folder=True)

    def before_log(run: Any, metrics: Any, step: Any = None) -> None:
        name, own_count = f"{run.project}/{run.name}", getattr(run, "_next_step", None)
        given = {key: one for key, one in run.config.items() if not key.startswith("_")}
        report.tracker_config(given, once_for=name)
        metrics, step = with_own_step(metrics, step)
        report.metrics(metrics, own_count if step is None else step, name)

    def patch(module: ModuleType) -> None:
        if hasattr(module, "init"):  # Trackio's folder of databases has this name too.
            patch_function(module, "init", recorder.metrics.hook("Trackio", before_init))
            module.Run.log = call_before(module.Run.log, report.hook(before_log))

    return {"trackio": patch}
