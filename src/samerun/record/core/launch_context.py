"""What `samerun run` tells the processes beneath it, through their variables."""

import json
import os
from collections.abc import Mapping

from ...model.named_tuple import NamedTuple

RECORDER_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
#: Holds only a `sitecustomize.py`, which every Python on whose path it lies imports at start.
BOOT_FOLDER = os.path.join(RECORDER_FOLDER, "boot")

LAUNCH = "SAMERUN_LAUNCH"
BOOT = "SAMERUN_BOOT"
CHANNEL = "SAMERUN_CHANNEL"
#: For the preloaded library: the folder to log to, and the hash seed to give to each Python.
FILE_LOG = "SAMERUN_FILE_LOG"
HASH_SEED = "SAMERUN_HASH_SEED"
LIBRARY_NAME = "libsamerun-{}.so"
#: Set by `samerun.start`, and heeded only by the workers that `multiprocessing` spawns.
PARENT = "SAMERUN_PARENT"
#: The value of `LAUNCH` when the store cannot be written, and the user has been told so.
OFF = "off"


#: The keys under which two fields are encoded. Processes of different versions may share them.
_KEYS = {"sandbox_file": "stage", "slot": "seat"}


class LaunchContext(NamedTuple):
    attempt: str
    project: str
    started: float
    pid_space: str
    drew_hash_seed: bool = False
    #: In a Trial, the file that holds its `SandboxSpec`.
    sandbox_file: str | None = None
    fingerprint_every: int | None = None
    scrape: tuple[str, ...] = ()
    #: The key of the job that the process which set this has joined, and its slot in that job.
    job: str | None = None
    slot: int = 0

    def dumps(self) -> str:
        return json.dumps({_KEYS.get(name, name): value for name, value in self._asdict().items()})

    @classmethod
    def from_variable(cls, name: str) -> "LaunchContext | None":
        try:
            data = json.loads(os.environ[name])
            keys = {field: _KEYS.get(field, field) for field in cls._fields}
            found = cls(**{field: data[key] for field, key in keys.items() if key in data})
            return found._replace(scrape=tuple(found.scrape))
        except (KeyError, TypeError, ValueError):
            return None


def with_preloaded_recorder(
    variables: Mapping[str, str], context: LaunchContext, channel: str, library: str, log: str
) -> dict[str, str]:
    """The variables that make every process of a command load the library.

    The library hides them from shells, and gives PYTHONPATH and a drawn hash seed to each Python
    for just as long as that takes to start. A script sees none of it.
    """
    own = variables.get("LD_PRELOAD")
    added = {LAUNCH: context.dumps(), BOOT: BOOT_FOLDER, CHANNEL: channel, FILE_LOG: log}
    added = {**variables, **added, "LD_PRELOAD": library if own is None else f"{own}:{library}"}
    if context.drew_hash_seed:
        added[HASH_SEED] = added.pop("PYTHONHASHSEED")
    return added


def with_recorder(
    variables: Mapping[str, str], context: LaunchContext, channel: str
) -> dict[str, str]:
    """Without the library, the variables that make every Python process load the recorder.

    If PYTHONPATH was empty, the boot folder's entry ends in a slash to say so. A script's
    `$PYTHONPATH:src` would then have had an empty entry, which means the working directory, and the
    shim puts that in the boot folder's place.
    """
    own = variables.get("PYTHONPATH")
    boot = BOOT_FOLDER if own else f"{BOOT_FOLDER}/"
    added = {LAUNCH: context.dumps(), BOOT: boot, CHANNEL: channel, FILE_LOG: ""}
    return {**variables, **added, "PYTHONPATH": f"{boot}{os.pathsep}{own}" if own else boot}


def names_the_library(preload: str) -> bool:
    """Whether a value of `LD_PRELOAD` has samerun's library, of any version."""
    return "/" + LIBRARY_NAME.partition("{")[0] in preload


def without_recorder(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables as they would be without samerun."""
    ours = (LAUNCH, BOOT, CHANNEL, PARENT, FILE_LOG, HASH_SEED)
    plain = {name: value for name, value in variables.items() if name not in ours}
    if names_the_library(preload := plain.get("LD_PRELOAD", "")):
        others = [entry for entry in preload.split(":") if not names_the_library(entry)]
        plain["LD_PRELOAD"] = ":".join(others)
        if not others:
            del plain["LD_PRELOAD"]
    entries = plain.get("PYTHONPATH", "").split(os.pathsep)
    if (boot := variables.get(BOOT)) in entries:
        kept = ("" if e == boot else e for e in entries if e != boot or e.endswith("/"))
        plain["PYTHONPATH"] = os.pathsep.join(kept)
        if entries == [boot]:
            del plain["PYTHONPATH"]
    return plain
