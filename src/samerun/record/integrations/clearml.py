"""Records what a script reports to ClearML. The code that ClearML searches is no input."""

from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after
from ..hooks.audit import without_inputs
from ..hooks.dispatcher import stack_frames
from . import RecorderApi

#: These report the machine's load, and repeat what TensorBoard or a framework was given.
_OWN_REPORTERS = ("clearml.utilities.", "clearml.binding.")
#: The iteration under which `report_single_value` reports.
_NO_ITERATION = -(2**31)


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    report = recorder.reporter("ClearML")

    def after_scalar(logger: Any, title: str, series: str, value: Any, iteration: int) -> None:
        modules = (str(frame.f_globals.get("__name__")) for frame in stack_frames())
        if any(module.startswith(_OWN_REPORTERS) for module in modules):
            return
        if iteration == _NO_ITERATION:
            report.metrics({series: value}, None, logger._task.id)
        else:
            name = title if title == series else f"{title}/{series}"
            report.metrics({name: value}, iteration, logger._task.id)

    def after_connect(_task: Any, mutable: Any, name: Any = None, *_: Any, **__: Any) -> None:
        if isinstance(mutable, dict):
            report.tracker_config({name: mutable} if name else mutable)

    def patch_logger(module: ModuleType) -> None:
        cls = module.Logger
        cls.report_scalar = call_after(cls.report_scalar, report.hook(after_scalar))

    def patch_task(module: ModuleType) -> None:
        module.Task.connect = call_after(module.Task.connect, report.hook(after_connect))

    def patch_search(module: ModuleType) -> None:
        cls = module.ScriptRequirements
        cls.get_requirements = without_inputs(cls.get_requirements)

    return {
        "clearml.logger": patch_logger,
        "clearml.task": patch_task,
        "clearml.backend_interface.task.repo.scriptinfo": patch_search,
    }
