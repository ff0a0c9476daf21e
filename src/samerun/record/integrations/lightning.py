"""Records what Lightning's `Trainer` and `Fabric` log, whichever trackers they have."""

import os
from types import ModuleType
from typing import Any

from ...model.resume import TrainerResumed
from ..core.patching import Patch, call_after, call_before
from ..session.session import Session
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

    def patch_resuming(module: ModuleType) -> None:
        cls, hook = module._CheckpointConnector, recorder.metrics.hook("Lightning", _note_resume)
        cls.restore_loops = call_after(cls.restore_loops, hook)

    def patch_trainer(module: ModuleType) -> None:
        cls, hook = module.Trainer, recorder.metrics.hook("Lightning", _note_hyperparameters)
        cls.fit = call_before(cls.fit, hook)

    return {
        f"{package}.trainer.trainer": patch_trainer,
        f"{package}.trainer.connectors.logger_connector.logger_connector": patch,
        f"{package}.trainer.connectors.checkpoint_connector": patch_resuming,
    }


def fabric_patches(recorder: RecorderApi, package: str) -> dict[str, Patch]:
    def patch(module: ModuleType) -> None:
        cls = module.Fabric
        cls.log_dict = recorder.metrics.wrap_log("Fabric", cls.log_dict, _read_fabric_logs)

    return {f"{package}.fabric": patch}


def _note_hyperparameters(session: Session, _trainer: Any, *arguments: Any, **options: Any) -> None:
    """What `save_hyperparameters` kept, of the model and of the data module."""
    for one in (*arguments, *options.values()):
        if values := getattr(one, "_hparams", None):
            session.config.note_trackers(values)


def _note_resume(session: Session, connector: Any) -> None:
    """`load_from_checkpoint`, as for fine-tuning, does not come here."""
    trainer = connector.trainer
    if trainer.state.fn == "fit" and trainer.ckpt_path and trainer.global_step:
        path = os.path.abspath(trainer.ckpt_path)
        session.writer.add(TrainerResumed(path, int(trainer.global_step)))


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
