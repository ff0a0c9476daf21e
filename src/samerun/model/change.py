"""How two Setups differ."""

from typing import Any, Literal, NamedTuple

Kind = Literal[
    "file",
    "package",
    "variable",
    "argument",
    "config",
    "input",
    "seed",
    "python",
    "machine",
    "torch",
    "ddp",
    "ranks",
]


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

    kind: Kind
    name: str
    a: Any
    b: Any
    suspect: bool = True
    cleared: str | None = None
    #: A few words on what changed, where `a` and `b` do not say it.
    detail: str | None = None
    #: Differences that follow from this one, and are no causes of their own.
    effects: tuple["Change", ...] = ()
    patch: str | None = None
    #: An edit of comments or layout. It explains nothing, unless a program reads its own text.
    cosmetic: bool = False

    @property
    def could_explain(self) -> bool:
        return self.suspect and not self.cosmetic
