"""The order in which the system listed a folder."""

import binascii
import hashlib
import os
from collections.abc import Iterable, Sequence

from .named_tuple import NamedTuple

#: Six bytes of a hash in Base64, with "_" for "/", so that no part of an order looks like a path.
_KEY_LENGTH = 8


class Listing(NamedTuple):
    """`digest` covers all the names, in their order."""

    path: str
    digest: str
    #: The key of each name, joined in their order; None if there was no room for them.
    order: str | None = None
    #: The lines that listed it, as `data.py:7`, or as `data.py:7 (torchvision)` if a package did.
    callers: tuple[str, ...] = ()

    @property
    def keys(self) -> list[str]:
        order = self.order or ""
        return [order[start : start + _KEY_LENGTH] for start in range(0, len(order), _KEY_LENGTH)]

    def has_order_of(self, other: "Listing") -> bool:
        """Whether the names that both have are known to come in the same order."""
        if self.digest == other.digest or self.order is None or other.order is None:
            return self.digest == other.digest
        return _among(self.keys, other.keys) == _among(other.keys, self.keys)

    def with_names_of(self, other: "Listing") -> "Listing":
        """Each name that only `other` has is added, after the name that it follows there."""
        if self.order is None or self.digest == other.digest:
            return self
        following: dict[str, list[str]] = {key: [] for key in ("", *self.keys)}
        previous = ""
        for key in other.keys:
            if key in following:
                previous = key
            else:
                following[previous].append(key)
        return self._replace(order="".join(key + "".join(more) for key, more in following.items()))


def key_of(name: str | bytes) -> str:
    """What stands for a name in the store. It is short, and does not tell the name."""
    digest = hashlib.blake2b(os.fsencode(name), digest_size=6).digest()
    return binascii.b2a_base64(digest, newline=False).decode().replace("/", "_")


def _among(keys: Sequence[str], others: Iterable[str]) -> list[str]:
    return list(filter(set(others).__contains__, keys))
