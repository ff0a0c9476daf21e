"""A Setup: all that went into a run."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar

from .cells import Cells
from .chance import Entropy, GivenSeed, SystemSeed
from .content import FileList, Match, Version
from .flops import Flops
from .hf_cache import Revision
from .job import Job
from .listing import Listing
from .manifest import Manifest
from .named_tuple import NamedTuple
from .paths import absolute, program_of
from .rank import TorchSettings

REDACTED = "<redacted>"
_T = TypeVar("_T")

SourceRole = Literal["project", "editable", "path"]
Origin = Literal["index", "vcs", "editable", "local", "conda"]
#: How a run drew by chance from a generator that it did seed: earlier than that, or after a
#: call such as `seed(None)`, which takes the seed from the system.
DespiteSeeding = Literal["earlier", "from-system"]


class Python(NamedTuple):
    version: str
    implementation: str = "cpython"
    executable: str | None = None
    prefix: str | None = None
    build: str | None = None
    path: tuple[str, ...] = ()

    @property
    def minor(self) -> str:
        """Its version without the patch release, as in 3.11."""
        return ".".join(self.version.split(".")[:2])

    @property
    def marker_values(self) -> dict[str, str]:
        """The values that a requirement's environment markers (PEP 508) take from it."""
        return {
            "python_version": self.minor,
            "python_full_version": self.version,
            "implementation_name": self.implementation,
        }


class Source(NamedTuple):
    """A folder of code. `manifest` is the hash of the stored list of its files."""

    name: str
    role: SourceRole
    path: str
    content_hash: str | None = None
    manifest: str | None = None
    commit: str | None = None
    subject: str | None = None
    branch: str | None = None
    remote: str | None = None
    dirty: bool | None = None
    #: Where the folder lies in its repository, unless at the top.
    subdirectory: str | None = None
    #: Paths that differ from the commit; None if there is no commit or they are too many to list.
    uncommitted: tuple[str, ...] | None = None
    #: The commit that each submodule stood at.
    submodules: dict[str, str] = {}


class Package(NamedTuple):
    """An installed distribution. `digest` tells two builds of one version apart."""

    name: str
    version: str
    origin: Origin
    digest: str | None = None
    #: Where it was installed from: a URL (vcs, local) or a folder (editable).
    url: str | None = None
    subdirectory: str | None = None
    commit: str | None = None
    revision: str | None = None
    build: str | None = None
    channel: str | None = None
    #: None where use leaves no trace, as with a package of shared libraries.
    imported: bool | None = False
    #: The path that was imported in place of this package.
    shadowed_by: str | None = None
    #: Imported files that differ from what was installed, with the hash of what ran.
    edited: dict[str, str] = {}

    @property
    def is_built_from_folder(self) -> bool:
        return self.origin == "local" and not re.search(
            r"\.(whl|zip|tgz|tar\.\w+)$", self.url or ""
        )


