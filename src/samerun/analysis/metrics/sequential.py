"""When a comparison looks at its seeds so far, and how it shares its error rate among the looks.

This is a group sequential design with repeated confidence intervals. The looks' shares add up to
one, so all their intervals hold together, and it does not matter at which of them one stops.
"""

import math

from ...model.named_tuple import NamedTuple

#: Two seeds give an interval that is too wide to be worth a look.
_FIRST_LOOK = 3
#: What the early looks get together. The last keeps the rest, and so nearly all of its power.
_EARLY_SHARE = 0.2


class Look(NamedTuple):
    #: How many seeds it judges, from the start of the list.
    seeds: int
    error_share: float = 1.0
    is_last: bool = True

    def confidence(self, overall: float) -> float:
        """What its own interval needs, for those of all looks to hold with `overall`."""
        return 1 - (1 - overall) * self.error_share


def looks_for(seeds: int) -> list[Look]:
    """After three seeds, and then after an eighth, a quarter, a half and all of them, say."""
    halves = (math.ceil(seeds / 2**times) for times in range(1, seeds.bit_length()))
    later = sorted(count for count in halves if count > _FIRST_LOOK + 1)
    early = [_FIRST_LOOK, *later] if seeds > _FIRST_LOOK else []
    return [
        *(Look(n, _EARLY_SHARE / len(early), is_last=False) for n in early),
        Look(seeds, 1 - _EARLY_SHARE if early else 1.0),
    ]
