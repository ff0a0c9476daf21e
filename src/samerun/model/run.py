"""A run as readers see it: run → attempt → process."""

from typing import Any, Literal

from .errors import SamerunError
from .events import RunInfo
from .gap import Gap
from .named_tuple import NamedTuple
from .rank import Rank
from .resume import TrainerResumed
from .setup import GeneratorState, Machine, Output, Package, Python, Setup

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
    #: The script caught the error, and then exited.
    was_caught: bool = False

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
    #: It is a kernel, whose cells a person ran.
    has_cells: bool = False
    is_worker: bool = False
    started: float = 0.0
    #: Its place in the order of the starts. Programs that ran side by side go by their commands.
    position: int = 0
    #: It ran side by side with another program of its rank.
    is_concurrent: bool = False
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
    ranks: tuple[Rank, ...] = ()
    #: Its ranks were started by something that is no part of its command, or on several nodes.
    is_launched_from_outside: bool = False
    gaps: tuple[Gap, ...] = ()
    #: All that it wrote: the Setup's outputs, and the inputs that it went on to rewrite.
    outputs: tuple[Output, ...] = ()
    trainer_resumed: TrainerResumed | None = None

    # Only the attempt of a Trial has these.
    #: The paths that it was kept from writing, and the addresses that it was kept from reaching.
    blocked_writes: tuple[str, ...] = ()
    blocked_connections: tuple[str, ...] = ()
    #: Why it was stopped, if it ran code or used an environment from outside its sandbox.
    left_sandbox: str | None = None
    #: The optimizer step after which it stopped on purpose. It then ends as if it was killed.
    stopped_after_step: int | None = None
    #: The first line that drew from each global generator that it was asked to watch.
    first_draws: dict[str, str] = {}
    is_offline: bool = False
    #: The folders whose files count as downloads.
    downloads: tuple[str, ...] = ()

    @property
    def main_rank(self) -> int:
        """The rank whose metrics are the run's: rank 0, unless only a later one logs any."""
        return self.processes[0].rank if self.processes else 0

    @property
    def has_torch_steps(self) -> bool:
        return any(process.has_trained for process in self.processes)

    @property
    def trains_concurrently(self) -> bool:
        return sum(one.has_trained and one.is_concurrent for one in self.processes) > 1


class RunRecord(NamedTuple):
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
