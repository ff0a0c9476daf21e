"""The address of a view of `ui`. It holds all of the view's state, and the token."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from markupsafe import escape

from ...model.named_tuple import NamedTuple
from .templates import masked


class Address(NamedTuple):
    path: str
    parameters: tuple[tuple[str, str], ...]
    token: str

    def all(self, name: str) -> tuple[str, ...]:
        return tuple(value for key, value in self.parameters if key == name and value)

    def one(self, name: str) -> str:
        return next(reversed(self.all(name)), "")

    def changed(self, **changes: object) -> "Address":
        """A list gives a parameter several values, and None removes it."""
        kept = [pair for pair in self.parameters if pair[0] not in changes]
        for name, given in changes.items():
            values = given if isinstance(given, list | tuple) else [given]
            kept += ((name, str(value)) for value in values if value is not None)
        return self._replace(parameters=tuple(kept))

    def to(self, *parts: str, keep: Iterable[str] = (), **parameters: object) -> "Address":
        """Another view, with only the parameters that are given or kept."""
        path = "/" + "/".join(quote(part, safe="", errors="replace") for part in parts)
        kept = tuple(pair for pair in self.parameters if pair[0] in keep)
        return Address(path, kept, self.token).changed(**parameters)

    def __html__(self) -> str:
        pairs = [(name, masked(value)) for name, value in self.parameters if value]
        query = urlencode([*pairs, ("token", self.token)], safe=",/*", errors="replace")
        return escape(f"{self.path}?{query}")