class Input(NamedTuple):
    """A file, or a folder with `files` files, that the run read before it wrote it."""

    path: str
    size: int
    #: None for a credential file, of which even a hash is not stored, and for a folder that was
    #: not fingerprinted.
    fingerprint: str | None = None
    files: int | None = None
    #: The fingerprint covers only parts of the content.
    sampled: bool = False
    #: The store holds the content: a file's under its fingerprint, a folder's through `manifest`.
    kept: bool = False
    manifest: str | None = None
    #: How it came to be known: seen being read, seen being listed and then read from, named in
    #: an argument, or declared by the user.
    via: Literal["read", "listed", "argument", "declared"] = "read"
    #: The run went on to write it, as with a checkpoint that it resumed from.
    rewritten: bool = False
    #: The Hugging Face repository and commit that it is a file of.
    revision: Revision | None = None
    #: Of a folder that was only listed: the fingerprint covers the names directly in it.
    names_only: bool = False
    #: Of a `.env` file: the names that are no secrets, which alone the fingerprint covers. A
    #: reader fills in the values that the run had in its variables.
    settings: dict[str, str | None] = {}
    #: Of a file or folder that is too large to be kept.
    version: Version | None = None
    #: Of such a folder: the object that lists its files.
    file_list: str | None = None
    #: Where the path led, if through a symbolic link.
    target: str | None = None
    #: Only native code, a shell or a child program read it. A reader works that out.
    is_native: bool = False
    #: A library's cache stood for it, so the run need not have opened it. A reader works that out.
    is_behind_cache: bool = False
    #: Of a saved folder: the files that `manifest` lists. A reader fills them in.
    saved_files: Manifest = {}
    #: Of a folder: what `file_list` has. It can be long, so a reader fills it in only at need.
    listed_files: FileList = {}

    @staticmethod
    def transient_fields() -> tuple[str, ...]:
        return "is_native", "is_behind_cache", "saved_files", "listed_files"

    @property
    def whole_hash(self) -> str | None:
        """The hash of all its content, if that is known."""
        if self.fingerprint is None or self.names_only or self.settings:
            return None
        if self.sampled:
            return self.version.hash if self.version else None
        return self.fingerprint

    @property
    def identity(self) -> str | None:
        """Equal for two inputs only if nothing on record tells them apart."""
        if self.fingerprint and self.sampled and self.version:
            return self.version.hash or self.version.stamp
        return self.fingerprint

    def match(self, other: "Input") -> Match:
        """How the content of the two compares, by the best evidence that both have."""
        have_same_fingerprint = self.fingerprint == other.fingerprint
        if not (self.sampled or other.sampled) or None in (self.fingerprint, other.fingerprint):
            return "same" if have_same_fingerprint else "changed"
        if self.whole_hash and other.whole_hash:
            return "same" if self.whole_hash == other.whole_hash else "changed"
        # A sample can be held against another sample, but not against a whole hash.
        if not have_same_fingerprint and (self.sampled == other.sampled or self.size != other.size):
            return "changed"
        if self.version and other.version:
            return self.version.match(other.version)
        return "same-samples" if have_same_fingerprint else "unproved"


class Output(NamedTuple):
    """A file, or a folder of many, that the run wrote first. `size` is as the run left it."""

    path: str
    size: int | None = None
    folder: bool = False
    #: Only a small file of settings outside the sources has one.
    fingerprint: str | None = None
    #: Of all the content as the run left it. None for a credential, or if there was no time.
    hash: str | None = None
    #: Of a file for which there was no time: what an Input would have as its fingerprint, and as
    #: its version's stamp.
    samples: str | None = None
    stamp: str | None = None
    #: Of a folder: the object that lists the files which the run wrote in it.
    file_list: str | None = None


class DerivedData(NamedTuple):
    """Data that a library computed from inputs and cached, under a `name` that is its key."""

    name: str
    #: Of samples of the content.
    fingerprint: str
    #: An earlier run computed it, maybe with other code.
    reused: bool = False


GpuVendor = Literal["nvidia", "amd", "intel"]


class Gpu(NamedTuple):
    name: str
    uuid: str | None = None
    memory_bytes: int | None = None
    capability: str | None = None
    pcie: str | None = None
    nvlinks: int = 0
    vendor: GpuVendor = "nvidia"
    #: Its place in CUDA's own order, the fastest first. Only a host with several models has it.
    cuda_index: int | None = None


class UsedGpu(NamedTuple):
    #: As the process numbered it: the 2 of `cuda:2`.
    number: int
    name: str
    uuid: str | None = None


class Machine(NamedTuple):
    host: str | None = None
    os: str | None = None
    kernel: str | None = None
    architecture: str | None = None
    libc: str | None = None
    cpu: str | None = None
    cpu_features: tuple[str, ...] = ()
    cpu_count: int | None = None
    #: How many cores the process may use.
    cpu_affinity: int | None = None
    memory_bytes: int | None = None
    container: str | None = None
    scheduler: str | None = None
    job_id: str | None = None
    gpus: tuple[Gpu, ...] = ()
    gpu_driver: str | None = None
    #: The newest CUDA that the driver supports.
    cuda_version: str | None = None
    interconnect: tuple[str, ...] = ()
    #: The container's image, and the `sha256:…` that names its content, where they can be known.
    image: str | None = None
    image_digest: str | None = None

    @property
    def image_reference(self) -> str | None:
        return "@".join(filter(None, (self.image, self.image_digest))) or None

    @property
    def container_text(self) -> str | None:
        """Such as `in docker, image lm:3`."""
        parts = (
            self.container and f"in {self.container}",
            self.image_reference and f"image {self.image_reference}",
        )
        return ", ".join(filter(None, parts)) or None


