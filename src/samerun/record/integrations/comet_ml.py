"""Records what a script logs to Comet. The files that Comet reads for its patch are no inputs."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after, replace_everywhere
from ..hooks.audit import without_inputs
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    report = recorder.reporter("Comet")

    def after_metric(
        experiment: Any,
        name: Any,
        value: Any,
        step: Any = None,
        epoch: Any = None,
        include_context: bool = True,
    ) -> None:
        after_metrics(experiment, {name: value}, None, step, epoch, include_context)

    def after_metrics(
        experiment: Any,
        dic: Any,
        prefix: str | None = None,
        step: Any = None,
        epoch: Any = None,
        include_context: bool = True,
    ) -> None:
        """Comet puts the context, such as `train`, and the prefix before each name."""
        words = experiment.context if include_context else None, prefix
        start = "".join(f"{word}_" for word in words if word is not None)
        values = {f"{start}{name}": value for name, value in dic.items()}
        steps = step, epoch, experiment.curr_step, experiment.curr_epoch
        report.metrics(values, next((one for one in steps if one is not None), None), experiment.id)

    def after_parameter(_experiment: Any, name: Any, value: Any, step: Any = None) -> None:
        report.tracker_config({name: value})

    def after_parameters(
        _experiment: Any, parameters: Any, prefix: str | None = None, *_: Any, **__: Any
    ) -> None:
        if prefix and isinstance(parameters, dict):
            parameters = {f"{prefix}_{name}": value for name, value in parameters.items()}
        report.tracker_config(parameters)

    def patch(module: ModuleType) -> None:
        cls = getattr(module, "CometExperiment", None) or module.BaseExperiment
        cls.log_metric = call_after(cls.log_metric, report.hook(after_metric))
        cls.log_metrics = call_after(cls.log_metrics, report.hook(after_metrics))
        cls.log_parameter = call_after(cls.log_parameter, report.hook(after_parameter))
        cls.log_parameters = call_after(cls.log_parameters, report.hook(after_parameters))

    def patch_git(module: ModuleType) -> None:
        for name in ("find_git_repo", "get_git_metadata", "get_git_patch"):
            replace_everywhere(module, name, without_inputs(getattr(module, name)))

    return {"comet_ml.experiment": patch, "comet_ml.git_logging": patch_git}
