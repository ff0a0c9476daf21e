"""The numbers of a Result."""

from array import array
from collections.abc import Iterator, MutableSequence, Sequence
from typing import Literal

from .named_tuple import NamedTuple

Evidence = Literal["printed", "logged", "weights", "outputs"]

#: Past this, a float no longer holds every whole number.
MAX_EXACT_FLOAT = 2**53


def float_if_lossless(value: float) -> float:
    """The value as a float, unless it is an int that a float might round, like a FLOP count."""
    return value if type(value) is int and abs(value) > MAX_EXACT_FLOAT else float(value)


class Summary(NamedTuple):
    """What `ls` and `show` say of a metric. `step` is that of the last point."""

    count: int  # type: ignore[assignment]
    last: float
    step: float | None = None
    evidence: Evidence = "logged"


class Series:
    """One metric's points in the order in which they came, at 16 bytes each."""

    __slots__ = (
        "appended_from",
        "evidence",
        "first_step",
        "folds",
        "has_named_folds",
        "is_deduplicated",
        "steps",
        "values",
        "writers",
    )

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.steps = array("d")
        #: It becomes a list once it must hold a whole number that is no float.
        self.values: MutableSequence[float] = array("d")
        #: The first step that the user gave. If there is none, the steps are a count from 0.
        self.first_step: float | None = None
        #: If several processes added to it at once, its steps are sorted, or its folds are named.
        self.writers = 1
        #: The fold, seed or task of each point, if it has those of several.
        self.folds: Sequence[float] | None = None
        #: Whether the script printed those numbers, so that they mean the same in another run.
        self.has_named_folds = False
        #: Ray left some of its printed lines out, by chance.
        self.is_deduplicated = False
        #: Where the last attempt's points begin, if their steps do not say where they belong.
        self.appended_from: int | None = None

    @property
    def unordered(self) -> bool:
        """Several workers added to it with no step, so the order is arbitrary."""
        return self.writers > 1 and self.first_step is None and not self.has_named_folds

    def add(self, step: float | None, value: float) -> None:
        if self.first_step is None:
            self.first_step = step
        self.steps.append(len(self.values) if step is None else step)
        if type(value) is int and abs(value) > MAX_EXACT_FLOAT:
            self.add_values([value])
        else:
            self.values.append(float(value))

    def add_values(self, values: Sequence[float]) -> None:
        """Append values. The caller appends their steps."""
        if isinstance(self.values, array) and not isinstance(values, array):
            self.values = list(self.values)
        self.values.extend(values)

    def first(self, count: int) -> "Series":
        """A copy of its first points."""
        part = self._part(slice(count))
        part.first_step = self.first_step
        return part

    def after(self, count: int) -> "Series":
        """A copy without its first points. Some must be left."""
        part = self._part(slice(count, None))
        part.first_step = None if self.first_step is None else part.steps[0]
        return part

    def in_order(self, indexes: Sequence[int]) -> "Series":
        """A copy that has those of its points, in that order."""
        copy = self._part(slice(0))
        for index in indexes:
            copy.add(None if self.first_step is None else self.steps[index], self.values[index])
        copy.folds = self.folds and array("d", map(self.folds.__getitem__, indexes))
        return copy

    def _part(self, points: slice) -> "Series":
        part = Series(self.evidence)
        part.steps, part.values = self.steps[points], self.values[points]
        part.writers, part.is_deduplicated = self.writers, self.is_deduplicated
        part.folds, part.has_named_folds = self.folds and self.folds[points], self.has_named_folds
        return part

    def value_bytes(self) -> bytes:
        """Equal only for values that are equal bit for bit."""
        values = self.values
        return values.tobytes() if isinstance(values, array) else repr(values).encode()

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[tuple[float, float]]:
        are_whole = all(map(float.is_integer, self.steps))  # Then no Python call is needed.
        steps = map(float.__trunc__ if are_whole else int_if_whole, self.steps)
        return zip(steps, self.values, strict=True)

    def summary(self) -> Summary:
        return Summary(len(self), self.values[-1], self.steps[-1], self.evidence)


class EvenSeries(Series):
    """A finished series whose steps are evenly spaced. The steps are listed only on demand."""

    __slots__ = ("_range",)

    def __init__(self, evidence: Evidence, steps: range) -> None:
        super().__init__(evidence)
        self._range = steps
        del self.steps

    def __getattr__(self, name: str) -> "array[float]":
        if name != "steps":
            raise AttributeError(name)
        self.steps = array("d", self._range)
        return self.steps

    def __iter__(self) -> Iterator[tuple[float, float]]:
        is_as_read = len(self) == len(self._range)
        return zip(self._range, self.values, strict=True) if is_as_read else super().__iter__()


def int_if_whole(step: float) -> float:
    """A step as the user gave it: 3, not 3.0."""
    return int(step) if float(step).is_integer() else step
