"""Records the scalars that a script gives to a `SummaryWriter`, tensorboardX's or torch's."""

import functools
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after
from ..hooks.metric_capture import MetricCapture
from ..session.session import Session
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    return {"tensorboardX.writer": SummaryWriterHooks(recorder.metrics).patch}


class SummaryWriterHooks:
    def __init__(self, metrics: MetricCapture) -> None:
        self._metrics = metrics

    def patch(self, module: ModuleType) -> None:
        cls, hook = module.SummaryWriter, functools.partial(self._metrics.hook, "TensorBoard")
        cls.add_scalar = call_after(cls.add_scalar, hook(self._scalar))
        cls.add_scalars = call_after(cls.add_scalars, hook(self._scalars))

    def _scalar(
        self,
        session: Session,
        writer: Any,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        *_: Any,
        **__: Any,
    ) -> None:
        if tag != "hp_metric" or scalar_value != -1:  # Lightning's placeholder.
            self._scalars(session, writer, tag, scalar_value, global_step)

    def _scalars(
        self,
        session: Session,
        writer: Any,
        main_tag: str,
        tag_scalar_dict: Any,
        global_step: Any = None,
        *_: Any,
        **__: Any,
    ) -> None:
        source = "TensorBoard", str(getattr(writer, "log_dir", None) or writer.logdir)
        self._metrics.record(session, source, {main_tag: tag_scalar_dict}, global_step)
        self._metrics.tag_run(session, source, writer.add_text)
