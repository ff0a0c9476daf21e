"""Takes a Hydra job's config, and gives each job of a multirun a run of its own."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..core.patching import Patch, call_after, call_before
from ..hooks.audit import Dispatcher

if TYPE_CHECKING:
    from ..recorder import Recorder


class Jobs:
    """A script that calls `samerun.start` divides its jobs into runs itself."""

    def __init__(self, recorder: "Recorder", dispatcher: Dispatcher) -> None:
        self._recorder, self._dispatcher = recorder, dispatcher
        self._is_first = True
        self._own_starts = 0
        #: That of the job that is under way.
        self.config: dict[str, Any] | None = None

    def patches(self) -> dict[str, Patch]:
        return {"hydra._internal.callbacks": self._patch}

    def _patch(self, module: ModuleType) -> None:
        kind = module.Callbacks
        kind.on_job_start = call_before(kind.on_job_start, self._guarded(self._began))
        kind.on_job_end = call_after(kind.on_job_end, self._guarded(self._ended))

    def _guarded(self, hook: Callable[..., None]) -> Callable[..., None]:
        def guarded(_callbacks: Any, *arguments: Any, **options: Any) -> None:
            try:
                hook(*arguments, **options)
            except Exception as error:
                self._dispatcher.hook_failed("Hydra", error)

        return guarded

    def _began(self, config: Any, **_: Any) -> None:
        # Interpolations stay as they are written: a resolver is the user's code, with any effect.
        whole = sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)
        self.config = {key: value for key, value in whole.items() if key != "hydra"}
        if self._own_starts and self._is_in_charge():
            self._start()
        elif self._is_first:
            self._dispatcher.dispatch(lambda session: session.note_config(self.config, given=False))
        self._is_first = False

    def _ended(self, config: Any, job_return: Any, **_: Any) -> None:
        self.config = None
        if "num" in config.hydra.job and self._is_in_charge():  # Only a multirun numbers its jobs.
            if not self._own_starts:
                self._start()  # It joins the enclosing run, so that the next begins a new one.
            error = job_return._return_value if job_return.status.name == "FAILED" else None
            if handle := self._recorder.current():
                handle.finish(error)

    def _is_in_charge(self) -> bool:
        session = self._dispatcher.session
        is_process = session is not None and session.role == "process"
        return is_process and self._recorder.starts == self._own_starts

    def _start(self) -> None:
        self._own_starts += 1
        self._recorder.start({})
