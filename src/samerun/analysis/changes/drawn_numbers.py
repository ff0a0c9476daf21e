"""Tells whether two runs drew a number, such as a seed, from Python's `random` before seeding it.

The state that `random` began with is on record, so its first draws can be made again.
"""

import functools
import random
import struct

from ...model.chance import state_from_text
from ...model.setup import Setup
from .system_seeds import own_programs

_WORD_BITS = 32
_MAX_DRAWS = 128
#: A number from a small range is looked for in fewer draws, so that one in 128 matches by chance.
_SPARE_BITS = 7


def were_drawn_from_random(sides: tuple[Setup, Setup], numbers: tuple[object, object]) -> bool:
    """Whether each side's number is an early draw of its own, from ranges of one size."""
    in_a, in_b = map(_sizes_in_bits, sides, map(str, numbers))
    return numbers[0] != numbers[1] and not in_a.isdisjoint(in_b)


def _sizes_in_bits(setup: Setup, number: str) -> set[int]:
    """Of the ranges, from 0 or 1, for which `randint` or its like would have given the number.

    Those take the top bits of a word. A longer number has a whole word as its lowest bits.
    """
    seed = setup.seeds.get("random")
    if not (seed and seed.unseeded_use and number.isdecimal()):
        return set()
    wanted = {(int(number) - start) % 2**_WORD_BITS for start in (0, 1)}
    generators = (one for program in own_programs(setup) for one in program.generators)
    words = next((_first_words(one.state) for one in generators if one.name == "random"), [])
    return {
        bits
        for bits in range(_SPARE_BITS, _WORD_BITS + 1)
        if any(word >> (_WORD_BITS - bits) in wanted for word in words[: 2 ** (bits - _SPARE_BITS)])
    }


@functools.lru_cache(maxsize=2)
def _first_words(state: str) -> list[int]:
    generator = random.Random()
    try:
        generator.setstate((generator.VERSION, state_from_text(state), None))
    except (ValueError, struct.error):  # The record is damaged.
        return []
    return [generator.getrandbits(_WORD_BITS) for _ in range(_MAX_DRAWS)]