class Seed(NamedTuple):
    """`drawn` marks a seed that chance chose, because the user set none."""

    value: int | None
    drawn: bool
    #: Whether the run drew from this generator and never seeded it; None if that is not known.
    unseeded_use: bool | None = None
    despite_seeding: DespiteSeeding | None = None


class GeneratorState(NamedTuple):
    """A global random generator's state when it was imported or, if `midway`, at `samerun.start`.

    `state` is its 32-bit words, least significant byte first, in Base64.
    """

    name: str
    state: str
    midway: bool = False


class Program(NamedTuple):
    """A Python process that the command started, and the random state that it began with."""

    command: tuple[str, ...]
    generators: tuple[GeneratorState, ...] = ()
    rank: int = 0
    is_worker: bool = False
    #: False for pip, a compiler's worker and the like, which run no code of a source.
    runs_own_code: bool = True
    started: float = 0.0
    #: It stepped an optimizer, or wrapped a model.
    has_trained: bool = False
    #: None in a record from before system seeds were recorded.
    entropy: Entropy | None = None
    #: Its own and those of its workers, sorted.
    system_seeds: tuple[SystemSeed, ...] = ()
    given_seeds: tuple[GivenSeed, ...] = ()
    #: Its PYTHONHASHSEED. Each `samerun run` of a job draws its own.
    hash_seed: str | None = None
    #: Those that were given in the first worker of each of its loaders.
    worker_seeds: tuple[GivenSeed, ...] = ()

    def matches(self, command: tuple[str, ...], rank: int, is_worker: bool) -> bool:
        """Whether a process runs the same script in the same role. Its arguments may differ."""
        has_same_role = (self.rank, self.is_worker) == (rank, is_worker)
        return has_same_role and program_of(self.command) == program_of(command)


#: The `start_number` of a job of a sweep. Its command runs that job alone, and the job begins it.
JOB_START = -1


