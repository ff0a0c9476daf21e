"""What recorders write down as a run goes on.

Each recorder appends events to a journal of its own and never takes one back, so a record is
whole up to the moment of any crash. Readers fold the journals into a Setup and a Result.
Paths in events are absolute, and times are seconds since the Unix epoch.
"""

from typing import Any, Literal

from .cells import Cell
from .chance import Entropy, GivenSeed, SystemSeed
from .content import Version
from .flops import Flops
from .gap import Gap
from .hf_cache import Revision
from .job import Job, JobsBegan, Pruned, Suggested
from .listing import Listing
from .named_tuple import NamedTuple
from .rank import Ddp, DdpSample, Parallel, RankFailed, RankInfo, TorchSettings
from .resume import TrainerResumed
from .setup import (
    DerivedData,
    DespiteSeeding,
    GeneratorState,
    Input,
    Machine,
    Output,
    Package,
    Python,
    Source,
    UsedGpu,
)

#: A launcher is a `samerun run`. A process is a Python program with an interpreter and packages
#: of its own. A helper is a forked or spawned worker of one.
Role = Literal["launcher", "process", "helper"]

#: Whether a path is there, and how large; what is in it; and which paths fit a pattern. A `read`
#: only tells which line opened an input.
QueryKind = Literal["size", "content", "matches", "read"]


class RunInfo(NamedTuple):
    """What is known of a run before its first attempt."""

    id: str
    created: float
    user: str
    name: str | None = None
    tags: tuple[str, ...] = ()
    parent: str | None = None
    #: samerun itself ran it, from a record. Lists and `last` pass over it.
    trial: bool = False
    #: Runs that belong together, such as the seeds of one experiment, share it.
    group: str | None = None
    note: str | None = None


class Began(NamedTuple):
    """The first event of every journal."""

    role: Role
    time: float
    pid: int
    #: Equal for two processes only if their ids mean the same: one host, boot and namespace.
    pid_space: str
    #: When the process started, in the kernel's terms. It tells a reused id from the original.
    pid_start: str | None = None
    parent_pid: int | None = None
    #: Of a program: its parent's id, that of the parent's parent, and so on.
    ancestor_pids: tuple[int, ...] = ()
    #: This recorder began the attempt, and its ending is the attempt's.
    owner: bool = False
    #: The recorder could not enter this process, and describes it from outside.
    outside: bool = False
    command: tuple[str, ...] = ()
    cwd: str | None = None
    variables: dict[str, str] = {}
    drew_hash_seed: bool = False
    scrape: tuple[str, ...] = ()
    #: `multiprocessing` started it, as part of its parent's script.
    worker: bool = False
    #: The file that was its standard input.
    stdin: str | None = None
    #: Which of the process's calls of `samerun.start` began the attempt, from 1.
    start_number: int = 0
    #: Every how many optimizer steps it takes a fingerprint; None for ever more sparsely.
    fingerprint_every: int | None = None


class Joined(NamedTuple):
    """The process called `samerun.start` within an enclosing `samerun run`."""

    name: str | None = None
    tags: tuple[str, ...] = ()
    group: str | None = None


class InstalledPackages(NamedTuple):
    """Packages as they were installed. One that is listed again replaces its earlier entry."""

    packages: tuple[Package, ...]


class PackageFiles(NamedTuple):
    """The installed files of a package that came from no index."""

    package: str
    manifest: str


class Imported(NamedTuple):
    """The first use of a top-level module of the environment, and the packages that own it."""

    module: str | None
    packages: tuple[str, ...] = ()


class CodeFile(NamedTuple):
    """A file of a source as it was when it ran."""

    path: str
    mode: int
    size: int
    hash: str
    kept: bool = True
    module: str | None = None


class LargeFiles(NamedTuple):
    """Files of a source that were only sampled; or, later, the whole hashes of any such files.

    A hash holds for each earlier mention of the path that has the same stamp.
    """

    versions: dict[str, Version]


class Config(NamedTuple):
    """A run's config. One that was `given` to `start` replaces others; parsed ones are merged."""

    values: dict[str, Any]
    given: bool = False


class LibrarySettings(NamedTuple):
    """The state of JAX or the like that changes numbers. A later event replaces an earlier one."""

    library: str
    values: dict[str, Any]


class VariableSet(NamedTuple):
    name: str
    value: str | None


class GeneratorUse(NamedTuple):
    """At a process's end: whether it had drawn from a global generator that it never seeded."""

    name: str
    unseeded: bool
    despite_seeding: DespiteSeeding | None = None


class FirstDraw(NamedTuple):
    """In a Trial that was asked to watch a global generator: a line that drew from it."""

    generator: str
    location: str


class SandboxInfo(NamedTuple):
    """The attempt is a Trial, whose copy of each path lay beneath `root`."""

    root: str
    #: Those that were set to keep the Trial to itself, and are no part of its Setup.
    variables: tuple[str, ...] = ()
    #: Whether it was kept from all servers, and the folders whose files count as downloads.
    is_offline: bool = False
    downloads: tuple[str, ...] = ()
    #: It found the project's files that are on no record, if they last changed before this time.
    unread_files_before: float | None = None


class ConnectionBlocked(NamedTuple):
    """A Trial was kept from connecting to this address."""

    address: str


