"""The one way in which slow work reports to whoever is waiting for it."""

import time
from collections.abc import Collection, Iterator
from typing import Literal, TypeVar

from .named_tuple import NamedTuple

T = TypeVar("T")


class TrialStatus(NamedTuple):
    name: str
    state: Literal["waiting", "running", "good", "bad", "invalid"]
    #: Trials that run side by side are counted by their group.
    group: str | None = None
    # Of a Trial that has ended.
    result: str = ""
    run_id: str | None = None
    is_cached: bool = False
    #: How many have ended with this one, and how many more are likely to follow.
    number: int = 0
    left: int = 0


class Progress:
    """This class shows nothing. A display overrides its methods."""

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        """Work on `what` goes on. It replaces whatever was reported before."""

    def each(self, what: str, items: Collection[T]) -> Iterator[T]:
        """The items, with an update before each."""
        for done, item in enumerate(items):
            self.update(what, done, len(items))
            yield item

    def say(self, message: str) -> None:
        """A line that stays, such as a plan."""

    def warn(self, message: str) -> None:
        """A line that stays, about something that went wrong."""

    def trial(self, status: TrialStatus) -> None:
        """A Trial was queued, has started or has ended."""


class OnceItIsSlow(Progress):
    """Passes updates on only after a while, for stages that are nearly always over at once."""

    def __init__(self, shown: Progress, delay_s: float = 2.0) -> None:
        self._shown, self._due = shown, time.monotonic() + delay_s

    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        if time.monotonic() >= self._due:
            self._shown.update(what, done, total)


#: The default of work that nobody may be waiting for.
SILENT = Progress()
