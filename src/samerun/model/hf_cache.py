"""What a path in the Hugging Face cache says: `…/models--ORG--NAME/snapshots/COMMIT/FILE`."""

import re

from .named_tuple import NamedTuple

_CACHED = (
    r"/(?P<kind>model|dataset|space)s--(?P<name>[^/]+)/"
    r"(?:snapshots/(?P<commit>[0-9a-f]{40})|snapshots|blobs|refs|trees|\.no_exist)(?:/|$)"
)


class Revision(NamedTuple):
    #: Such as `hf://distilbert/distilgpt2`, or `hf://datasets/stanfordnlp/imdb`.
    repository: str
    commit: str


def is_in_hub_cache(path: str) -> bool:
    return "s--" in path and re.search(_CACHED, path) is not None


def revision_of(path: str) -> Revision | None:
    """The revision that a file belongs to. None for the cache's metadata, and outside the cache."""
    match = re.search(_CACHED, path) if "s--" in path else None
    if match is None or match["commit"] is None:
        return None
    kind = "" if match["kind"] == "model" else f"{match['kind']}s/"
    return Revision(f"hf://{kind}{match['name'].replace('--', '/')}", match["commit"])
