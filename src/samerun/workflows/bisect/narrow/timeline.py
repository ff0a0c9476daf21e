"""The states through which a cause went on its way from GOOD to BAD."""

import abc
import functools
from typing import Any, NamedTuple

from ....analysis.mixing.slots import Blend, Slot, essence, values_of
from ....model.change import Commit
from ....model.errors import SamerunError
from ...search.space import SearchSpace, State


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
        self, subject: SearchSpace, name: str, ends: tuple[State, State], stops: list[Stop]
    ) -> None:
        self._subject, self.name, self.stops = subject, name, stops
        self._before, self._after = ends
        self._recorded = values_of(subject.good)
        self.state = functools.cache(self._state)

    def _state(self, index: int) -> State:
        if index in (0, len(self.stops)):
            return self._after if index else self._before
        stop = self.stops[index - 1]
        label = f"{self.name} at {stop.name[:10]}" if stop.commit else f"{self.name} {stop.name}"
        try:
            return self.labelled(self._blend(index), label)
        except SamerunError as error:
            return State({}, label, self._subject.redactor.text(str(error)))

    @abc.abstractmethod
    def _blend(self, index: int) -> Blend:
        """Of a state between the ends. Raises if there can be no such state."""

    def labelled(self, blend: Blend, label: str) -> State:
        """What is as in GOOD is left out, so that one Setup has one Trial."""
        unlike = (s for s in blend if essence(s, blend[s]) != essence(s, self._recorded.get(s)))
        return State({slot: blend[slot] for slot in unlike}, label)

    def value(self, state: State, slot: Slot) -> Any:
        return state.blend.get(slot, self._recorded.get(slot))
