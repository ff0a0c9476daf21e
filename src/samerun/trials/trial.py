"""A Trial, what comes of it, and the runner that workflows give it to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from ..environments.build import BuiltEnvironment
from ..model.change import Change
from ..model.errors import BuildError
from ..model.gap import Gap
from ..model.named_tuple import NamedTuple
from ..model.operations import TraceRequest
from ..model.resources import Resources
from ..model.sandbox import EarlierFile
from ..model.setup import Python, Setup
from ..probes.process.variables import inherited_variables
from ..redaction.redactor import Redactor


class Trial(NamedTuple):
    """A Setup to build, run and record. Plain values only, so that it can be sent to a node."""

    setup: Setup
    #: The `objects` folders that hold the Setup's files.
    objects: tuple[str, ...]
    #: The store for the new run, and the run that this one is linked to.
    store: str
    parent: str | None = None
    #: The progress display and a cluster's queue show it.
    name: str = "trial"

    # What to change or add.
    #: Requirements and variables that replace the Setup's.
    requirements: tuple[str, ...] = ()
    variables: Mapping[str, str] = {}
    #: The values of redacted arguments, by the name of their option.
    secrets: Mapping[str, str] = {}
    #: Where files and folders are to be found now, by the absolute path that the Setup has.
    inputs: Mapping[str, str] = {}
    #: It finds all that lies in the project's folder today. This is for a command with no record.
    sees_whole_project: bool = False
    #: It also finds the project's files that no record has, if they last changed before this time.
    unread_files_before: float | None = None
    #: The files that it may have beside an input, by that input's identity.
    files_behind_inputs: Mapping[str, tuple[EarlierFile, ...]] = {}
    #: Files of settings that it must not find in its view, though they may be there today.
    absent: tuple[str, ...] = ()
    #: Another place in which to look for the project's data, such as a colleague's own clone.
    project_now: str | None = None
    #: Files that a suite's `prepare` wrote outside the project, each with where it lies.
    prepared_files: Mapping[str, str] = {}
    #: What its command leaves to chance follows from this number, where the Setup has no record.
    seed: int | None = None
    #: An environment to use as it is, in place of building one.
    python: Python | None = None

    # What it may do.
    #: Paths outside its folder that it may write to.
    writable: tuple[str, ...] = ()
    allow_network: bool = False
    #: The names of variables that must not reach it.
    hidden_variables: tuple[str, ...] = ()

    # Where and how to run it.
    resources: Resources = Resources()
    #: It runs on this machine, whichever executor the others use.
    is_local: bool = False
    #: A folder to build in and keep, and whether to go on and run the command.
    into: str | None = None
    runs: bool = True
    #: It is stopped once its first optimizer has taken this step, and that has been logged.
    last_step: int | None = None
    #: It records the operations of this step, and is then stopped. Each step needs a fingerprint.
    trace: TraceRequest | None = None
    #: The global generators of which it is to note the first line that draws. That slows it down.
    watched_generators: tuple[str, ...] = ()
    #: Its run stays in the store if it is cancelled, as by Ctrl-C.
    keeps_cancelled_run: bool = False
    #: The key under which to cache its result, and plain data to keep with that.
    cache_key: str | None = None
    cache_metadata: dict[str, Any] = {}

    # The pool and the worker fill these in.
    #: The environment that was built for it, and the packages that moved for its `requirements`.
    built: BuiltEnvironment | None = None
    moved: tuple[str, ...] = ()
    #: The folder in which it shares the kernels of `torch.compile` with other Trials.
    compile_cache: str | None = None
    #: Entries of caches that it has turned out to need, and that are therefore not hidden.
    downloads: tuple[str, ...] = ()
    #: It has turned out to need a terminal, and so gets one.
    has_terminal: bool = False

    @property
    def has_drawn_hash_seed(self) -> bool:
        """Whether it gets the one that samerun drew for its run, and none that a user chose."""
        return self.setup.seeds["hash"].drawn and "PYTHONHASHSEED" not in self.variables

    @property
    def nodes(self) -> int:
        """One is enough to build its folder."""
        return len(self.setup.ranks_per_node) if self.runs and self.setup.ranks_per_node else 1


class TrialResult(NamedTuple):
    """`validity.find_problem` says whether its run counts."""

    #: The new run's folder, and the end of all that it printed.
    folder: str | None = None
    tail: str = ""
    #: Why there is no run, and what might help.
    problem: str | None = None
    fix: str | None = None
    is_timed_out: bool = False
    #: How it differed from the Setup, because that was asked for or could not be helped.
    asked: tuple[Change, ...] = ()
    unrestored: tuple[Change, ...] = ()
    gaps: tuple[Gap, ...] = ()
    #: Its command less any secret, and its environment's prefix as its record spells that.
    command: tuple[str, ...] = ()
    prefix: str = ""
    #: Of one whose folder is kept: where each file lies that it wrote to its view.
    written: dict[str, str] = {}

    def with_error(self, error: BuildError) -> "TrialResult":
        redactor = Redactor()
        redactor.variables(inherited_variables())
        return self._replace(problem=redactor.text(str(error)), fix=error.fix)


class TrialRunner(Protocol):
    """`Pool` is the real one. `should_stop` is given the folder of a run while that goes on."""

    @property
    def executor(self) -> str:
        """Where the Trials run: `local`, `ray` or `slurm`."""

    @property
    def width(self) -> int:
        """How many Trials are worth running at once, even if some will not be needed."""

    def check(self, resources: Resources) -> None:
        """Raises a `SamerunError` if no node could ever meet them."""

    def run(self, trial: Trial, should_stop: Callable[[str], bool] = ...) -> TrialResult: ...

    def run_all(
        self, trials: Sequence[Trial], should_stop: Callable[[int, str], bool] = ...
    ) -> Iterator[tuple[int, TrialResult]]:
        """Runs them side by side, and gives each one's index and result as it ends."""
