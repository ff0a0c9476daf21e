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
    #: By the run. Trackio's own count goes on from a resumed run's, which a Trial does not have.
    next_steps: dict[str, int] = {}

    def before_init(session: Session, /, project: str, *_: Any, **__: Any) -> None:
        storage = sys.modules["trackio.sqlite_storage"].SQLiteStorage
        database = os.path.abspath(storage.get_project_db_path(project))
        for path in (database, f"{database}-wal"):
            session.router.note_tracker_store(path, is_folder=False)

    def before_log(run: Any, metrics: Any, step: Any = None) -> None:
        name = f"{run.project}/{run.name}"
        if name not in next_steps:
            report.tracker_config({key: run.config[key] for key in run.config if key[:1] != "_"})
        count = next_steps.get(name, 0)
        next_steps[name] = count + 1 if step is None else max(count, int(step) + 1)
        metrics, step = with_own_step(metrics, step)
        report.metrics(metrics, count if step is None else step, name)

    def patch(module: ModuleType) -> None:
        if hasattr(module, "init"):  # Trackio's folder of databases has this name too.
            patch_function(module, "init", recorder.metrics.hook("Trackio", before_init))
            module.Run.log = call_before(module.Run.log, report.hook(before_log))

    return {"trackio": patch}
