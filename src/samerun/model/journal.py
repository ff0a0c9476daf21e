"""A recorder's events, as read back."""

from typing import TypeVar

from .events import Began, Event
from .named_tuple import NamedTuple

E = TypeVar("E", bound=Event)


class JournalEntry(NamedTuple):
    time: float
    event: Event


class Journal(NamedTuple):
    """One recorder's events. `name` is that of the recorder's folder within its attempt."""

    name: str
    entries: list[JournalEntry]

    def all(self, kind: type[E]) -> list[E]:
        return [event for _, event in self.entries if isinstance(event, kind)]

    def last(self, kind: type[E]) -> E | None:
        return next((e for _, e in reversed(self.entries) if isinstance(e, kind)), None)

    @property
    def began(self) -> Began | None:
        """The first event. None only if the journal is damaged."""
        return next((event for _, event in self.entries if isinstance(event, Began)), None)


def began_of(journal: Journal) -> Began:
    """With a stand-in if the journal is damaged."""
    return journal.began or Began("process", 0.0, 0, "")


def merge_by_time(journals: list[Journal]) -> list[Event]:
    """The events of several recorders, merged by time."""
    entries = [entry for journal in journals for entry in journal.entries]
    entries.sort(key=lambda entry: entry.time)
    return [entry.event for entry in entries]
