"""Captures what a script logs to TensorBoard, W&B and MLflow.

Each hook runs once the tracker has taken the call, so the tracker gets all that it would have. Its
parameters are named as the library names them, since a script may pass any of them by keyword.
"""

import contextlib
import functools
import os
import re
import sys
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after, call_before, namespace_of, patch_function
from ..hooks.metric_capture import MetricCapture
from ..session.session import Session

#: A key under which scripts and trainers give W&B their own step.
_STEP_KEY = r"(?:train/|trainer/)?(?:global_step|step|iter|iteration)"


def patches(tap: MetricCapture) -> dict[str, Patch]:
    tensorboard, wandb, mlflow = _TensorBoard(tap), _Wandb(tap), _Mlflow(tap)
    return {
        "torch.utils.tensorboard.writer": tensorboard.patch,
        "tensorboardX.writer": tensorboard.patch,
        "wandb.sdk.wandb_run": functools.partial(wandb.patch, "Run"),
        "wandb.sdk.lib.noop_run": functools.partial(wandb.patch, "NoopRun"),  # mode="disabled"
        "mlflow.tracking.client": mlflow.patch,
        "mlflow.store.db.utils": mlflow.patch_database,
        "mlflow.store.tracking.file_store": mlflow.patch_folder,
    }


class _TensorBoard:
    def __init__(self, tap: MetricCapture) -> None:
        self._tap = tap

    def patch(self, module: ModuleType) -> None:
        kind, report = module.SummaryWriter, functools.partial(self._tap.reporting, "TensorBoard")
        kind.add_scalar = call_after(kind.add_scalar, report(self._scalar))
        kind.add_scalars = call_after(kind.add_scalars, report(self._scalars))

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
        if tag != "hp_metric" or scalar_value != -1:  # Lightning's stand-in for no metric.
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
        feed = "TensorBoard", str(getattr(writer, "log_dir", None) or writer.logdir)
        self._tap.take(session, feed, {main_tag: tag_scalar_dict}, global_step)
        self._tap.stamp(session, feed, writer.add_text)


class _Wandb:
    def __init__(self, tap: MetricCapture) -> None:
        self._tap = tap
        #: The step that each run is at. Asking W&B would wait for its service.
        self._steps: dict[str, int] = {}

    def patch(self, name: str, module: ModuleType) -> None:
        kind = getattr(module, name)
        kind.log = call_after(
            call_after(kind.log, self._tap.reporting("W&B", self._log)), self._count
        )
        wandb = namespace_of(sys.modules.get("wandb"))
        if type(wandb.get("run")) is kind:  # It began before recording did.
            run = wandb["run"]
            wandb["log"], self._steps[run.id] = run.log, getattr(run, "_local_step", 0)

    def _log(
        self, session: Session, run: Any, data: Any, step: Any = None, *_: Any, **__: Any
    ) -> None:
        own = next((key for key in data if _is_a_step(key, data[key])), None)
        if step is None and own is not None:
            step, data = data[own], {key: data[key] for key in data if key != own}
        elif step is None and not run.resumed:  # Where a resumed run stands is not known.
            step = self._steps.get(run.id, 0)
        self._tap.take(session, ("W&B", run.id), data, step)
        self._tap.stamp(session, ("W&B", run.id), run.summary.__setitem__)

    def _count(
        self, run: Any, data: Any = None, step: Any = None, commit: Any = None, *_: Any, **__: Any
    ) -> None:
        """W&B's rule: a step moves the run up to it, and a commit moves it on by one."""
        with contextlib.suppress(Exception):
            is_committed = step is None if commit is None else bool(commit)
            self._steps[run.id] = max(self._steps.get(run.id, 0), int(step or 0)) + is_committed


def _is_a_step(key: object, value: object) -> bool:
    return type(value) is int and re.fullmatch(_STEP_KEY, str(key)) is not None


class _Mlflow:
    def __init__(self, tap: MetricCapture) -> None:
        self._tap = tap

    def patch(self, module: ModuleType) -> None:
        """`mlflow.log_metric` and `mlflow.log_metrics` go through these two."""
        kind, report = module.MlflowClient, functools.partial(self._tap.reporting, "MLflow")
        kind.log_metric = call_after(kind.log_metric, report(self._metric))
        kind.log_batch = call_after(kind.log_batch, report(self._batch))

    def _metric(
        self,
        session: Session,
        client: Any,
        run_id: str,
        key: str,
        value: Any,
        timestamp: Any = None,
        step: Any = None,
        *_: Any,
        **__: Any,
    ) -> None:
        self._tap.take(session, ("MLflow", run_id), {key: value}, step)
        self._tap.stamp(session, ("MLflow", run_id), functools.partial(client.set_tag, run_id))

    def _batch(
        self, session: Session, client: Any, run_id: str, metrics: Any = (), *_: Any, **__: Any
    ) -> None:
        # A point comes once for each model that it is linked to.
        models: dict[tuple[str, int], object] = {}
        for metric in metrics:
            model = getattr(metric, "model_id", None)
            if models.setdefault((metric.key, metric.step), model) == model:
                self._metric(session, client, run_id, metric.key, metric.value, step=metric.step)

    def patch_database(self, module: ModuleType) -> None:
        report = self._tap.reporting("MLflow", _opening_database)
        patch_function(module, "create_sqlalchemy_engine", report)

    def patch_folder(self, module: ModuleType) -> None:
        def opening(
            session: Session, _store: Any, root_directory: Any = None, *_: Any, **__: Any
        ) -> None:
            path = module.local_file_uri_to_path(root_directory or "mlruns")
            session.router.note_tracker_store(os.path.abspath(path), is_folder=True)

        kind = module.FileStore
        kind.__init__ = call_before(kind.__init__, self._tap.reporting("MLflow", opening))


def _opening_database(session: Session, db_uri: str, *_: Any, **__: Any) -> None:
    if match := re.fullmatch(r"sqlite:///([^:?][^?]*)(\?.*)?", db_uri):
        session.router.note_tracker_store(os.path.abspath(match[1]), is_folder=False)
