"""Changes to the order in which folders were listed."""

import posixpath
from collections.abc import Iterator, Mapping

from ....model.change import Change, SetupPart, Suspicion
from ....model.listing import Listing
from ....model.paths import relative
from ....model.setup import Setup
from ...sorted_listings import is_sorted_at
from ..pair import SetupPair, change
from . import ChangeKind

_Listings = tuple[Listing, Listing]


def find(pair: SetupPair) -> Iterator[Change]:
    """The folders that the same lines listed, as those of one `os.walk`, are a single Change."""
    by_callers: dict[tuple[str, ...], list[_Listings]] = {}
    for path, new in pair.moved_to_a(pair.b.listings).items():
        if (old := pair.a.listings.get(path)) and not old.has_order_of(new):
            by_callers.setdefault(new.callers, []).append((old, new))
    return (_change(pair, callers, folders) for callers, folders in by_callers.items())


def apply(setup: Setup, values: Mapping[str, Listing]) -> Setup:
    return setup._replace(listings={**setup.listings, **values})


def _change(pair: SetupPair, callers: tuple[str, ...], folders: list[_Listings]) -> Change:
    old, new = folders[0]
    common = posixpath.commonpath([listing.path for listing, _ in folders])
    detail = "listed in another order"
    if len(folders) > 1:
        detail = f"{len(folders):,} folders {detail}"
    if any(listing.order is None for listings in folders for listing in listings):
        detail += " or with other names (too many to restore)"
    cleared = None
    if _are_sorted(pair, folders):
        cleared = "the code sorts the names at once"
    elif pair.judgement.verdict == "identical":
        cleared = "the results are identical"
    # Most libraries sort what they list.
    is_by_own_code = not all(caller.endswith(")") for caller in callers)
    return change(
        "listing",
        relative(common, pair.a.project.path) if pair.a.project else common,
        old.digest,
        new.digest,
        cleared,
        detail=f"{detail}, at {', '.join(callers)}",
        suspicion=Suspicion.DATA if is_by_own_code else Suspicion.UNKNOWN,
        edits={SetupPart("listing", b.path): b for _, b in folders if b.order is not None},
    )


def _are_sorted(pair: SetupPair, folders: list[_Listings]) -> bool:
    """Where only A's code is at hand, B is the present or a Trial, and has A's lines."""
    if not pair.code:
        return False
    return all(
        is_sorted_at(caller, code)
        for side, code in enumerate((pair.code[0], pair.code[-1]))
        for caller in {caller for listings in folders for caller in listings[side].callers}
    )


KIND = ChangeKind("listing", find, apply=apply, position=55)
