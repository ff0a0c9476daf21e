"""A run as readers see it: run → attempt → process."""

from typing import Any, Literal, NamedTuple

from .errors import SamerunError
from .events import GeneratorState, RunInfo
from .gap import Gap
from .manifest import Manifest
from .rank import Rank
from .setup import Machine, Output, Package, Python, Setup

Status = Literal["running", "finished", "failed", "killed", "crashed"]

#: The number of the attempt that stands for `now`. Real ones count from 1.
PRESENT = 0


class Ending(NamedTuple):
    status: Status
    exit_code: int | None = None
    signal: int | None = None
    error: str | None = None
    time: float | None = None
    interrupted: bool = False

    @property
    def is_cut_short(self) -> bool:
        """Whether the run would, or may, have gone on if it had been left alone."""
        return self.interrupted or self.status in ("running", "killed", "crashed")


FINISHED = Ending("finished", 0)


class Process(NamedTuple):
    """One Python program of an attempt. `name` is that of its folder."""

    name: str
    command: tuple[str, ...]
    python: Python | None
    packages: tuple[Package, ...]
    config: dict[str, Any]
    #: That of the rank which it is, or which started it.
    rank: int = 0
    #: It ran code of a source, unlike pip or a compiler's worker.
    runs_own_code: bool = False
    generators: tuple[GeneratorState, ...] = ()
    is_rank: bool = False
    is_worker: bool = False
    started: float = 0.0
    machine: Machine | None = None
    #: As they were in the end.
    variables: dict[str, str] = {}
    #: The hash of each file of a source that it ran, by its path.
    code: dict[str, str] = {}
    #: The exception that ended it.
    error: str | None = None
    #: It lived to close its record, and so to take the last fingerprints.
    has_ended: bool = False
    #: It stepped an optimizer, or wrapped a model.
    has_trained: bool = False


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
    #: Which call of `samerun.start` began it, in a process that was already at work; else 0.
    start_number: int = 0
    #: Each source's files, by the source's path. A source whose list is lost has no entry.
    manifests: dict[str, Manifest] = {}
    scrape: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    stdin: str | None = None
    #: The manifest of each package whose installed files are in the store, by the package's name.
    installations: dict[str, str] = {}
    ranks: tuple[Rank, ...] = ()
    #: Its ranks were started by something that is no part of its command.
    is_launched_from_outside: bool = False
    fingerprint_every: int | None = None
    #: Folders near the project's root, and folders that it wrote in, that were there at its start.
    folders: tuple[str, ...] = ()
    output_folders: tuple[str, ...] = ()
    #: Of a Trial: the variables that were set for its own sake, the paths that it was kept from
    #: writing, and why it was stopped if it left its own code or environment.
    staged_variables: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    strayed: str | None = None
    #: Of a Trial: as in `Staged`, and the addresses that it was kept from.
    is_offline: bool = False
    downloads: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()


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
