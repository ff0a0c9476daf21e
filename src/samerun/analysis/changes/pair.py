"""Two Setups side by side, and the questions that every kind of Change asks of them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ...model.change import Change
from ...model.manifest import File
from ...model.paths import absolute, is_within, path_and_parents
from ...model.result import Judgement
from ...model.run import PRESENT, Attempt
from ...model.setup import Setup
from ..used_code import UsedCode
from .relocation import moves_between, relocated

T = TypeVar("T")
OUTPUT_PATH = "an output path"
LAUNCHERS = "a launcher or a library connects its own parts with it"
#: The text of a file of side 0 or 1, given its absolute path; None if it is not text or not there.
ReadText = Callable[[int, str, File], str | None]


@dataclasses.dataclass(frozen=True)
class SetupPair:
    """All but `a` and `b` is evidence, by which Changes are described, cleared and ordered."""

    a: Setup
    b: Setup
    #: The records of the two, if they were run.
    attempts: tuple[Attempt, ...] = ()
    #: How their Results compare.
    judgement: Judgement = dataclasses.field(default=Judgement("unverified"))
    #: The code that either side ran, where it is at hand.
    code: tuple[UsedCode, ...] = ()
    read_text: ReadText = dataclasses.field(default=lambda *_: None)
    #: Takes the secrets out of a text that is to be shown.
    mask: Callable[[str], str] = str

    @classmethod
    def of(cls, a: Attempt, b: Attempt, **evidence: Any) -> "SetupPair":
        return cls(a.setup, b.setup, (a, b), **evidence)

    @property
    def sides(self) -> tuple[Setup, Setup]:
        return self.a, self.b

    @property
    def is_now(self) -> bool:
        """Whether B is the present, as in `samerun diff RUN now`, and so has not run."""
        return any(attempt.number == PRESENT for attempt in self.attempts)

    @property
    def has_ranks(self) -> bool:
        return any(attempt.ranks for attempt in self.attempts)

    @property
    def watched(self) -> bool:
        """Whether both runs' reads were tracked, so that what was not seen was not used."""
        return self.a.watched and self.b.watched

    @functools.cached_property
    def _moves(self) -> dict[str, str]:
        return moves_between(self.b, self.a)

    def moved_to_a(self, value: T) -> T:
        """A value of B, with the paths of B's sources and environment replaced by A's."""
        return relocated(value, self._moves)

    def names_variable(self, name: str) -> bool:
        return any(code.names_variable(name) for code in self.code)

    def are_in_output_names(self, *values: Any) -> bool:
        """Whether each run put a setting's value into the path of an output."""
        return all(
            isinstance(value, str) and len(value) > 1 and any(value in o.path for o in side.outputs)
            for side, value in zip(self.sides, values, strict=True)
        )

    def are_output_paths(self, *values: Any) -> bool:
        """Whether a setting's two values only say where each run was to write."""
        given = [(side, v) for side, v in zip(self.sides, values, strict=True) if v is not None]
        return all(isinstance(value, str) and _is_output_path(side, value) for side, value in given)


def change(kind: str, name: str, a: Any, b: Any, cleared: str | None = None, **more: Any) -> Change:
    """A suspect, unless `cleared` gives the evidence against it."""
    return Change(kind, name, a, b, suspect=cleared is None, cleared=cleared, **more)


def differing(a: Mapping[str, T], b: Mapping[str, T]) -> Iterator[tuple[str, T | None, T | None]]:
    for name in sorted({*a, *b}):
        if a.get(name) != b.get(name):
            yield name, a.get(name), b.get(name)


def _is_output_path(setup: Setup, value: str) -> bool:
    """It may also lie unused among the outputs, as the `logging_dir` of a Trainer does."""
    if not value:
        return False
    cwd = setup.cwd or "/"
    path = absolute(value, cwd)
    outputs = [setup.absolute(output.path) for output in setup.outputs]
    if _holds_any(path, outputs):
        return not _holds_any(path, setup.used)
    if not setup.watched_native or "/" not in value:
        return False
    read = {*setup.used, *(setup.absolute(item.path) for item in setup.inputs)}
    if not read.isdisjoint(path_and_parents(path)):
        return False
    around = (folder for folder in path_and_parents(path) if not is_within(cwd, folder))
    nearest = next((folder for folder in around if _holds_any(folder, outputs)), None)
    return nearest is not None and not _holds_any(nearest, read)


def _holds_any(folder: str, paths: Iterable[str]) -> bool:
    return any(is_within(path, folder) for path in paths)
