"""What the recorders within a Trial are told of it."""

from .cells import Cells
from .job import Job
from .listing import Listing
from .named_tuple import NamedTuple
from .operations import TraceRequest
from .paths import innermost
from .setup import Program, Source


class FileSystemView(NamedTuple):
    """How a Trial comes to see its own home folder, caches and network."""

    has_namespaces: bool = False
    #: The arguments of `namespaces.mount_view`.
    overlays: dict[str, str] = {}
    binds: dict[str, str] = {}
    empty: tuple[str, ...] = ()
    #: The folders of links that stand in for overlays, and the files that are to get no link
    #: when a link to their folder is replaced by one to each of its files.
    linked: tuple[str, ...] = ()
    unlinked: tuple[str, ...] = ()
    variables: dict[str, str] = {}
    #: Where what is written to each viewed folder really lies.
    places: dict[str, str] = {}
    #: Each unknown entry of a cache that is hidden, with where the Trial would make it anew.
    hidden: dict[str, str] = {}
    #: Those of them that lie in a folder of outputs, and so are seldom downloads.
    hidden_outputs: tuple[str, ...] = ()


class EarlierFile(NamedTuple):
    """A file that was read to make one of a run's inputs, such as a cache."""

    path: str
    #: The object that has its content at that time, if it was saved.
    saved: str | None


class SandboxSpec(NamedTuple):
    """A path `P` of the Setup has its copy at `root + P`."""

    folder: str
    root: str
    #: The Trial's own environment.
    prefix: str
    #: As the Setup has them, so their paths are those of the user's own folders.
    sources: tuple[Source, ...]
    #: Whether each of these folders may be written to. The innermost decides.
    access: dict[str, bool]
    #: In the order in which they started.
    programs: tuple[Program, ...] = ()
    #: Which call of `samerun.start` begins the run; 0 if the command's start does.
    start_number: int = 0
    #: Whether it may reach no server, and the process outside it from which its own descend.
    is_offline: bool = False
    parent_pid: int = 0
    #: If it runs on several nodes, their names and addresses. It then has the hosts' own network.
    nodes: tuple[str, ...] = ()
    #: As in `FileSystemView`.
    linked: tuple[str, ...] = ()
    unlinked: tuple[str, ...] = ()
    #: The orders in which to list folders. Their paths are those of the Setup.
    listings: tuple[Listing, ...] = ()
    #: As in `Setup`.
    pinned_seeds: dict[str, str] = {}
    cells: Cells = ()
    job: Job | None = None
    has_jobs: bool = False
    #: As in `Trial`.
    unread_files_before: float | None = None
    seed: int | None = None
    watched_generators: tuple[str, ...] = ()
    last_step: int | None = None
    trace: TraceRequest | None = None

    def may_write(self, real_path: str) -> bool:
        folder = innermost(real_path, self.access)
        return folder is not None and self.access[folder]

    def is_linked(self, path: str) -> bool:
        """Whether it lies in a folder of links, and so stands for the user's own."""
        folders = {*self.linked, *(self.copy_of(source.path) for source in self.sources)}
        return innermost(path, folders) in self.linked

    def copy_of(self, path: str) -> str:
        return (self.root + path).rstrip("/")
