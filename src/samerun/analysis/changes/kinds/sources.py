"""A folder of code that only one of the runs had. It is shown as a file whose name ends in `/`."""

from collections.abc import Iterator, Mapping

from ....model.change import Change, Edits, SetupPart
from ....model.manifest import Manifest
from ....model.setup import Setup, Source, updated
from ..pair import SetupPair, change
from ..relocation import paired_sources
from . import ChangeKind


def find(pair: SetupPair) -> Iterator[Change]:
    for a, b in paired_sources(pair.a, pair.b):
        # An editable source comes and goes with its package.
        if not (a and b) and (source := a or b) and source.role == "path":
            yield change(
                "file",
                f"{source.name}/",
                a and a.content_hash,
                b and b.content_hash,
                detail=f"{source.path}, a folder of code that only {'A' if a else 'B'} used",
                edits=edits_for(pair, a, b),
            )


def edits_for(pair: SetupPair, old: Source | None, new: Source | None) -> Edits:
    """Those that add the source that only B has, or remove the one that only A has."""
    if new and new.path in pair.b.manifests:
        moved = pair.moved_to_a(new)
        return {SetupPart("source", moved.path): (moved, pair.b.manifests[new.path])}
    if old and all(source.path != old.path for source in pair.moved_to_a(pair.b.sources)):
        return {SetupPart("source", old.path): None}
    return {}


def apply(setup: Setup, values: Mapping[str, tuple[Source, Manifest] | None]) -> Setup:
    sources = {source.path: source for source in setup.sources}
    sources = updated(sources, {root: new and new[0] for root, new in values.items()})
    manifests = updated(setup.manifests, {root: new and new[1] for root, new in values.items()})
    return setup._replace(sources=tuple(sources.values()), manifests=manifests)


KIND = ChangeKind("source", find, apply=apply, position=20)
