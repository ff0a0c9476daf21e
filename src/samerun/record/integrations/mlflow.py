"""Records what a script logs to MLflow, and keeps MLflow's own store out of the run's inputs."""

import functools
import os
import re
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after, call_before, patch_function
from ..hooks.metric_capture import MetricCapture
from ..session.session import Session
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    hooks = _MlflowHooks(recorder.metrics)
    return {
        "mlflow.tracking.client": hooks.patch,
        "mlflow.tracking.fluent": hooks.patch_functions,
        "mlflow.store.db.utils": hooks.patch_database,
        "mlflow.store.tracking.file_store": hooks.patch_folder,
    }


class _MlflowHooks:
    def __init__(self, metrics: MetricCapture) -> None:
        self._metrics = metrics

    def patch(self, module: ModuleType) -> None:
        """`mlflow.log_metric` and `mlflow.log_metrics` go through these two."""
        cls, hook = module.MlflowClient, functools.partial(self._metrics.hook, "MLflow")
        cls.log_metric = call_after(cls.log_metric, hook(self._metric))
        cls.log_batch = call_after(cls.log_batch, hook(self._batch))
        cls.log_param = call_after(cls.log_param, hook(_note_parameter))

    def patch_functions(self, module: ModuleType) -> None:
        """`log_params` turns its values into texts before the client gets them."""
        patch_function(module, "log_params", self._metrics.hook("MLflow", _note_parameters))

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
        self._metrics.record(session, ("MLflow", run_id), {key: value}, step)
        self._metrics.tag_run(
            session, ("MLflow", run_id), functools.partial(client.set_tag, run_id)
        )

    def _batch(
        self,
        session: Session,
        client: Any,
        run_id: str,
        metrics: Any = (),
        params: Any = (),
        *_: Any,
        **__: Any,
    ) -> None:
        if params:
            session.config.note_trackers({one.key: one.value for one in params})
        # A point comes once for each model that it is linked to.
        models: dict[tuple[str, int], object] = {}
        for metric in metrics:
            model = getattr(metric, "model_id", None)
            if models.setdefault((metric.key, metric.step), model) == model:
                self._metric(session, client, run_id, metric.key, metric.value, step=metric.step)

    def patch_database(self, module: ModuleType) -> None:
        hook = self._metrics.hook("MLflow", _opening_database)
        patch_function(module, "create_sqlalchemy_engine", hook)

    def patch_folder(self, module: ModuleType) -> None:
        def opening(
            session: Session, _store: Any, root_directory: Any = None, *_: Any, **__: Any
        ) -> None:
            path = module.local_file_uri_to_path(root_directory or "mlruns")
            session.router.note_tracker_store(os.path.abspath(path), is_folder=True)

        cls = module.FileStore
        cls.__init__ = call_before(cls.__init__, self._metrics.hook("MLflow", opening))


def _note_parameter(
    session: Session, _client: Any, run_id: str, key: str, value: Any, *_: Any, **__: Any
) -> None:
    session.config.note_trackers({key: value})


def _note_parameters(session: Session, params: Any, *_: Any, **__: Any) -> None:
    session.config.note_trackers(params)


def _opening_database(session: Session, db_uri: str, *_: Any, **__: Any) -> None:
    if match := re.fullmatch(r"sqlite:///([^:?][^?]*)(\?.*)?", db_uri):
        session.router.note_tracker_store(os.path.abspath(match[1]), is_folder=False)
