"""Records the metrics that a script logs with DVCLive."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    report = recorder.reporter("DVCLive")

    def after_metric(live: Any, name: str, val: Any, *_: Any, **__: Any) -> None:
        report.metrics({name: val}, live.step, live.dir)

    def patch(module: ModuleType) -> None:
        module.Live.log_metric = call_after(module.Live.log_metric, report.hook(after_metric))

    return {"dvclive.live": patch}
