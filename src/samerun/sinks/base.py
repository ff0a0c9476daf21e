"""What every sink is given."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from ..model.named_tuple import NamedTuple
from ..text.ansi import printable

#: All that samerun adds to a tracker's run is named so.
PREFIX = "samerun/"


class Row(NamedTuple):
    step: float
    time_s: float
    values: dict[str, float]


class Provenance(NamedTuple):
    """Where a run came from. It is read from the record, so it holds no secret."""

    #: `id`, and where known `name`, `commit`, `dirty`, `content_hash`, `gpu` and `interconnect`.
    tags: dict[str, str]
    #: Two Markdown tables.
    config: str
    sources: str
    #: The lines of a requirements file.
    packages: tuple[str, ...]

    def paragraphs(self) -> Iterator[str]:
        """The provenance as text for a log."""
        yield printable("Run: " + ", ".join(f"{name} {tag}" for name, tag in self.tags.items()))
        yield f"Config:\n{self.config}"
        yield f"Sources:\n{self.sources}"
        yield "\n".join(("Packages:", *self.packages))


class Sink(Protocol):
    """Any method may raise. A sink does not own its tracker's run, and never ends it."""

    name: str

    def describe(self, provenance: Provenance) -> None:
        """Store the provenance. It is called again if that changes."""

    def write(self, rows: Sequence[Row]) -> None: ...

    def flush(self) -> None: ...
