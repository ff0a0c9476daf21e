"""How two Setups differ."""

import enum
from collections.abc import Mapping
from typing import Any

from .named_tuple import NamedTuple


class Suspicion(enum.IntEnum):
    """How likely a suspect is to be the cause, likeliest first. It only orders the suspects."""

    #: A generator that was drawn from and never seeded.
    UNSEEDED = enum.auto()
    #: Data that both runs read.
    DATA = enum.auto()
    #: Code that ran, or a setting that it is known to use.
    USED = enum.auto()
    #: A package that was imported, or something that is known to change numbers.
    NUMERIC = enum.auto()
    #: Nothing speaks for it or against it.
    UNKNOWN = enum.auto()
    #: It seems only to name the run, or to say what is printed.
    REPORTING = enum.auto()
    #: Comments and layout.
    COSMETIC = enum.auto()
    #: A file that was not opened, and seems to be the output of a third run.
    LEFT_OVER = enum.auto()


class SetupPart(NamedTuple):
    """One part of a Setup, such as a package. A file or input is named by its absolute path."""

    kind: str
    name: str


#: New values for parts of a Setup. None removes the part.
Edits = Mapping[SetupPart, Any]


class Commit(NamedTuple):
    """`undone` marks a commit that A has and B lacks."""

    hash: str
    subject: str
    undone: bool = False


class History(NamedTuple):
    """How a source or git dependency moved. `commits` is empty where they are not at hand."""

    name: str
    a: str
    b: str
    commits: tuple[Commit, ...] = ()
    #: There are more commits than are listed.
    cut: bool = False


class Change(NamedTuple):
    """One difference between Setups A and B. `a` or `b` is None where that side has no such thing.

    A Change is a suspect unless there is evidence against it, which `cleared` then gives.
    """

    #: Such as `file` or `package`. The files in `analysis/changes/kinds` find them.
    kind: str
    name: str
    a: Any
    b: Any
    suspect: bool = True
    cleared: str | None = None
    #: A few words on what changed, where `a` and `b` do not say it.
    detail: str | None = None
    #: Differences that follow from this one, and are no causes of their own.
    effects: tuple["Change", ...] = ()
    #: Of an input that recorded runs wrote: their ids, and the suspects between those two runs.
    written_by: tuple[str, ...] = ()
    upstream: tuple["Change", ...] = ()
    patch: str | None = None
    #: An edit of comments or layout. It explains nothing, unless a program reads its own text.
    cosmetic: bool = False
    suspicion: Suspicion = Suspicion.USED
    #: What to replace in Setup A to apply the Change. Empty if it cannot be applied, as with a GPU.
    edits: Edits = {}

    @staticmethod
    def transient_fields() -> tuple[str, ...]:
        return "suspicion", "edits"

    @property
    def all_edits(self) -> Edits:
        """Its own edits, and those of its effects."""
        return {k: v for change in (*self.effects, self) for k, v in change.edits.items()}

    @property
    def could_explain(self) -> bool:
        return self.suspect and not self.cosmetic
