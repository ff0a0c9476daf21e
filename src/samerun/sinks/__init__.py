"""Trackers as places to send a run to. None is imported here: the user brings its object."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ..model.errors import SamerunError
from .background import BackgroundSink
from .base import Sink
from .logger import LoggerSink
from .mlflow import MlflowSink
from .tensorboard import TensorBoardSink
from .wandb import WandbSink


def sink_for(target: Any, capture_disabled: Callable[[], AbstractContextManager[None]]) -> Sink:
    """The sink for a user's object. A thread that it starts works within `capture_disabled()`."""
    if hasattr(target, "add_scalar"):
        return TensorBoardSink(target)
    if hasattr(target, "define_metric") and hasattr(target, "settings"):
        return WandbSink(target)
    if hasattr(target, "isEnabledFor"):
        return LoggerSink(target)
    if hasattr(getattr(target, "info", None), "run_id"):
        mlflow = sys.modules["mlflow"]
        return BackgroundSink(
            MlflowSink(mlflow, mlflow.MlflowClient(), target.info.run_id), capture_disabled
        )
    raise SamerunError(
        "a sink is a SummaryWriter, a logging.Logger, or what wandb.init or mlflow.start_run gave"
    )
