"""Changes to what a library had in its cache. Its key misses much, such as an imported function."""

from collections.abc import Iterator

from ....model.change import Change
from ..pair import SetupPair, change
from . import ChangeKind


def find(pair: SetupPair) -> Iterator[Change]:
    """What both runs computed themselves follows from other changes."""
    for name in sorted(pair.a.derived.keys() & pair.b.derived.keys()):
        old, new = pair.a.derived[name], pair.b.derived[name]
        reusers = " and ".join(side for side, data in (("A", old), ("B", new)) if data.reused)
        if reusers and old.fingerprint != new.fingerprint:
            detail = f"other content; {reusers} took it from the cache of `datasets`"
            yield change("input", name, old.fingerprint, new.fingerprint, detail=detail)


KIND = ChangeKind("derived", find, position=55)
