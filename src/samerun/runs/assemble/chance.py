"""Folds the events on seeds, and on the order of listings."""

from collections.abc import Iterable, Sequence

from ...model.chance import Entropy, GivenSeed, SystemSeed
from ...model.events import Event
from ...model.journal import Journal
from ...model.listing import Listing
from ...model.setup import Program


def with_seeds(
    program: Program, journal: Journal, all_seeds: Sequence[SystemSeed | GivenSeed]
) -> Program:
    """`all_seeds` are those of the whole attempt, since workers have journals of their own."""
    if (entropy := journal.last(Entropy)) is None:
        return program
    seeds = [seed for seed in all_seeds if seed.program == entropy.value]
    own = {(seed.site, seed.location): seed for seed in seeds if isinstance(seed, SystemSeed)}
    in_workers = {seed.site: seed for seed in seeds if isinstance(seed, GivenSeed)}
    return program._replace(
        entropy=entropy,
        system_seeds=tuple(own[key] for key in sorted(own) if not own[key].was_replaced),
        given_seeds=tuple({seed.site: seed for seed in journal.all(GivenSeed)}.values()),
        worker_seeds=tuple(in_workers[site] for site in sorted(in_workers)),
    )


def listings_of(events: Iterable[Event]) -> dict[str, Listing]:
    """The last order of each folder, with all the lines that listed it."""
    noted = [event for event in events if isinstance(event, Listing)]
    orders = {listing.digest: listing.order for listing in noted if listing.order is not None}
    listings: dict[str, Listing] = {}
    for listing in noted:
        callers = sorted({*listings.get(listing.path, listing).callers, *listing.callers})
        listings[listing.path] = listing._replace(
            order=orders.get(listing.digest), callers=tuple(callers)
        )
    return listings
