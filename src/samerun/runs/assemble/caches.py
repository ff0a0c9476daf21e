"""Puts the data behind a library's cache in its place, so that cold and warm runs read alike."""

from ...model.events import Event, LibraryCache
from ...model.hf_cache import revision_of
from ...model.paths import innermost, is_within
from ...model.setup import Input, Output


def behind_caches(
    inputs: list[Input], outputs: list[Output], events: list[Event]
) -> tuple[list[Input], list[Output]]:
    """The inputs and outputs, less a cache's own files and the downloads that it was made from."""
    caches = [event for event in events if isinstance(event, LibraryCache)]
    if not caches:
        return inputs, outputs
    folders = {cache.path for cache in caches}
    revisions = {source: cache.revision for cache in caches for source in cache.sources}
    prepared = set(filter(None, revisions.values()))

    remaining = []
    for item in inputs:
        source, cache = innermost(item.path, revisions), innermost(item.path, folders)
        if source and (cache is None or is_within(source, cache)):
            remaining.append(item._replace(revision=revisions[source], is_behind_cache=True))
        elif item.via == "declared" or not (cache or revision_of(item.path) in prepared):
            remaining.append(item)
    return remaining, [output for output in outputs if not innermost(output.path, folders)]