class WriteBlocked(NamedTuple):
    """A Trial was kept from writing to this path."""

    path: str


class NativeFilesWatched(NamedTuple):
    """This journal has the files that native code, shells and child programs used."""

    #: The library was attached by `samerun.start`, and not preloaded.
    is_attached: bool = False


class PathQuery(NamedTuple):
    """A Trial's code looked at a path, which need not be among its inputs.

    Within the Trial's own copy, only patterns and missing paths are noted, with no answer.
    """

    path: str
    question: QueryKind
    answer: str | None = None
    #: The line that first tested for a path outside the copy, or read it.
    location: str | None = None


class LeftSandbox(NamedTuple):
    """A Trial was stopped, since it left its own code or environment."""

    why: str


class LastStepReached(NamedTuple):
    """A process of a Trial has taken all the optimizer steps that were asked for, and waits."""

    step: int
    #: How many ranks will come to say so.
    world_size: int = 1


class Printing(NamedTuple):
    """A worker has printed. It says so at first, and again each time that its age has doubled."""

    age_s: float


class Subfolders(NamedTuple):
    """All the subfolders, but for hidden ones, that a folder had at the start."""

    path: str
    names: tuple[str, ...]


class TemporaryPath(NamedTuple):
    """A path, with all beneath it, that was made for scratch or was gone when the run ended."""

    path: str


class LibraryCache(NamedTuple):
    """A folder in which a library caches what it made of `sources`. Only those count as data."""

    path: str
    #: Files, or the folder of many. Those of a download lie within the cache.
    sources: tuple[str, ...] = ()
    revision: Revision | None = None


class TrackerStore(NamedTuple):
    """A tracker's own database or folder. Nothing in it is an input, except its artifacts."""

    path: str


class UsedGpus(NamedTuple):
    """The GPUs that the process has used so far."""

    gpus: tuple[UsedGpu, ...]


class Ended(NamedTuple):
    exit_code: int | None = None
    signal: int | None = None
    #: The uncaught exception, as its last line.
    error: str | None = None
    #: The process went on to another run, so the command's exit says nothing of this one.
    moved_on: bool = False
    #: It was sent a signal, so it may have ended early, however cleanly.
    interrupted: bool = False
    #: Its ranks were started again, and the command goes on as the next attempt.
    restarted: bool = False
    #: The error is the one that it was handling when it called `sys.exit`, as Hydra does.
    was_caught: bool = False

    @property
    def is_complete(self) -> bool:
        """Whether nothing cut it short, be it a signal or an error."""
        is_cut_short = self.interrupted or self.restarted
        return not (is_cut_short or self.exit_code or self.signal or self.error)


Event = (
    Began
    | Joined
    | JobsBegan
    | Job
    | Suggested
    | Pruned
    | Machine
    | Python
    | Source
    | InstalledPackages
    | PackageFiles
    | Imported
    | CodeFile
    | Cell
    | LargeFiles
    | Config
    | LibrarySettings
    | VariableSet
    | Input
    | Output
    | GeneratorState
    | GeneratorUse
    | FirstDraw
    | Entropy
    | SystemSeed
    | GivenSeed
    | Listing
    | Flops
    | SandboxInfo
    | ConnectionBlocked
    | WriteBlocked
    | NativeFilesWatched
    | PathQuery
    | LeftSandbox
    | LastStepReached
    | Printing
    | RankInfo
    | TorchSettings
    | Parallel
    | Ddp
    | DdpSample
    | RankFailed
    | Subfolders
    | TemporaryPath
    | LibraryCache
    | TrackerStore
    | DerivedData
    | TrainerResumed
    | UsedGpus
    | Gap
    | Ended
)

#: The names are part of the store's format.
EVENTS: dict[str, type[Event]] = {
    "began": Began,
    "joined": Joined,
    "jobs": JobsBegan,
    "job": Job,
    "suggested": Suggested,
    "pruned": Pruned,
    "machine": Machine,
    "python": Python,
    "source": Source,
    "installed": InstalledPackages,
    "kept": PackageFiles,
    "imported": Imported,
    "code": CodeFile,
    "cell": Cell,
    "large": LargeFiles,
    "config": Config,
    "settings": LibrarySettings,
    "variable": VariableSet,
    "input": Input,
    "output": Output,
    "generator": GeneratorState,
    "generator-use": GeneratorUse,
    "first-draw": FirstDraw,
    "entropy": Entropy,
    "system-seed": SystemSeed,
    "given-seed": GivenSeed,
    "listing": Listing,
    "flops": Flops,
    "staged": SandboxInfo,
    "blocked": ConnectionBlocked,
    "refused": WriteBlocked,
    "native": NativeFilesWatched,
    "asked": PathQuery,
    "strayed": LeftSandbox,
    "last-step": LastStepReached,
    "printing": Printing,
    "placed": RankInfo,
    "torch": TorchSettings,
    "parallel": Parallel,
    "ddp": Ddp,
    "ddp-sample": DdpSample,
    "reaped": RankFailed,
    "folders": Subfolders,
    "temporary": TemporaryPath,
    "library-cache": LibraryCache,
    "tracker-store": TrackerStore,
    "derived": DerivedData,
    "resumed": TrainerResumed,
    "used-gpus": UsedGpus,
    "gap": Gap,
    "ended": Ended,
}
