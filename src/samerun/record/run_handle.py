"""What a script holds of its run. It is part of interface 1, which `recorder.py` explains."""

import os
from collections.abc import Callable
from typing import Any

from ..model.codec import decode
from ..model.events import EVENTS, Ended
from ..redaction.redactor import Redactor
from ..store.store import run_folder_of
from .core.channel import warn
from .hooks.exit_status import ending_of
from .hooks.metric_capture import capture_disabled
from .session.session import Session


class RunHandle:
    """The run that `samerun.start` gives to a script. Without a session, it records nothing."""

    def __init__(self, session: Session | None, finish: Callable[[Session, Ended], None]) -> None:
        self.id = session.id if session else None
        self.folder = run_folder_of(session.writer.context.attempt) if session else None
        #: `capture_disabled`, under the name that interface 1 gave it.
        self.unheard = capture_disabled
        self._session, self._finish = session, finish
        #: Takes the values and the step. It is swapped at the end, so that no call need check.
        self.log: Callable[[Any, Any], None] = session.metrics.log if session else _ignore

    @property
    def is_open(self) -> bool:
        return self._session is not None

    def note(self, event: str, fields: dict[str, Any]) -> None:
        """Add an event, given as the store spells it."""
        if session := self._session:
            with session.writer.gap_on_error("other", event):
                session.writer.add(decode(EVENTS[event], fields))

    def complain(self, what: str, why: str) -> None:
        """Warn once, and leave a gap. Secrets are taken out of both."""
        if self._session:
            self._session.writer.add_gap("other", what, why, loud=True)
        else:
            redactor = Redactor()
            redactor.variables(os.environ)
            warn(redactor.text(f"{what}: {why}"))

    def variables(self) -> dict[str, str]:
        return self._session.variables() if self._session else {}

    def finish(self, error: BaseException | None) -> None:
        session, self._session = self._session, None
        if session is not None:
            self.log = _warn_finished
            self._finish(session, ending_of(error))


def _ignore(_values: Any, _step: Any) -> None:
    pass


def _warn_finished(_values: Any, _step: Any) -> None:
    warn("`log` was called on a finished run; its values are not recorded")
