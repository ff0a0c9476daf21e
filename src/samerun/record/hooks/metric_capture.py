"""The way from a hook in a tracker or trainer to the run's metrics."""

import contextlib
import contextvars
import re
from collections.abc import Callable, Iterator
from typing import Any

from ...store.metrics import Number
from ..logs.deduplicate import MetricSource, is_same
from ..logs.metrics import flatten_numbers
from ..session.session import Session
from .audit import Dispatcher, Handler

#: Under this name a tracker gets the run's id.
ID_KEY = "samerun/id"

_is_disabled = contextvars.ContextVar("samerun_is_unheard", default=False)
#: What a trainer is handing to its trackers at this moment.
_forwarded: contextvars.ContextVar[dict[str, Number]] = contextvars.ContextVar("samerun_relayed")


@contextlib.contextmanager
def capture_disabled() -> Iterator[None]:
    """For samerun's own sinks, whose rows are on record already."""
    token = _is_disabled.set(True)
    try:
        yield
    finally:
        _is_disabled.reset(token)


class MetricCapture:
    def __init__(self, dispatcher: Dispatcher, is_on: Callable[[], bool]) -> None:
        self._dispatcher, self._is_on = dispatcher, is_on
        self._stamped: set[tuple[str, MetricSource]] = set()

    def reporting(self, library: str, handler: Handler) -> Callable[..., None]:
        """`handler`, given the session before a call's own arguments. Its errors become gaps."""

        def report(*arguments: Any, **options: Any) -> None:
            def guarded(session: Session) -> None:
                with session.writer.gap_on_error("metric", f"a call into {library}"):
                    handler(session, *arguments, **options)

            if not _is_disabled.get() and self._is_on():
                self._dispatcher.dispatch(guarded)

        return report

    def take(
        self, session: Session, feed: MetricSource, values: Any, step: Any
    ) -> dict[str, Number]:
        """Record the numbers among `values`, and return them all."""

        def refuse(_what: str, _why: str) -> None:
            why = "what is no single number, such as an image or a text, is not recorded"
            session.writer.add_gap("metric", f"some values given to {feed[0]}", why)

        row = dict(flatten_numbers(values, refuse))
        relayed = _forwarded.get({})
        new = {
            name: value for name, value in row.items() if not _was_forwarded(name, value, relayed)
        }
        session.metrics.capture(feed, new, step)
        return row

    def stamp(
        self, session: Session, feed: MetricSource, write: Callable[[str, str], object]
    ) -> None:
        """Tell a tracker's run, once, which of samerun's it is."""
        if (session.id, feed) not in self._stamped:
            self._stamped.add((session.id, feed))
            write(ID_KEY, session.id)

    @contextlib.contextmanager
    def relaying(self) -> Iterator[dict[str, Number]]:
        """While a trainer logs. What is put into the dictionary is not taken from a tracker too."""
        relayed: dict[str, Number] = {}
        token = _forwarded.set(relayed)
        try:
            yield relayed
        finally:
            _forwarded.reset(token)


def _was_forwarded(name: str, value: Number, relayed: dict[str, Number]) -> bool:
    """On the way, `loss` may have become `train/loss`, and `eval_loss` `eval/loss`."""
    return any(
        is_same(value, original) and _alphanumeric(name).endswith(_alphanumeric(key))
        for key, original in relayed.items()
    )


def _alphanumeric(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", name)
