"""How two runs differ: Changes between their Setups, and a verdict on their Results."""

from typing import Any, Literal, NamedTuple

from .gap import Gap
from .metrics import Evidence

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
Verdict = Literal["identical", "close", "diverged", "unverified"]

#: The relative difference up to which two Results are close.
DEFAULT_RTOL = 1e-6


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


class Divergence(NamedTuple):
    """The first point at which two Results differ. `a` or `b` is None if that run lacks it."""

    metric: str | None = None
    step: float | None = None
    a: float | None = None
    b: float | None = None
    parameter: str | None = None
    optimizer_step: int | None = None
    last_equal_optimizer_step: int | None = None


class Judgement(NamedTuple):
    """A verdict on two Results, and what it rests on."""

    verdict: Verdict
    evidence: tuple[Evidence, ...] = ()
    divergence: Divergence | None = None
    #: The last value on each side of every metric that was compared.
    last: tuple[tuple[str, float, float], ...] = ()
    points: int = 0
    gaps: tuple[Gap, ...] = ()
    #: How many fingerprints were compared.
    fingerprints: int = 0
