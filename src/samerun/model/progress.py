"""The one way in which slow work reports to whoever is waiting for it."""

from typing import Protocol


class Progress(Protocol):
    def update(self, what: str, done: int = 0, total: int | None = None) -> None:
        """Work on `what` goes on. It replaces whatever was reported before."""

    def warn(self, message: str) -> None: ...
