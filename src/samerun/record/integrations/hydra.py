"""Records a Hydra job's config, and gives each job of a multirun a run of its own."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..core.patching import Patch, call_after, call_before
from . import RecorderApi


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    return {"hydra._internal.callbacks": _HydraHooks(recorder).patch}


class _HydraHooks:
    def __init__(self, recorder: RecorderApi) -> None:
        self._recorder, self._dispatcher = recorder, recorder.dispatcher
        self._is_first_job = True
        self._own_starts = 0

    def patch(self, module: ModuleType) -> None:
        cls = module.Callbacks
        cls.on_job_start = call_before(cls.on_job_start, self._guarded(self._on_job_start))
        cls.on_job_end = call_after(cls.on_job_end, self._guarded(self._on_job_end))

    def _guarded(self, hook: Callable[..., None]) -> Callable[..., None]:
        def guarded(_callbacks: Any, *arguments: Any, **options: Any) -> None:
            try:
                hook(*arguments, **options)
            except Exception as error:
                self._dispatcher.hook_failed("Hydra", error)

        return guarded

    def _on_job_start(self, config: Any, **_: Any) -> None:
        # Interpolations stay as they are written: a resolver is the user's code, with any effect.
        values = sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)
        values.pop("hydra", None)
        self._recorder.default_config = values
        if self._own_starts and self._should_split_runs():
            self._start()
        elif self._is_first_job:
            self._dispatcher.dispatch(lambda session: session.note_config(values, given=False))
        self._is_first_job = False

    def _on_job_end(self, config: Any, job_return: Any, **_: Any) -> None:
        self._recorder.default_config = None
        is_multirun = "num" in config.hydra.job
        if is_multirun and self._should_split_runs():
            if not self._own_starts:
                self._start()  # It joins the enclosing run, so that the next begins a new one.
            has_failed = job_return.status.name == "FAILED"
            self._recorder.finish_run(job_return._return_value if has_failed else None)

    def _should_split_runs(self) -> bool:
        """A script that calls `samerun.start` divides its jobs into runs itself."""
        session = self._dispatcher.session
        is_process = session is not None and session.role == "process"
        return is_process and self._recorder.starts == self._own_starts

    def _start(self) -> None:
        self._own_starts += 1
        self._recorder.start({})
