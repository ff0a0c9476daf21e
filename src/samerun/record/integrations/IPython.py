"""Follows the cells that IPython runs.

Under papermill the command runs them, and what they print is all that the launcher would miss.
Where a person runs them, they are the run's script.
"""

import sys
from types import ModuleType
from typing import Any

from ...model.cells import CELLS_MODULE, after_last_output
from ...probes.python import ipython
from ..core.patching import Patch, call_before
from ..session.cells import CellLog
from ..session.session import Session
from . import RecorderApi


class _CellHooks:
    def __init__(self, recorder: RecorderApi) -> None:
        self._recorder, self._log = recorder, CellLog()
        self._cells_of_trial = 0

    def on_session(self, session: Session) -> None:
        if session.is_owner and ipython.running_shell():
            with session.writer.gap_on_error("source", "the cells"):
                self._log.begin(session)

    def on_event(self, _events: Any, event: str, details: Any = None, *_: Any, **__: Any) -> None:
        """It is called between runs too, when no hook is dispatched."""
        dispatcher = self._recorder.dispatcher
        session = dispatcher.session
        if event not in ("pre_run_cell", "post_run_cell") or not session:
            return
        # The others are run by a magic such as `%%capture`, or by a front end for itself.
        is_typed = getattr(getattr(details, "info", details), "store_history", True)
        if session.role != "process" or not is_typed:
            return
        try:
            with dispatcher.paused():
                if event == "pre_run_cell":
                    self._before_cell(session, details.raw_cell)
                else:
                    self._after_cell(session, details)
        except Exception as error:
            dispatcher.hook_failed("IPython", error)

    def _before_cell(self, session: Session, code: str) -> None:
        recorder, sandbox = self._recorder, session.writer.sandbox
        if sandbox and CELLS_MODULE in session.command:
            self._before_cell_of_trial(session)
        elif self._log.is_following:
            recorder.earlier_starts = recorder.starts
            self._log.before_cell(code)
        elif not session.cells and not sandbox and ipython.is_driven_by_hand():
            self._begin_with_kernel(session)
            self._log.begin_with_kernel(session, code)
            self._follow_kernel(session)
        elif "ipykernel.kernelapp" in sys.modules:
            if not session.cells:
                self._follow_kernel(session)
            session.cells.append(code)
        if session.is_open and session.output:
            recorder.follow_output()  # A cell may have put in other streams.

    def _begin_with_kernel(self, session: Session) -> None:
        """A kernel draws its ports from `random`, so the state that counts is the present one."""
        self._recorder.refuse_joining()
        self._recorder.generators.observe(session, midway=True)

    def _follow_kernel(self, session: Session) -> None:
        session.join(None, (), None)  # So the kernel is the main process, and not its front end.
        if "ipykernel.kernelapp" in sys.modules:
            self._recorder.follow_output()

    def _before_cell_of_trial(self, session: Session) -> None:
        """No call of `start` counts before the cell in which the run began."""
        recorder, sandbox = self._recorder, session.writer.sandbox
        assert sandbox is not None
        if not self._cells_of_trial:
            for cell in sandbox.cells:
                session.writer.add(cell)
            if sandbox.start_number:
                recorder.earlier_starts = sys.maxsize
            else:
                self._begin_with_kernel(session)
        self._cells_of_trial += 1
        for cell in sandbox.cells[self._cells_of_trial - 1 : self._cells_of_trial]:
            session.cells.append(cell.code)
            if cell.begins_run:
                recorder.earlier_starts = recorder.starts

    def _after_cell(self, session: Session, result: Any) -> None:
        if self._log.is_following:
            self._log.after_cell(result)
        elif self._cells_of_trial and (sandbox := session.writer.sandbox):
            rest = sandbox.cells[self._cells_of_trial :]
            if rest and rest == after_last_output(sandbox.cells):
                session.config.note_script_settings()
        if session.is_open and session.output:
            session.output.flush()  # Its front end may kill the kernel.


def patches(recorder: RecorderApi) -> dict[str, Patch]:
    hooks = _CellHooks(recorder)
    recorder.session_listeners.append(hooks.on_session)

    def patch(module: ModuleType) -> None:
        module.EventManager.trigger = call_before(module.EventManager.trigger, hooks.on_event)

    def before_reset(session: Session, *_: Any, **__: Any) -> None:
        """As a kernel ends, it empties the namespace that has the notebook's settings."""
        if session.cells:
            session.config.note_script_settings(is_ending=True)

    def patch_shell(module: ModuleType) -> None:
        shell = module.InteractiveShell
        shell.reset = call_before(shell.reset, recorder.metrics.hook("IPython", before_reset))

    return {"IPython.core.events": patch, "IPython.core.interactiveshell": patch_shell}
