"""Records what Lightning's `Trainer` and `Fabric` log, whichever trackers they have."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    return trainer_patches(recorder, "lightning.pytorch") | fabric_patches(
        recorder, "lightning.fabric"
    )


def trainer_patches(recorder: RecorderApi, package: str) -> dict[str, Patch]:
    def patch(module: ModuleType) -> None:
        cls = module._LoggerConnector
        cls.log_metrics = recorder.metrics.wrap_log(
            "Lightning", cls.log_metrics, _read_trainer_logs
        )

    return {f"{package}.trainer.connectors.logger_connector.logger_connector": patch}


def fabric_patches(recorder: RecorderApi, package: str) -> dict[str, Patch]:
    def patch(module: ModuleType) -> None:
        cls = module.Fabric
        cls.log_dict = recorder.metrics.wrap_log("Fabric", cls.log_dict, _read_fabric_logs)

    return {f"{package}.fabric": patch}


def _read_trainer_logs(connector: Any, metrics: Any, step: Any = None) -> tuple[Any, Any]:
    """The values, with the epoch, and the step that Lightning would give its loggers."""
    values, trainer = dict(metrics), connector.trainer
    if values and step is None and "step" in values:
        step = int(values.pop("step"))
    elif values and step is None:
        values.setdefault("epoch", trainer.current_epoch)
        step = trainer.fit_loop.epoch_loop._batches_that_stepped
    return values, step


def _read_fabric_logs(_fabric: Any, metrics: Any, step: Any = None) -> tuple[Any, Any]:
    return metrics, step
