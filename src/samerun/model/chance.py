"""The seeds of a program: those that it chose, and those that it left to the system.

A `site` names a place in the code without its line number, so that it outlasts most edits.
A `location` is for people: a file, relative to its source, and a line.
"""

import binascii
import struct
from collections.abc import Sequence

from .named_tuple import NamedTuple

#: A site within an Optuna trial ends so.
IN_A_JOB = " in a job"
#: In a Trial, this variable's number is added to each seed that the program gives.
SEED_OFFSET = "SAMERUN_SEED_OFFSET"


class Entropy(NamedTuple):
    """The random number, in hex, from which all system seeds of a program and its workers follow.

    It was drawn as the process started or, if `midway`, at `samerun.start` or on becoming a rank.
    """

    value: str
    midway: bool = False


class SystemSeed(NamedTuple):
    """A line that asked the system for a seed, once or many times."""

    site: str
    location: str
    #: `random`, `numpy`, `torch` or `webdataset`.
    library: str
    #: The `Entropy` of the program that ran the line, itself or in a worker.
    program: str
    #: What its seeds follow from. That is `program`, except in a Trial that mixes two runs.
    entropy: str
    #: The installed package that asked on the line's behalf.
    package: str | None = None
    #: A given seed took its place at once, as it does within `RandomState(0)`.
    was_replaced: bool = False

    @property
    def is_likely_for_ids(self) -> bool:
        """Libraries make a `Random` for names and ids."""
        return self.library == "random" and self.package is not None


class GivenSeed(NamedTuple):
    """The first seed that a line passed to `call`: a number, or a short hash of anything else."""

    site: str
    location: str
    call: str
    value: str
    #: If the line ran in a `DataLoader`'s worker, the `Entropy` of that worker's program.
    program: str | None = None


def pin_of(rank: int, location: str) -> str:
    """The key of a line in `Setup.pinned_seeds`."""
    return f"{location} on rank {rank}"


def state_as_text(words: Sequence[int]) -> str:
    """A generator's state, as `GeneratorState` holds it."""
    return binascii.b2a_base64(pack_words(words), newline=False).decode()


def state_from_text(state: str) -> tuple[int, ...]:
    return unpack_words(binascii.a2b_base64(state))


def pack_words(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def unpack_words(state: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(state) // 4}I", state)
