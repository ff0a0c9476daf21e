"""Captures what the Hugging Face Trainer and Lightning log, whichever trackers they have."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_before
from ..hooks.metric_capture import MetricCapture
from ..session.session import Session

_LIGHTNING = "trainer.connectors.logger_connector.logger_connector"

#: From the arguments of a trainer's call, its values and their step.
Reader = Callable[..., tuple[Any, Any]]


def patches(tap: MetricCapture) -> dict[str, Patch]:
    hooks = {
        "transformers.trainer_callback": _patch_trainer,
        f"lightning.pytorch.{_LIGHTNING}": _patch_lightning,
        f"pytorch_lightning.{_LIGHTNING}": _patch_lightning,
        "lightning.fabric.fabric": _patch_fabric,
        "lightning_fabric.fabric": _patch_fabric,
    }
    return {module: functools.partial(patch, tap) for module, patch in hooks.items()}


def _relaying(
    tap: MetricCapture, library: str, log: Callable[..., Any], read: Reader
) -> Callable[..., Any]:
    """`log`, whose values are taken here and not again from the trackers that it hands them to."""

    def take(session: Session, relayed: dict[str, Any], /, *arguments: Any, **options: Any) -> None:
        values, step = read(*arguments, **options)
        relayed.update(tap.take(session, (library, ""), values, step))

    report = tap.reporting(library, take)

    @functools.wraps(log)
    def log_and_take(*arguments: Any, **options: Any) -> Any:
        with tap.relaying() as relayed:
            report(relayed, *arguments, **options)
            return log(*arguments, **options)

    return log_and_take


def _patch_trainer(tap: MetricCapture, module: ModuleType) -> None:
    kind, library = module.CallbackHandler, "the Trainer"
    kind.on_log = _relaying(tap, library, kind.on_log, _trainer_logs)
    kind.on_init_end = call_before(kind.on_init_end, tap.reporting(library, _trainer_arguments))


def _trainer_logs(
    _handler: Any, args: Any, state: Any, control: Any, logs: Any, **_: Any
) -> tuple[Any, Any]:
    return logs, state.global_step


def _trainer_arguments(session: Session, _handler: Any, args: Any, *_: Any, **__: Any) -> None:
    """Not through `to_dict`, which rewrites the dictionaries within the arguments."""
    names = [name for name, field in args.__dataclass_fields__.items() if field.init]
    session.note_config({name: getattr(args, name, None) for name in names}, given=False)


def _patch_lightning(tap: MetricCapture, module: ModuleType) -> None:
    kind = module._LoggerConnector
    kind.log_metrics = _relaying(tap, "Lightning", kind.log_metrics, _lightning_logs)


def _lightning_logs(connector: Any, metrics: Any, step: Any = None) -> tuple[Any, Any]:
    """With the step and the epoch that Lightning gives its loggers, if it has any."""
    values, trainer = dict(metrics), connector.trainer
    if values and step is None and "step" in values:
        step = int(values.pop("step"))
    elif values and step is None:
        values.setdefault("epoch", trainer.current_epoch)
        step = trainer.fit_loop.epoch_loop._batches_that_stepped
    return values, step


def _patch_fabric(tap: MetricCapture, module: ModuleType) -> None:
    kind = module.Fabric
    kind.log_dict = _relaying(tap, "Fabric", kind.log_dict, _fabric_logs)


def _fabric_logs(_fabric: Any, metrics: Any, step: Any = None) -> tuple[Any, Any]:
    return metrics, step
