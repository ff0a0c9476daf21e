"""Records a Hydra job's config, and gives each job of a multirun a run of its own.

That run's command has the job's own overrides in place of the sweep's, so it runs that job alone.
"""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ...model.setup import JOB_START
from ...probes.python.interpreter import main_script
from ...store.catalog import read_info
from ...store.store import run_folder_of
from ..core.channel import send
from ..core.patching import Patch, call_after, call_before
from ..core.sweep import SweepJob, group_of
from . import RecorderApi

_MULTIRUN_FLAGS = ("-m", "--multirun")
#: Overrides that begin so are about the sweep, and mean nothing for one job.
_OF_THE_SWEEP = ("hydra/launcher", "hydra.launcher", "hydra/sweeper", "hydra.sweep", "hydra.mode")


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    return {"hydra._internal.callbacks": _HydraHooks(recorder).patch}


class _HydraHooks:
    def __init__(self, recorder: RecorderApi) -> None:
        self._recorder, self._dispatcher = recorder, recorder.dispatcher
        self._is_first_job, self._is_in_a_job = True, False
        self._own_starts = 0

    def patch(self, module: ModuleType) -> None:
        cls = module.Callbacks
        cls.on_multirun_start = call_before(cls.on_multirun_start, self._guarded(self._on_sweep))
        cls.on_job_start = call_before(cls.on_job_start, self._guarded(self._on_job_start))
        cls.on_job_end = call_after(cls.on_job_end, self._guarded(self._on_job_end))

    def _guarded(self, hook: Callable[..., None]) -> Callable[..., None]:
        def guarded(_callbacks: Any, *arguments: Any, **options: Any) -> None:
            try:
                hook(*arguments, **options)
            except Exception as error:
                self._dispatcher.hook_failed("Hydra", error)

        return guarded

    def _on_sweep(self, config: Any, **_: Any) -> None:
        session = self._dispatcher.session
        if session is None or session.is_owner or session.writer.sandbox or self._recorder.starts:
            return
        with self._dispatcher.paused():
            info = read_info(run_folder_of(session.writer.context.attempt))
        group = group_of(info)
        command = _without_sweep(list(config.hydra.overrides.task))
        SweepJob(command, os.getcwd(), main_script(), info.name, info.tags, group).announce()
        send("sweep", f"{group}\n{sys.argv[-1]}")

    def _on_job_start(self, config: Any, **_: Any) -> None:
        # Interpolations stay as they are written: a resolver is the user's code, with any effect.
        values = sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)
        values.pop("hydra", None)
        self._recorder.default_config = values
        session = self._dispatcher.session
        sandbox = session.writer.sandbox if session else None
        if "num" in config.hydra.job and (sweep := SweepJob.announced()):
            self._is_in_a_job = True
            self._recorder.start_job(_job_of(sweep, config.hydra))
        elif self._own_starts and self._should_split_runs():
            self._start()
        elif self._is_first_job:
            if sandbox and sandbox.start_number == JOB_START:
                self._recorder.start_job(None)
            self._dispatcher.dispatch(lambda session: session.config.note(values, given=False))
        self._is_first_job = False

    def _on_job_end(self, config: Any, job_return: Any, **_: Any) -> None:
        self._recorder.default_config = None
        is_split = "num" in config.hydra.job and not self._is_in_a_job and self._should_split_runs()
        if is_split and not self._own_starts:
            self._start()  # It joins the enclosing run, so that the next begins a new one.
        if is_split or self._is_in_a_job:
            has_failed = job_return.status.name == "FAILED"
            self._recorder.finish_run(job_return._return_value if has_failed else None)
        self._is_in_a_job = False

    def _should_split_runs(self) -> bool:
        """In the Trial of a whole multirun, each job counts as a call of `samerun.start`.

        A script that makes those calls divides its jobs into runs itself.
        """
        session = self._dispatcher.session
        is_process = session is not None and session.role == "process"
        return is_process and self._recorder.starts == self._own_starts

    def _start(self) -> None:
        self._own_starts += 1
        self._recorder.start({})


def _without_sweep(overrides: list[str]) -> tuple[str, ...]:
    """This process's command, less what makes it a multirun, and less the task's overrides."""
    arguments = sys.argv[1:]
    start = sys.orig_argv[: len(sys.orig_argv) - len(arguments)]
    kept = [
        word
        for word in arguments
        if word not in (*_MULTIRUN_FLAGS, *overrides)
        and not word.lstrip("+").startswith(_OF_THE_SWEEP)
    ]
    is_set_in_config = not any(word in _MULTIRUN_FLAGS for word in arguments)
    return *start, *kept, *["hydra.mode=RUN"] * is_set_in_config


def _job_of(sweep: SweepJob, hydra: Any) -> SweepJob:
    overrides = list(hydra.overrides.task)
    label = hydra.job.override_dirname or f"job {hydra.job.num}"
    name = " ".join(filter(None, (sweep.name, label)))
    return sweep._replace(command=(*sweep.command, *overrides), name=name)
