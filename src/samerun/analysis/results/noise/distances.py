"""How far apart two groups of runs are at one sample, and how far apart the runs of a group are."""

import itertools
import math
import statistics
import sys
from collections.abc import Iterable, Sequence

from ....model.named_tuple import NamedTuple
from .samples import Sample, Vector

#: The values of each run of a group that has the sample.
Group = Sequence[Sequence[Vector]]

_TINY = sys.float_info.min**0.25


class Distances(NamedTuple):
    """Each figure is the median over the tensors, since rounding rules a few tensors' updates.

    A change to one weight soon spreads to all. One to a buffer may not, so there the worst counts.
    """

    sample: Sample
    #: How many runs of each side have the sample, and whether any group has two that do.
    runs: tuple[int, int]
    is_measured: bool
    #: As shares of the sample's scale: from one side to the nearest run of the other, between the
    #: farthest two runs of a group, the same for the sides alone, and what can be resolved.
    difference: float
    noise: float
    own_noise: float
    resolution: float
    #: The difference over the noise, tensor by tensor.
    ratio: float

    @property
    def step(self) -> int:
        return self.sample.step


def distances_at(sample: Sample, sides: tuple[Group, Group], others: Sequence[Group]) -> Distances:
    """`others` are repeats of other Setups, which are taken to be as noisy."""
    across = list(itertools.product(*sides))
    own, borrowed = (
        [pair for group in groups for pair in itertools.combinations(group, 2)]
        for groups in (sides, others)
    )
    rows = []
    for index, (scale, resolution) in enumerate(
        zip(sample.scales, sample.resolutions, strict=True)
    ):
        apart, own_noise = _between(across, index), max(_between(own, index), default=0)
        noise = max([own_noise, *_between(borrowed, index)])
        if noise or any(apart):  # A frozen tensor says nothing.
            shares = (
                x / (scale or max(noise, *apart))
                for x in (min(apart), noise, own_noise, resolution)
            )
            rows.append((*shares, min(apart) / max(noise, resolution, _TINY)))
    if rows and sample.part == "buffers":
        rows = [max(rows, key=lambda row: row[-1])]
    medians = map(statistics.median, zip(*rows, strict=True)) if rows else [0.0] * 5
    return Distances(sample, (len(sides[0]), len(sides[1])), bool(own or borrowed), *medians)


def _between(pairs: Iterable[tuple[Sequence[Vector], Sequence[Vector]]], index: int) -> list[float]:
    return [math.dist(a[index], b[index]) for a, b in pairs]
