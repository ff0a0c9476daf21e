"""What an integration tells the recorder of its library: metrics, settings and models.

Integrations in other packages use it too, so what docs/contributing/extending.md shows must stay.
"""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, cast

from ...model.events import LibrarySettings
from ...model.gap import GapKind
from ..core.patching import wraps
from ..session.session import Session
from .array_fingerprints import ArrayFingerprints
from .dispatcher import Dispatcher, stack_frames
from .metric_capture import MetricCapture

#: What these packages fit in turn, or side by side, is no model of the script's own.
_SEARCHERS = ("sklearn.model_selection.", "sklearn.ensemble.", "sklearn.multi", "joblib.")
#: The longest that a round waits to be recorded, if another follows it.
_WAITING_S = 0.5


class Reporter:
    """Its other methods are for the functions that `hook` and `wrap` have been given."""

    def __init__(self, library: str, dispatcher: Dispatcher, capture: MetricCapture) -> None:
        self._library, self._dispatcher, self._capture = library, dispatcher, capture

    def hook(self, function: Callable[..., None]) -> Callable[..., None]:
        """It calls `function` if this process is being recorded, and never raises."""

        def in_main_process(session: Session, /, *arguments: Any, **options: Any) -> None:
            if session.role == "process" and not _repeats_a_run_without_them(session):
                function(*arguments, **options)

        return self._capture.hook(self._library, in_main_process)

    def wrap(self, train: Callable[..., Any], after: Callable[..., None]) -> Callable[..., Any]:
        """`train`, which then calls `after` with its result and its own arguments."""
        hook = self.hook(after)

        @wraps(train)
        def wrapper(*arguments: Any, **options: Any) -> Any:
            result = train(*arguments, **options)
            hook(result, *arguments, **options)
            return result

        return wrapper

    def is_within_a_search(self) -> bool:
        """Whether this call is one of the many that a grid search or an ensemble makes."""
        modules = (str(frame.f_globals.get("__name__")) for frame in stack_frames())
        thread = threading.current_thread()
        is_scripts = thread is threading.main_thread() or thread.ident in self._dispatcher.jobs
        return not is_scripts or any(module.startswith(_SEARCHERS) for module in modules)

    def metrics(self, values: Mapping[str, Any], step: int | None, training: object = "") -> None:
        """The metrics of another `training` get curves of their own, such as `loss#2`."""
        self._capture.record(self._session, (self._library, str(training)), values, step)

    def rounds(self) -> "Rounds":
        """For the metrics of one training that has many short rounds."""
        session, source = self._session, (self._library, str(self.next_training()))

        def record(values: Mapping[str, Any], step: int) -> None:
            self._capture.record(session, source, values, step)

        return Rounds(self._library, session, self._dispatcher, record)

    def config(self, values: object) -> None:
        """Add to the config. A key that it has already keeps its value."""
        self._session.config.note_more(values)

    def tracker_config(self, values: object, once_for: object = None) -> None:
        """What the script gave a tracker as its config. It counts unless a parser has given one."""
        self._session.config.note_trackers(values, once_for)

    def settings(self, values: dict[str, Any]) -> None:
        """The library's own state that changes numbers, such as its back end. It must be JSON."""
        self._session.writer.add(LibrarySettings(self._library, values))

    def gap(self, kind: GapKind, what: str, why: str) -> None:
        self._session.writer.add_gap(kind, what, why)

    def fitted_model(self, read: Callable[[], Mapping[str, bytes]]) -> None:
        """`read` gives all that the model has learned, in named parts, and no time or address."""
        self.fingerprints.note_fitted(read)

    @property
    def fingerprints(self) -> ArrayFingerprints:
        """All libraries share them, since they number their models together."""
        states = self._session.states
        if ArrayFingerprints not in states:
            states[ArrayFingerprints] = ArrayFingerprints(self._session)
        return cast(ArrayFingerprints, states[ArrayFingerprints])

    def next_training(self) -> int:
        """Numbers the library's trainings within the current run, from 1."""
        states = self._session.states
        return cast(int, next(states.setdefault(self._library, itertools.count(1))))

    @property
    def _session(self) -> Session:
        assert self._dispatcher.session is not None
        return self._dispatcher.session


class Rounds:
    """Records rounds several at a time, since one alone finds the caches cold. It needs no hook."""

    def __init__(
        self,
        library: str,
        session: Session,
        dispatcher: Dispatcher,
        record: Callable[[Mapping[str, Any], int], None],
    ) -> None:
        self._library, self._session = library, session
        self._dispatcher, self._record = dispatcher, record
        self._waiting: list[tuple[Mapping[str, Any], int]] = []
        self._due = 0.0
        session.closers.append(self.flush)

    def add(self, read: Callable[[], tuple[Mapping[str, Any], int]]) -> None:
        """`read` gives the round's metrics and its step. What it raises becomes a gap."""
        try:
            values, step = read()
        except Exception as error:
            self._dispatcher.hook_failed(self._library, error)
            return
        if values:
            self._waiting.append((values, step))
        if time.monotonic() >= self._due:
            self.flush()

    def close(self) -> None:
        self.flush()
        with contextlib.suppress(ValueError):  # The session has ended first.
            self._session.closers.remove(self.flush)

    def flush(self) -> None:
        waiting, self._waiting, self._due = self._waiting, [], time.monotonic() + _WAITING_S
        if waiting and self._session.is_open:
            with self._dispatcher.paused(), self._session.writer.gap_on_error("metric", "a round"):
                for values, step in waiting:
                    self._record(values, step)


def _repeats_a_run_without_them(session: Session) -> bool:
    """A record of release 0.1 has only the printed metrics, which these would take the place of."""
    programs = session.writer.sandbox.programs if session.writer.sandbox else ()
    return bool(programs) and not any(program.entropy for program in programs)
