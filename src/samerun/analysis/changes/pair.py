"""Two attempts side by side, and the questions that every kind of Change asks of them."""

import enum
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from ...model.change import Change, Kind
from ...model.manifest import File
from ...model.paths import absolute, is_within
from ...model.run import Attempt
from ...model.setup import Source
from ..used_code import UsedCode

T = TypeVar("T")

OUTPUT_PATH = "an output path"
LAUNCHERS = "a launcher connects its processes with it"

#: The text of a file of side 0 or 1, given its absolute path; None if it is not text or not there.
ReadText = Callable[[int, str, File], str | None]


class Suspicion(enum.IntEnum):
    """How likely a suspect is to be the cause. It only orders them."""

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


Ranked = tuple[Suspicion, Change]


class Pair(NamedTuple):
    a: Attempt
    b: Attempt
    read_text: ReadText = lambda *_: None
    #: That of either side, where it is at hand.
    code: tuple[UsedCode, ...] = ()

    @property
    def sides(self) -> tuple[Attempt, Attempt]:
        return self.a, self.b

    @property
    def watched(self) -> bool:
        """Whether it means anything that neither run was seen to use something."""
        return self.a.setup.watched and self.b.setup.watched

    def names_variable(self, name: str) -> bool:
        return any(code.names_variable(name) for code in self.code)

    def are_in_output_names(self, *values: Any) -> bool:
        """Whether each run put a setting's value into the path of an output."""
        return all(
            isinstance(value, str)
            and len(value) > 1
            and any(value in o.path for o in side.setup.outputs)
            for side, value in zip(self.sides, values, strict=True)
        )

    def are_output_paths(self, *values: Any) -> bool:
        """Whether a setting's two values only say where each run was to write."""
        given = [(side, v) for side, v in zip(self.sides, values, strict=True) if v is not None]
        return all(isinstance(value, str) and _is_output_path(side, value) for side, value in given)


def change(
    kind: Kind, name: str, a: Any, b: Any, cleared: str | None = None, **more: Any
) -> Change:
    return Change(kind, name, a, b, suspect=cleared is None, cleared=cleared, **more)


def differing(a: Mapping[str, T], b: Mapping[str, T]) -> Iterator[tuple[str, T | None, T | None]]:
    for name in sorted({*a, *b}):
        if a.get(name) != b.get(name):
            yield name, a.get(name), b.get(name)


def paired_sources(a: Attempt, b: Attempt) -> list[tuple[Source | None, Source | None]]:
    """Sources match by role and name, except that a project or a lone folder may be renamed."""
    keyed = [
        {(s.role, "" if s.role == "project" else s.name): s for s in side.setup.sources}
        for side in (a, b)
    ]
    lone = [
        [key for key in own if key not in other and key[0] == "path"]
        for own, other in (keyed, keyed[::-1])
    ]
    if len(lone[0]) == len(lone[1]) == 1:
        keyed[1][lone[0][0]] = keyed[1].pop(lone[1][0])
    return [(keyed[0].get(key), keyed[1].get(key)) for key in {**keyed[0], **keyed[1]}]


def _is_output_path(attempt: Attempt, value: str) -> bool:
    path = absolute(value, attempt.setup.cwd or "/")
    written = any(
        is_within(attempt.setup.absolute(output.path), path) for output in attempt.setup.outputs
    )
    return bool(value) and written and not any(is_within(used, path) for used in attempt.setup.used)
