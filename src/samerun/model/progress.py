"""The one way in which slow work reports to whoever is waiting for it."""

from typing import Literal, NamedTuple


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

    def say(self, message: str) -> None:
        """A line that stays, such as a plan."""

    def warn(self, message: str) -> None:
        """A line that stays, about something that went wrong."""

    def trial(self, status: TrialStatus) -> None:
        """A Trial was queued, has started or has ended."""
