"""The states through which a cause went on its way from GOOD to BAD."""

import abc
import functools
from typing import Any, NamedTuple

from ....analysis.changes.kinds.files import files_of
from ....analysis.changes.kinds.packages import packages_of
from ....model.change import Commit, Edits, SetupPart
from ....model.errors import SamerunError
from ....model.manifest import File
from ...search.space import SearchSpace, Variant


class Stop(NamedTuple):
    """What leads to one state from the state before: a release, a commit, or neither."""

    name: str
    #: Its subject is left out.
    commit: Commit | None = None


class Line(abc.ABC):
    """State 0 is `before`, and the last is `after`. `stops[n - 1]` leads to state n."""

    #: What its stops are, for people.
    noun: str

    def __init__(
        self, space: SearchSpace, name: str, ends: tuple[Variant, Variant], stops: list[Stop]
    ) -> None:
        self._space, self.name, self.stops = space, name, stops
        self._before, self._after = ends
        self._recorded = {**files_of(space.good), **packages_of(space.good)}
        self.state = functools.cache(self._state)

    def _state(self, index: int) -> Variant:
        if index in (0, len(self.stops)):
            return self._after if index else self._before
        stop = self.stops[index - 1]
        label = f"{self.name} at {stop.name[:10]}" if stop.commit else f"{self.name} {stop.name}"
        try:
            return self.labelled(self._blend(index), label)
        except SamerunError as error:
            return Variant({}, label, self._space.redactor.text(str(error)))

    @abc.abstractmethod
    def _blend(self, index: int) -> Edits:
        """Of a state between the ends. Raises if there can be no such state."""

    def labelled(self, edits: Edits, label: str) -> Variant:
        """What is as in GOOD is left out, so that one Setup has one Trial."""
        unlike = (
            s
            for s in edits
            if s.kind not in ("file", "package") or not are_alike(edits[s], self._recorded.get(s))
        )
        return Variant({slot: edits[slot] for slot in unlike}, label)

    def value(self, state: Variant, slot: SetupPart) -> Any:
        return state.edits.get(slot, self._recorded.get(slot))


def are_alike(a: object, b: object) -> bool:
    """Of two values of a part. A file from git has another mode than the user's umask gave it."""
    return a.has_content_of(b) if isinstance(a, File) and isinstance(b, File) else a == b
