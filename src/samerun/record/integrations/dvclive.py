"""Records the metrics that a script logs with DVCLive."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after
from ..session.session import Session
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    def note(session: Session, live: Any, name: str, val: Any, *_: Any, **__: Any) -> None:
        recorder.metrics.record(session, ("DVCLive", str(live.dir)), {name: val}, live.step)

    def patch(module: ModuleType) -> None:
        hook = recorder.metrics.hook("DVCLive", note)
        module.Live.log_metric = call_after(module.Live.log_metric, hook)

    return {"dvclive.live": patch}