class Setup(NamedTuple):
    """All that a Trial needs to run a command again.

    Paths of inputs and outputs are relative to the project's root where they lie within it.
    """

    # What to run.
    command: tuple[str, ...] = ()
    cwd: str | None = None
    #: The file that was its standard input.
    stdin: str | None = None
    config: dict[str, Any] = {}
    #: Of a run in a notebook: all that its kernel had run by its end. The command runs these.
    cells: Cells = ()
    #: The one trial of an Optuna study that is to run, if not the whole command.
    job: Job | None = None

    # Where to run it.
    python: Python | None = None
    machine: Machine = Machine()
    #: For a job on several nodes, how many ranks each had, in the order of their lowest ranks.
    ranks_per_node: tuple[int, ...] = ()
    packages: tuple[Package, ...] = ()
    #: The manifest of each package whose installed files are in the store, by the package's name.
    installations: dict[str, str] = {}

    # Its code and data.
    sources: tuple[Source, ...] = ()
    #: Each source's files, by the source's path. A source whose list is lost has no entry.
    manifests: dict[str, Manifest] = {}
    #: The files of sources of which a manifest has only samples, by their absolute paths.
    large_files: dict[str, Version] = {}
    inputs: tuple[Input, ...] = ()
    #: Where the command writes. A Trial must not find today's files there.
    outputs: tuple[Output, ...] = ()
    #: Folders near the project's root, and folders that it wrote in, that were there at its start.
    folders: tuple[str, ...] = ()
    output_folders: tuple[str, ...] = ()
    #: When it was recorded. A file that is newer cannot have been among its data.
    time: float | None = None

    # Environment variables.
    #: As the training process found them when it started.
    variables: dict[str, str] = {}
    #: Those that the command itself, a shell script say, had changed by then: their values at
    #: launch, None for unset.
    launch_variables: dict[str, str | None] = {}
    #: What the training process set, or unset, while it ran.
    later_variables: dict[str, str | None] = {}
    #: In the record of a Trial, the names of those that samerun set to isolate it.
    sandbox_variables: tuple[str, ...] = ()
    #: It found the project's files that are on no record, if they last changed before this time.
    unread_files_before: float | None = None

    # Random state.
    seeds: dict[str, Seed] = {}
    #: The main process comes first.
    programs: tuple[Program, ...] = ()
    #: Seeds to use in the place of those that the program gives, by `chance.pin_of` their lines.
    pinned_seeds: dict[str, str] = {}
    #: The order of each folder that it listed, by the folder's absolute path.
    listings: dict[str, Listing] = {}

    # How it is recorded.
    scrape: tuple[str, ...] = ()
    fingerprint_every: int | None = None
    #: Which call of `samerun.start` begins the run; 0 if the command's start does, or `JOB_START`.
    #: In a notebook, the calls are counted within the cell that begins the run.
    start_number: int = 0
    #: Its Optuna trials are runs of their own, and what they measure is no part of this one.
    has_jobs: bool = False

    # What it was seen to use.
    #: Absolute paths of the files that were run, imported or opened.
    used: frozenset[str] = frozenset()
    #: Whether imports and reads were watched. If not, absence from `used` proves nothing.
    watched: bool = False
    #: Whether the reads of native code, shells and child programs were watched too.
    watched_native: bool = False
    modules: tuple[str, ...] = ()
    #: By its name.
    derived: dict[str, DerivedData] = {}
    flops: Flops | None = None
    torch: TorchSettings | None = None
    #: On one node. None if that is not known.
    used_gpus: tuple[UsedGpu, ...] | None = None
    #: Those of JAX, Keras and the like, by the library's name.
    library_settings: dict[str, dict[str, Any]] = {}

    @property
    def project(self) -> Source | None:
        return next((source for source in self.sources if source.role == "project"), None)

    @property
    def has_entropy(self) -> bool:
        """Whether the seeds that it took from the system, and its listings, are on record."""
        return any(program.entropy for program in self.programs)

    def absolute(self, path: str) -> str:
        """The absolute path of an input or output."""
        return absolute(path, self.project.path if self.project else "/")


def canonical_name(name: str) -> str:
    """A distribution's name in the one spelling of PEP 503."""
    return re.sub(r"[-_.]+", "-", name).lower()


def packages_by_name(packages: Iterable[Package]) -> dict[str, Package]:
    """Each package under its canonical name.

    To conda, `typing-extensions` and `typing_extensions` are two packages. The one that Python
    knows gets the name, and the other is listed as `typing-extensions (conda)`.
    """
    found: dict[str, Package] = {}
    for package in packages:
        name = canonical_name(package.name)
        if rival := found.get(name):
            package, other = sorted((package, rival), key=_claim_to_a_name)
            found[f"{other.name} ({other.origin})"] = other
        found[name] = package
    return found


def versions_by_name(packages: Iterable[Package]) -> dict[str, str]:
    return {name: package.version for name, package in packages_by_name(packages).items()}


def _claim_to_a_name(package: Package) -> tuple[bool, bool, str]:
    return package.origin == "conda", package.imported is None, package.name


def flat_config(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested values under dotted keys."""
    flat = {}
    for key, value in config.items():
        is_nested = isinstance(value, dict) and value
        flat.update(flat_config(value, f"{prefix}{key}.") if is_nested else {prefix + key: value})
    return flat


def updated(values: Mapping[str, _T], new: Mapping[str, _T | None]) -> dict[str, _T]:
    """A part of a Setup with changes. A new value of None removes the name."""
    return {name: value for name, value in {**values, **new}.items() if value is not None}
