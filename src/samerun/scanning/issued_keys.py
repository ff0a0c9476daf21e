"""The keys of several hundred services, by the rules of the Kingfisher library.

Only its matching is used, which needs no network. No key is ever tried at its service.
"""

import functools
import os
import re
from typing import TYPE_CHECKING

from ..model.setup import REDACTED
from ..store.cache.index import index_folder

if TYPE_CHECKING:
    import kingfisher_sdk

#: A run of characters that is no word or number. Text without one holds no key, so the rules,
#: which take a second to load, are not needed for it.
_RANDOM = re.compile(
    rb"(?<![A-Za-z\d])(?=[A-Za-z\d]{12})(?:[A-Za-z]+\d|\d+[A-Za-z]|[A-Za-z]*[a-z][A-Z]{2})"
)
#: Many rules want a space or a quote around a key. In a message it may touch these instead.
_PUNCTUATION = re.compile(rb"\x1b\[[\d;]*m|[()\[\]{}<>,&|!?]|[.:](?!\S)")


def has_key(content: bytes) -> bool:
    return bool(_find_keys(content))


def mask_keys(text: str) -> str:
    content = text.encode("utf-8", "surrogatepass")
    keys = sorted(_find_keys(content), key=len, reverse=True)
    for key in keys:
        content = content.replace(key, REDACTED.encode())
    return content.decode("utf-8", "surrogatepass") if keys else text


def _find_keys(content: bytes) -> set[bytes]:
    """Each key as the content spells it, which may be in Base64."""
    if not _RANDOM.search(content):
        return set()
    return {
        content[found.location["start_offset"] : found.location["end_offset"]]
        if found.is_base64_encoded
        else found.secret.encode()
        for view in {content, _PUNCTUATION.sub(lambda mark: b" " * len(mark[0]), content)}
        for found in _kingfisher().scan(view)
        if found.visible and REDACTED not in found.secret
    }


@functools.cache
def _kingfisher() -> "kingfisher_sdk.Scanner":
    import kingfisher_sdk

    cache = index_folder()
    folder = os.path.realpath(os.path.join(cache, "key-rules")) if cache else None
    return kingfisher_sdk.Scanner(kingfisher_sdk.Rules(cache=bool(folder), cache_dir=folder))
