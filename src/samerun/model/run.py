"""A run as readers see it: run → attempt → process."""

from typing import Any, Literal, NamedTuple

from .errors import SamerunError
from .events import RunInfo
from .manifest import Manifest
from .setup import Gap, Output, Package, Python, Setup

Status = Literal["running", "finished", "failed", "killed", "crashed"]

#: The number of the attempt that stands for `now`. Real ones count from 1.
PRESENT = 0


class Ending(NamedTuple):
    status: Status
    exit_code: int | None = None
    signal: int | None = None
    error: str | None = None
    time: float | None = None


class Process(NamedTuple):
    """One Python program of an attempt. `name` is that of its folder."""

    name: str
    command: tuple[str, ...]
    python: Python | None
    packages: tuple[Package, ...]
    config: dict[str, Any]
    #: What its launcher gave it as `RANK`.
    rank: int = 0
    #: It ran code of a source, unlike pip or a compiler's worker.
    runs_own_code: bool = False


class Attempt(NamedTuple):
    """One go at a run. Its Setup is that of its main process, `processes[0]`."""

    number: int
    started: float | None
    ending: Ending
    setup: Setup
    processes: tuple[Process, ...] = ()
    outputs: tuple[Output, ...] = ()
    #: Absolute paths of the files that were run, imported or opened.
    used: frozenset[str] = frozenset()
    #: Whether imports and reads were watched. If not, absence from `used` proves nothing.
    watched: bool = False
    #: `samerun.start` began it, in a process that was already at work.
    began_midway: bool = False
    #: Each source's files, by the source's path. A source whose list is lost has no entry.
    manifests: dict[str, Manifest] = {}
    scrape: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()


class Run(NamedTuple):
    """There is always at least one attempt."""

    info: RunInfo
    attempts: tuple[Attempt, ...]

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    def attempt(self, number: int | None) -> Attempt:
        """The attempt of that number, or the last."""
        for attempt in self.attempts[::-1]:
            if number in (None, attempt.number):
                return attempt
        raise SamerunError(
            f"run {self.info.id} has no attempt {number}; its last is {self.last.number}"
        )

    @property
    def label(self) -> str:
        return self.info.name or self.info.id
