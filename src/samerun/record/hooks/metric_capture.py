"""What an integration uses to record the metrics that a script gives to its library."""

import contextlib
import contextvars
import re
from collections.abc import Callable, Iterator
from typing import Any

from ...store.metrics import Number
from ..core.patching import wraps
from ..logs.deduplicate import MetricSource, is_same
from ..logs.metrics import flatten_numbers
from ..session.session import Session
from .dispatcher import Dispatcher, Handler

#: Under this name a tracker gets the run's id.
ID_KEY = "samerun/id"
#: A key under which scripts and trainers give a tracker their own step.
_STEP_KEY = r"(?:train/|trainer/)?(?:global_step|step|iter|iteration)"

_is_disabled = contextvars.ContextVar("samerun_no_capture", default=False)
#: What a trainer is handing to its trackers at this moment.
_forwarded: contextvars.ContextVar[dict[str, Number]] = contextvars.ContextVar("samerun_forwarded")


@contextlib.contextmanager
def capture_disabled() -> Iterator[None]:
    """Capture nothing within the block. samerun's sinks use it: their rows are on record."""
    token = _is_disabled.set(True)
    try:
        yield
    finally:
        _is_disabled.reset(token)


class MetricCapture:
    """Makes hooks for trackers and trainers, and records each value that they see once."""

    def __init__(self, dispatcher: Dispatcher, is_on: Callable[[], bool]) -> None:
        self._dispatcher, self._is_on = dispatcher, is_on
        self._tagged: set[tuple[str, MetricSource]] = set()

    def hook(self, library: str, handler: Handler) -> Callable[..., None]:
        """A hook that calls `handler` with the session and its own arguments. It never raises."""

        def hook(*arguments: Any, **options: Any) -> None:
            def guarded(session: Session) -> None:
                try:  # It may run at every step, for which `gap_on_error` is too slow.
                    handler(session, *arguments, **options)
                except Exception as error:
                    session.writer.add_failure("metric", f"a call into {library}", error)

            if not _is_disabled.get() and self._is_on():
                self._dispatcher.dispatch(guarded)

        return hook

    def record(
        self, session: Session, source: MetricSource, values: Any, step: Any
    ) -> dict[str, Number]:
        """Record the numbers among `values`, and return them all."""

        def on_skipped(_what: str, _why: str) -> None:
            why = "what is no single number, such as an image or a text, is not recorded"
            session.writer.add_gap("metric", f"some values given to {source[0]}", why)

        row = flatten_numbers(values, on_skipped)
        new = row
        if _forwarded.get(None):
            new = {name: value for name, value in row.items() if not _was_forwarded(name, value)}
        session.metrics.capture(source, new, step)
        return row

    def tag_run(
        self, session: Session, source: MetricSource, set_tag: Callable[[str, str], object]
    ) -> None:
        """Give a tracker's run the id of samerun's, once."""
        if (session.id, source) not in self._tagged:
            self._tagged.add((session.id, source))
            set_tag(ID_KEY, session.id)

    def wrap_log(
        self, library: str, log: Callable[..., Any], read: Callable[..., tuple[Any, Any]]
    ) -> Callable[..., Any]:
        """Wrap a framework's `log` function, so that what it is given is recorded.

        `read` gets the arguments of each call, and returns the values and their step. They are
        not recorded again when `log` hands them on to a tracker.
        """

        def record(session: Session, /, *arguments: Any, **options: Any) -> None:
            _forwarded.set(self.record(session, (library, ""), *read(*arguments, **options)))

        hook = self.hook(library, record)

        @wraps(log)
        def wrapper(*arguments: Any, **options: Any) -> Any:
            token = _forwarded.set({})
            try:
                hook(*arguments, **options)
                return log(*arguments, **options)
            finally:
                _forwarded.reset(token)

        return wrapper


def with_own_step(row: Any, step: Any) -> tuple[Any, Any]:
    """A row and its step. Without one, a key such as `global_step` gives it."""
    for key in row if step is None else ():
        if type(row[key]) is int and re.fullmatch(_STEP_KEY, str(key)):
            return {name: row[name] for name in row if name != key}, row[key]
    return row, step


def _was_forwarded(name: str, value: Number) -> bool:
    """On the way, `loss` may have become `train/loss`, and `eval_loss` `eval/loss`."""
    return any(
        is_same(value, original) and _alphanumeric(name).endswith(_alphanumeric(key))
        for key, original in _forwarded.get({}).items()
    )


def _alphanumeric(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", name)
