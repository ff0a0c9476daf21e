"""Records what a script logs to Weights & Biases."""

import contextlib
import functools
import sys
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

from ..core.patching import Patch, call_after, namespace_of
from ..hooks.metric_capture import MetricCapture, with_own_step
from ..session.session import Session
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    hooks = _WandbHooks(recorder.metrics)
    return {
        "wandb.sdk.wandb_run": functools.partial(hooks.patch, "Run"),
        "wandb.sdk.lib.noop_run": functools.partial(hooks.patch, "NoopRun"),  # mode="disabled"
        "wandb.sdk.lib.module": hooks.patch_globals,
    }


class _WandbHooks:
    def __init__(self, metrics: MetricCapture) -> None:
        self._metrics = metrics
        #: The step that each run is at. Asking W&B would wait for its service.
        self._steps: dict[str, int] = {}

    def patch(self, name: str, module: ModuleType) -> None:
        cls = getattr(module, name)
        cls.log = self._hooked(cls.log)
        wandb = namespace_of(sys.modules.get("wandb"))
        if type(wandb.get("run")) is cls:  # It began before recording did.
            run = wandb["run"]
            wandb["log"], self._steps[run.id] = run.log, getattr(run, "_local_step", 0)

    def patch_globals(self, module: ModuleType) -> None:
        """Before `NoopRun`, a disabled run was a `Run` with a `log` of its own."""

        def hook_own_log(*_: Any, **__: Any) -> None:
            wandb = namespace_of(sys.modules.get("wandb"))
            own = namespace_of(run := wandb.get("run"))
            if (log := own.get("log")) and not isinstance(log, MethodType):
                hooked = self._hooked(
                    lambda _run, *arguments, **options: log(*arguments, **options)
                )
                own["log"] = wandb["log"] = MethodType(hooked, run)

        module.set_global = call_after(module.set_global, hook_own_log)  # type: ignore[attr-defined]
        hook_own_log()

    def _hooked(self, log: Callable[..., Any]) -> Callable[..., Any]:
        return call_after(call_after(log, self._metrics.hook("W&B", self._log)), self._advance_step)

    def _log(
        self, session: Session, run: Any, data: Any, step: Any = None, *_: Any, **__: Any
    ) -> None:
        data, step = with_own_step(data, step)
        if step is None and not run.resumed:  # Where a resumed run stands is not known.
            step = self._steps.get(run.id, 0)
        session.config.note_trackers(run.config, once_for=run.id)
        self._metrics.record(session, ("W&B", run.id), data, step)
        self._metrics.tag_run(session, ("W&B", run.id), run.summary.__setitem__)

    def _advance_step(
        self, run: Any, data: Any = None, step: Any = None, commit: Any = None, *_: Any, **__: Any
    ) -> None:
        """W&B's rule: a step moves the run up to it, and a commit moves it on by one."""
        with contextlib.suppress(Exception):
            self._steps[run.id] = max(self._steps.get(run.id, 0), int(step or 0))
            if commit or (commit is None and step is None):
                self._steps[run.id] += 1
