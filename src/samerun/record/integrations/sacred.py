"""Records the config of a Sacred run, the scalars that it logs, and its result."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after, call_before
from ..hooks.arguments import note_parsed
from ..logs.metrics import to_number
from ..session.session import Session
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    report = recorder.reporter("Sacred")

    def note_config(session: Session, run: Any) -> None:
        note_parsed(session, {key: one for key, one in run.config.items() if key != "__doc__"})

    def before_run(run: Any, *_: Any) -> None:
        recorder.dispatcher.dispatch(note_config, run)

    def after_run(result: Any, run: Any, *_: Any) -> None:
        if to_number(result) is not None:
            report.metrics({"result": result}, None, run.start_time)

    def after_scalar(run: Any, metric_name: str, value: Any, step: int | None = None) -> None:
        report.metrics({metric_name: value}, step, run.start_time)

    def patch(module: ModuleType) -> None:
        run = module.Run
        run.__call__ = report.wrap(call_before(run.__call__, before_run), after_run)
        run.log_scalar = call_after(run.log_scalar, report.hook(after_scalar))

    return {"sacred.run": patch}
